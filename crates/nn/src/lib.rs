//! Layers, losses, optimisers and schedules. All of them only build graphs.

#![forbid(unsafe_code)]

mod activation;
mod layers;
pub mod loss;
mod module;
mod optimizers;
mod parameters;
pub mod schedule;

pub use activation::Activation;
pub use layers::{
    BatchNorm, Dropout, Embedding, LayerNorm, Linear, Mlp, Periodic, Residual, RmsNorm, Sequential,
};
pub use module::{Module, Pass};
pub use optimizers::{Adam, AdamW, Average, Gradient, Muon, Optimizer, RmsProp, Sgd, Update};
pub use parameters::{Init, Parameters};

/// A number that differs from run to run, as data: a literal would be compiled into CUDA kernels,
/// and each new value would miss their cache.
pub fn setting(value: f64) -> rushlight_autograd::Tensor {
    rushlight_autograd::Tensor::from_slice(&[value as f32], &[])
}
