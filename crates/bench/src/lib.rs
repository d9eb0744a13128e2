//! Timing of devices and of training steps. This crate prints nothing.

#![forbid(unsafe_code)]

mod benchmarks;
mod ceilings;
mod clock;
mod lab;
mod measurement;
mod random;
mod reference;
mod suite;
mod training;
mod trials;
mod workload;

pub use ceilings::{Ceilings, peak};
pub use measurement::{Measurement, Rate, Section};
pub use suite::{Benchmark, Settings, Subject, Suite};
pub use training::{Timing, time_training};
pub use workload::Workload;
