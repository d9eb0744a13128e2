//! Timing of training steps.

#![forbid(unsafe_code)]

mod train;
mod workload;

pub use train::{Timing, time_training};
pub use workload::Workload;
