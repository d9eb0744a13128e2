//! The benchmarks of devices, and the devices that they run on.

use std::time::Duration;

use rushlight_autograd::Precision;
use rushlight_engine::{Backend, DeviceInfo, Error::Unavailable, check_host_memory};
use rushlight_train::{Error, Result};

use crate::benchmarks::{
    divergence, matmul, pipeline, reduce, saturation, train, transfer, vector,
};
use crate::lab::Lab;
use crate::{Ceilings, Section};

/// A ceiling is timed this many times as long as anything else.
const PATIENCE_WITH_CEILINGS: u32 = 5;
/// The most arrays of the largest size that a benchmark has at once, on the host or the device.
const MOST_ARRAYS: usize = 10;

type Run = fn(&mut Lab) -> Result<()>;

/// What to learn about a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of the commands")]
pub enum Benchmark {
    Vector,
    Matmul,
    Reduce,
    Transfer,
    Saturation,
    Divergence,
    Pipeline,
    Train,
}

impl Benchmark {
    /// In the order of a full run.
    pub const ALL: [Self; 8] = [
        Self::Vector,
        Self::Matmul,
        Self::Reduce,
        Self::Transfer,
        Self::Saturation,
        Self::Divergence,
        Self::Pipeline,
        Self::Train,
    ];

    /// Its command.
    pub fn name(self) -> &'static str {
        self.parts().0
    }

    /// What it times, in a line.
    pub fn summary(self) -> &'static str {
        self.parts().1
    }

    fn parts(self) -> (&'static str, &'static str, Run) {
        match self {
            Self::Vector => ("vector", "Pointwise ops, by the number of elements", vector::run),
            Self::Matmul => ("matmul", "Products, by rows x depth x columns", matmul::run),
            Self::Reduce => ("reduce", "A tree against a serial loop, by elements", reduce::run),
            Self::Transfer => ("transfer", "Copies by bytes, launches by kernels", transfer::run),
            Self::Saturation => ("saturation", "Reads by threads, steps by batch", saturation::run),
            Self::Divergence => ("divergence", "The same work, dealt differently", divergence::run),
            Self::Pipeline => ("pipeline", "A job of six stages, by its side", pipeline::run),
            Self::Train => ("train", "Training steps, by batch", train::run),
        }
    }
}

/// A device under test.
#[derive(Clone, Debug)]
pub struct Subject {
    /// At the precision in which it trains.
    pub backend: Backend,
    /// What it is.
    pub info: DeviceInfo,
    /// What it can do at best.
    pub ceilings: Ceilings,
}

/// How much to measure.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most elements in one array: at least 1,000.
    pub size: usize,
    /// About how long to time each case.
    pub duration: Duration,
    /// The only one for `matmul` to try.
    pub precision: Option<Precision>,
}

/// Arrays of 256 MB, which are beyond any cache.
impl Default for Settings {
    fn default() -> Self {
        Self { size: 64_000_000, duration: Duration::from_millis(40), precision: None }
    }
}

/// Devices with their ceilings measured.
pub struct Suite {
    /// The CPU comes first, so that the others can be compared with it.
    pub subjects: Vec<Subject>,
    settings: Settings,
}

impl Suite {
    /// Measures each device's ceilings.
    pub fn new(backends: Vec<Backend>, settings: Settings) -> Result<Self> {
        let Settings { size, duration, .. } = settings;
        let subject = |backend: Backend| -> Result<_> {
            let bytes = size.saturating_mul(MOST_ARRAYS * size_of::<f32>());
            check_host_memory(bytes).and(backend.check_memory(bytes))?;
            let ceilings =
                Ceilings::measure(&backend, size, duration.saturating_mul(PATIENCE_WITH_CEILINGS))?;
            Ok(Subject { info: backend.info(), backend, ceilings })
        };
        Ok(Self { subjects: backends.into_iter().map(subject).collect::<Result<_>>()?, settings })
    }

    /// Runs `benchmark` on each device. A wrong answer is an error.
    pub fn run(&self, benchmark: Benchmark) -> Result<Section> {
        let mut section = Section { benchmark, measurements: vec![], findings: vec![] };
        for &Subject { ref backend, ref info, ceilings } in &self.subjects {
            let mut lab =
                Lab { backend, info, ceilings, settings: self.settings, section: &mut section };
            match benchmark.parts().2(&mut lab) {
                Err(Error::Engine(Unavailable { reason, .. })) => {
                    let part = if lab.measured().next().is_some() { "the rest of " } else { "" };
                    lab.find(&format!("cannot run {part}{}: {reason}", benchmark.name()));
                }
                other => other?,
            }
        }
        Ok(section)
    }
}
