//! A module for each benchmark, with a `run` that takes it through one device.

pub mod divergence;
pub mod matmul;
pub mod pipeline;
pub mod reduce;
pub mod saturation;
pub mod train;
pub mod transfer;
pub mod vector;
