//! Where and how steps run.

use std::fmt;
use std::num::NonZeroUsize;

use candle_core::Device;
use rushlight_autograd::Precision;

use crate::devices::{self, DeviceChoice};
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

/// What a backend is for, which decides its default precision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// tf32 with CUDA's fused executor, and otherwise f32.
    Training,
    /// f32.
    Inference,
}

/// Wishes for a [`Backend`]. What is left out gets its best value for the device.
#[derive(Clone, Copy, Debug, Default)]
pub struct BackendOptions {
    /// The device.
    pub device: DeviceChoice,
    /// The executor.
    pub executor: Option<Executor>,
    /// The precision of matrix products.
    pub precision: Option<Precision>,
    /// The most threads that the fused CPU executor may use.
    pub threads: Option<NonZeroUsize>,
}

/// An open device, an executor and a precision.
#[derive(Clone, Debug)]
pub struct Backend {
    name: DeviceChoice,
    device: Device,
    executor: Executor,
    precision: Precision,
    threads: usize,
}

impl Backend {
    /// Opens a device. One that was named and is missing is an error, never a fall-back.
    pub fn new(options: BackendOptions, purpose: Purpose) -> Result<Self> {
        let name = devices::resolve(options.device);
        let device = devices::open(name)?;
        let executor = match (options.executor, devices::can_fuse(&device)?) {
            (None, true) => Executor::Fused,
            (None, false) => Executor::Candle,
            (Some(Executor::Fused), false) => {
                let reason = "it has no fused executor; use the candle executor".to_owned();
                return Err(Error::Unavailable { device: name.to_string(), reason });
            }
            (Some(executor), _) => executor,
        };
        let quick = purpose == Purpose::Training && device.is_cuda() && executor == Executor::Fused;
        let precision = if quick { Precision::Tf32 } else { Precision::F32 };
        let threads = options.threads.map_or_else(devices::cores, NonZeroUsize::get);
        Ok(Self {
            name,
            device,
            executor,
            precision: options.precision.unwrap_or(precision),
            threads,
        })
    }

    /// The same device and executor at another precision.
    pub fn with_precision(&self, precision: Precision) -> Self {
        Self { precision, ..self.clone() }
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

    pub(crate) fn threads(&self) -> usize {
        self.threads
    }
}
