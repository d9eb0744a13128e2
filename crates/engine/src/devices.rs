//! Finding, opening and describing devices.

use std::fmt;
use std::str::FromStr;

use candle_core::Device;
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
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The name that selects it.
    pub device: String,
    /// Whether it can be used.
    pub available: bool,
    /// What it is, or why it cannot be used.
    pub description: String,
}

/// The CPU, and each CUDA and Metal device or the reason that there is none.
pub fn devices() -> Vec<DeviceInfo> {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    let brand = system.cpus().first().map_or("CPU", |cpu| cpu.brand().trim());
    let description = format!("{brand}, {} cores, {}", cores(), crate::cpu::instruction_set());
    let mut all = vec![DeviceInfo { device: "cpu".to_owned(), available: true, description }];
    for (kind, found) in [("cuda", cuda_devices()), ("metal", metal_devices())] {
        match found {
            Ok(found) => all.extend(found.into_iter().enumerate().map(|(ordinal, description)| {
                DeviceInfo { device: format!("{kind}:{ordinal}"), available: true, description }
            })),
            Err(description) => {
                all.push(DeviceInfo { device: kind.to_owned(), available: false, description });
            }
        }
    }
    all
}

#[cfg(feature = "cuda")]
use crate::cuda::device::describe_all as cuda_devices;

#[cfg(not(feature = "cuda"))]
fn cuda_devices() -> Result<Vec<String>, String> {
    Err("this build has no CUDA; build it with `cargo build --release --features cuda`".to_owned())
}

fn metal_devices() -> Result<Vec<String>, String> {
    #[cfg(target_os = "macos")]
    return match candle_metal_kernels::metal::Device::all().len() {
        0 => Err("no Metal device was found".to_owned()),
        count => Ok(vec!["Metal GPU".to_owned(); count]),
    };
    #[cfg(not(target_os = "macos"))]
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
    // candle panics on an ordinal that Metal does not have.
    let check = |found: Result<Vec<String>, String>, ordinal: usize| {
        let reason = match found {
            Ok(found) if ordinal < found.len() => return Ok(()),
            Ok(found) => format!("the last such device is number {}", found.len() - 1),
            Err(reason) => reason,
        };
        Err(Error::Unavailable { device: choice.to_string(), reason })
    };
    match choice {
        DeviceChoice::Auto | DeviceChoice::Cpu => Ok(Device::Cpu),
        DeviceChoice::Cuda(ordinal) => {
            check(cuda_devices(), ordinal)?;
            #[cfg(feature = "cuda")]
            return crate::cuda::device::open(ordinal);
            #[cfg(not(feature = "cuda"))]
            unreachable!("this build lists no CUDA device")
        }
        DeviceChoice::Metal(ordinal) => {
            check(metal_devices(), ordinal)?;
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

fn free_host_memory() -> usize {
    let ram = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let system = System::new_with_specifics(ram);
    let allowed =
        system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(allowed.unwrap_or(u64::MAX)) as usize
}
