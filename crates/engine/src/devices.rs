//! Finding, opening and describing devices.

use std::fmt;
use std::str::FromStr;

use candle_core::Device;
use rushlight_autograd::Precision;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::{Error, Result};

/// Asking the system costs more than so small an allocation risks.
const UNCHECKED_BYTES: usize = 64 << 20;

/// A device as a user names it: `auto`, `cpu`, `cuda[:N]` or `metal[:N]`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first CUDA device if there is one, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU.
    Cpu,
    /// The CUDA device with this ordinal.
    Cuda(usize),
    /// The Metal device with this ordinal.
    Metal(usize),
}

impl DeviceChoice {
    /// The CUDA device so many places after this one, going round. Any other choice stays as it is.
    #[doc(hidden)]
    pub fn shifted(self, places: usize) -> Self {
        let Self::Cuda(first) = self else { return self };
        let count = cuda_devices().map_or(0, |found| found.len());
        if first < count { Self::Cuda((first + places) % count) } else { self }
    }
}

impl FromStr for DeviceChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, ordinal) = text.split_once(':').unwrap_or((text, "0"));
        match (kind, ordinal.parse()) {
            _ if text == "auto" => Ok(Self::Auto),
            _ if text == "cpu" => Ok(Self::Cpu),
            ("cuda", Ok(ordinal)) => Ok(Self::Cuda(ordinal)),
            ("metal", Ok(ordinal)) => Ok(Self::Metal(ordinal)),
            _ => Err("expected auto, cpu, cuda[:N] or metal[:N]".to_owned()),
        }
    }
}

impl fmt::Display for DeviceChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => write!(f, "auto"),
            Self::Cpu => write!(f, "cpu"),
            Self::Cuda(ordinal) => write!(f, "cuda:{ordinal}"),
            Self::Metal(ordinal) => write!(f, "metal:{ordinal}"),
        }
    }
}

/// A device, or a kind of device that cannot be had.
#[derive(Clone, Debug, Default)]
pub struct DeviceInfo {
    /// The name that selects it.
    pub device: String,
    /// Whether it can be used.
    pub available: bool,
    /// What it is, or why it cannot be used.
    pub description: String,
    /// A CPU's usable cores, or a GPU's multiprocessors, where they are known.
    pub cores: Option<usize>,
    /// The floats that move together, in a SIMD vector or a warp.
    pub lanes: Option<usize>,
    /// In bytes.
    pub memory: Option<usize>,
    /// Those in which its hardware multiplies. The others are imitated by rounding.
    pub precisions: Vec<Precision>,
}

/// The devices of one kind, still without their names, or why there is none.
pub type Found = Result<Vec<DeviceInfo>, String>;

/// The CPU, and each CUDA and Metal device or the reason that there is none.
pub fn devices() -> Vec<DeviceInfo> {
    let mut all = vec![cpu()];
    for (kind, found) in [("cuda", cuda_devices()), ("metal", metal_devices())] {
        let named = |(ordinal, info)| DeviceInfo { device: format!("{kind}:{ordinal}"), ..info };
        match found {
            Ok(found) => all.extend(found.into_iter().enumerate().map(named)),
            Err(description) => {
                all.push(DeviceInfo { device: kind.to_owned(), description, ..Default::default() });
            }
        }
    }
    all
}

/// Asks about no other kind of device, since starting a driver is slow.
pub fn describe(choice: DeviceChoice) -> Result<DeviceInfo> {
    let (found, ordinal) = match choice {
        DeviceChoice::Auto | DeviceChoice::Cpu => return Ok(cpu()),
        DeviceChoice::Cuda(ordinal) => (cuda_devices(), ordinal),
        DeviceChoice::Metal(ordinal) => (metal_devices(), ordinal),
    };
    let device = choice.to_string();
    let reason = match found {
        Ok(found) if ordinal < found.len() => {
            return Ok(DeviceInfo { device, ..found[ordinal].clone() });
        }
        Ok(found) => format!("the last such device is number {}", found.len() - 1),
        Err(reason) => reason,
    };
    Err(Error::Unavailable { device, reason })
}

fn cpu() -> DeviceInfo {
    let system = System::new_with_specifics(ram().with_cpu(CpuRefreshKind::nothing()));
    let brand = system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim());
    let (instructions, lanes) = crate::cpu::instruction_set();
    let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    DeviceInfo {
        device: "cpu".to_owned(),
        available: true,
        description: format!("{brand}, {instructions}"),
        cores: Some(cores()),
        lanes: Some(lanes),
        memory: Some(system.total_memory().min(allowed) as usize),
        precisions: crate::cpu::precisions(),
    }
}

#[cfg(feature = "cuda")]
use crate::cuda::device::describe_all as cuda_devices;

#[cfg(not(feature = "cuda"))]
fn cuda_devices() -> Found {
    Err("this build has no CUDA; build it with `cargo build --release --features cuda`".to_owned())
}

#[cfg(target_os = "macos")]
fn metal_devices() -> Found {
    let describe = |device: &candle_metal_kernels::metal::Device| DeviceInfo {
        available: true,
        description: "Metal GPU".to_owned(),
        memory: Some(device.recommended_max_working_set_size()),
        precisions: vec![Precision::F32],
        ..Default::default()
    };
    match &candle_metal_kernels::metal::Device::all()[..] {
        [] => Err("no Metal device was found".to_owned()),
        all => Ok(all.iter().map(describe).collect()),
    }
}

#[cfg(not(target_os = "macos"))]
fn metal_devices() -> Found {
    Err("Metal needs macOS".to_owned())
}

/// The device that `choice` stands for here.
pub fn resolve(choice: DeviceChoice) -> DeviceChoice {
    match choice {
        DeviceChoice::Auto if cuda_devices().is_ok() => DeviceChoice::Cuda(0),
        DeviceChoice::Auto => DeviceChoice::Cpu,
        named => named,
    }
}

pub fn open(choice: DeviceChoice) -> Result<Device> {
    match choice {
        DeviceChoice::Auto | DeviceChoice::Cpu => Ok(Device::Cpu),
        DeviceChoice::Cuda(ordinal) => {
            describe(choice)?;
            #[cfg(feature = "cuda")]
            return crate::cuda::device::open(ordinal, 0);
            #[cfg(not(feature = "cuda"))]
            unreachable!("this build does not list cuda:{ordinal}")
        }
        DeviceChoice::Metal(ordinal) => {
            // candle panics on an ordinal that Metal does not have.
            describe(choice)?;
            Ok(Device::new_metal(ordinal)?)
        }
    }
}

pub fn can_fuse(device: &Device) -> Result<bool> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda(device) => crate::cuda::device::can_fuse(device),
        _ => Ok(device.is_cpu()),
    }
}

/// The cores that this process may use, within its affinity and its container's limit.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Fails unless this many bytes of main memory are free.
pub fn check_host_memory(bytes: usize) -> Result<()> {
    check_memory(DeviceChoice::Cpu, &Device::Cpu, bytes)
}

pub fn check_memory(name: DeviceChoice, device: &Device, needed: usize) -> Result<()> {
    let free = match device {
        _ if needed < UNCHECKED_BYTES => return Ok(()),
        #[cfg(feature = "cuda")]
        Device::Cuda(device) => crate::cuda::device::free_memory(device)?,
        _ => free_host_memory(),
    };
    if needed > free {
        Err(Error::OutOfMemory { device: name.to_string(), needed, free })
    } else {
        Ok(())
    }
}

fn ram() -> RefreshKind {
    RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram())
}

/// The bytes of main memory that this process could still have.
pub fn free_host_memory() -> usize {
    let system = System::new_with_specifics(ram());
    let allowed =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(allowed.unwrap_or(u64::MAX)) as usize
}
