//! Layers, losses, optimisers and schedules. All of them only build graphs.

#![forbid(unsafe_code)]

mod activation;
mod dropout;
mod linear;
pub mod loss;
mod mlp;
mod module;
mod optimizer;
mod schedule;

pub use activation::Activation;
pub use dropout::Dropout;
pub use linear::Linear;
pub use mlp::Mlp;
pub use module::{Module, Pass};
pub use optimizer::{AdamW, Optimizer, Sgd, Update};
pub use schedule::Schedule;

/// A number that differs from run to run, as data: a literal would be compiled into CUDA kernels,
/// and each new value would miss their cache.
fn setting(value: f64) -> rushlight_autograd::Tensor {
    rushlight_autograd::Tensor::from_slice(&[value as f32], &[])
}
