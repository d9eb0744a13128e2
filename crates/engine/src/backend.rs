//! Where and how steps run.

use std::fmt;

use candle_core::Device;
use rushlight_autograd::Precision;

use crate::devices::{self, DeviceChoice, DeviceInfo};
use crate::{Error, Result};

/// What replays a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Executor {
    /// Planned, fused kernels: on the CPU, and on CUDA from compute capability 8.0.
    Fused,
    /// A candle op for each node, on any device.
    Candle,
}

impl fmt::Display for Executor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Fused { "fused" } else { "candle" })
    }
}

/// An open device, an executor and a precision.
#[derive(Clone, Debug)]
pub struct Backend {
    name: DeviceChoice,
    device: Device,
    executor: Executor,
    precision: Precision,
    threads: usize,
    /// The number that plans are made for, if not that of the members that are compiled together.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    pub(crate) planned_members: Option<usize>,
}

impl Backend {
    /// Opens a device, in f32 and with the fused executor if it has one. A device that was named
    /// and is missing is an error, never a fall-back.
    pub fn new(choice: DeviceChoice) -> Result<Self> {
        let name = devices::resolve(choice);
        let device = devices::open(name)?;
        let executor = if devices::can_fuse(&device)? { Executor::Fused } else { Executor::Candle };
        let (precision, threads) = (Precision::F32, devices::cores());
        Ok(Self { name, device, executor, precision, threads, planned_members: None })
    }

    /// The same device with another executor, if it has that one.
    pub fn with_executor(&self, executor: Executor) -> Result<Self> {
        if executor == Executor::Fused && !devices::can_fuse(&self.device)? {
            let reason = "it has no fused executor; use the candle executor".to_owned();
            return Err(Error::Unavailable { device: self.device_name(), reason });
        }
        Ok(Self { executor, ..self.clone() })
    }

    /// The same, with a limit on the fused CPU executor's threads other than one for each core.
    pub fn with_threads(&self, most: usize) -> Self {
        Self { threads: most.max(1), ..self.clone() }
    }

    /// The same device and executor at another precision.
    pub fn with_precision(&self, precision: Precision) -> Self {
        Self { precision, ..self.clone() }
    }

    /// The same, with plans made for so many members however many are compiled together. On a GPU their
    /// number helps to choose tiles, and so a member's bits.
    #[doc(hidden)]
    pub fn planning_for(&self, members: usize) -> Self {
        Self { planned_members: Some(members), ..self.clone() }
    }

    /// The candle device, on which data is best kept.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// `cpu`, `cuda:N` or `metal:N`.
    pub fn device_name(&self) -> String {
        self.name.to_string()
    }

    /// The executor.
    pub fn executor(&self) -> Executor {
        self.executor
    }

    /// The precision of matrix products.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Fails unless the device has this many bytes free.
    pub fn check_memory(&self, bytes: usize) -> Result<()> {
        devices::check_memory(self.name, &self.device, bytes)
    }

    /// Where to keep so many bytes of data: on the device, unless they would take over half of its free
    /// memory. From the host, steps stream them.
    pub fn home_for(&self, bytes: usize) -> &Device {
        if self.check_memory(bytes.saturating_mul(2)).is_ok() { &self.device } else { &Device::Cpu }
    }

    /// The most threads that the fused CPU executor uses.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// What the device is.
    pub fn info(&self) -> DeviceInfo {
        devices::describe(self.name).expect("an open device is listed")
    }

    #[cfg(feature = "cuda")]
    pub(crate) fn with_device(&self, device: Device) -> Self {
        Self { device, ..self.clone() }
    }
}
