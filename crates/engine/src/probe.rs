//! Small kernels that measure a device itself, with no plan behind them.

use candle_core::{Device, Tensor};

use crate::{Backend, Error, Result, cpu};

/// Work that can be timed, and whose answer can be checked.
pub trait Trial {
    /// Does the work so many times, and waits for the device.
    fn run(&mut self, times: usize) -> Result<()>;

    /// What the work has left.
    fn answer(&self) -> Result<Tensor>;
}

/// The floating-point operations of one [`Probe::Arithmetic`].
pub const ARITHMETIC_FLOPS: usize = 1 << 30;
/// In [`Probe::Branches`], each round of the first or the second branch is `x ← a x + b`.
pub const BRANCHES: [(f32, f32); 2] = [(0.999, 0.25), (-0.999, 0.5)];

/// What to do with some values, and what the answer then is.
#[derive(Clone, Copy, Debug)]
pub enum Probe<'a> {
    /// Copies them within the device's memory.
    Copy,
    /// Multiplies and adds in a CPU's registers, at the backend's precision.
    Arithmetic,
    /// Copies them between the host and a GPU.
    Transfer {
        /// Which way.
        to_device: bool,
        /// Whether the host's memory is locked in place, for the GPU to reach by itself.
        pinned: bool,
    },
    /// Launches so many kernels, each of which adds the first value to the answer.
    Launches {
        /// The kernels.
        count: usize,
        /// Whether they are replayed as one graph.
        in_graph: bool,
    },
    /// Their sum, by one thread and one term at a time.
    SerialSum,
    /// The position of the largest, likewise.
    SerialArgmax,
    /// Sums them, with each thread waiting for one load before it asks for the next. The answer is
    /// each thread's share of the sum.
    Read {
        /// The threads.
        threads: usize,
        /// On a GPU the threads of each block, and on a CPU the bytes of each load.
        block: usize,
    },
    /// Takes each through its own number of rounds, of the second branch if that is negative.
    Branches(&'a [i32]),
}

impl Probe<'_> {
    /// Readies the probe, or gives [`Error::Unavailable`] if the device has no such kernel.
    pub fn prepare<'a>(self, backend: &Backend, values: &'a [f32]) -> Result<Box<dyn Trial + 'a>> {
        match (backend.device(), self) {
            (Device::Cpu, _) => cpu::probes::prepare(self, backend, values),
            #[cfg(feature = "cuda")]
            (Device::Cuda(device), _) => crate::cuda::probes::prepare(self, device, values),
            (device, Self::Copy) => {
                let from = Tensor::from_slice(values, values.len(), device)?;
                Ok(Box::new(CandleCopy { to: from.zeros_like()?, from }))
            }
            _ => Err(unavailable(backend, "its small kernels are written for the CPU and CUDA")),
        }
    }
}

/// Two backends that can work at once: a GPU's two streams, or the halves of a CPU's threads. They
/// must hand each other tensors through the host.
pub fn halves(backend: &Backend) -> Result<[Backend; 2]> {
    match (backend.device(), backend.threads() / 2) {
        (Device::Cpu, half @ 1..) => Ok([backend.with_threads(half), backend.with_threads(half)]),
        #[cfg(feature = "cuda")]
        (Device::Cuda(device), _) => {
            let second = crate::cuda::device::open(device.cuda_stream().context().ordinal(), 1)?;
            Ok([backend.clone(), backend.with_device(second)])
        }
        _ => Err(unavailable(backend, "it has only one queue of work")),
    }
}

pub(crate) fn unavailable(backend: &Backend, reason: &str) -> Error {
    Error::Unavailable { device: backend.device_name(), reason: reason.to_owned() }
}

struct CandleCopy {
    from: Tensor,
    to: Tensor,
}

impl Trial for CandleCopy {
    fn run(&mut self, times: usize) -> Result<()> {
        (0..times).try_for_each(|_| self.to.slice_set(&self.from, 0, 0))?;
        Ok(self.to.device().synchronize()?)
    }

    fn answer(&self) -> Result<Tensor> {
        Ok(self.to.clone())
    }
}
