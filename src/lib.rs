//! A small, fast training framework on candle.
//!
//! Tensors record a graph, [`grad`] differentiates it, and a [`Step`] compiles it for a device.
//!
//! ```
//! use rushlight::candle::{Device, Tensor as Data};
//! use rushlight::nn::{Activation, AdamW, Mlp, Module, Optimizer, Pass, loss};
//! use rushlight::{Backend, BackendOptions, Order, Purpose, Step, Tensor};
//!
//! let backend = Backend::new(BackendOptions::default(), Purpose::Training)?;
//! let model = Mlp::new(&[2, 16, 2], Activation::Tanh, 0)?;
//! let logits = model.forward(&Tensor::input("x", &[4, 2]), &mut Pass::training());
//! let loss = loss::cross_entropy(&logits, &Tensor::input("y", &[4]));
//! let updates = AdamW::new(0.05).minimize(&loss, &model.parameters())?;
//! let mut step = Step::compile(&backend, &[loss], &updates)?;
//!
//! let x = Data::new(&[[0_f32, 0.], [0., 1.], [1., 0.], [1., 1.]], &Device::Cpu)?;
//! let y = Data::new(&[0_u32, 1, 1, 0], &Device::Cpu)?;
//! let order = Order::new([0, 1, 2, 3].repeat(200), &backend)?;
//! let losses = step.run(&[("x", &x), ("y", &y)], &order)?[0].to_vec1::<f32>()?;
//! assert!(losses[199] < 0.01);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use candle_core as candle;
pub use rushlight_autograd::{Error as GraphError, Precision, Tensor, Variable, grad};
pub use rushlight_engine::{
    Backend, BackendOptions, DeviceChoice, DeviceInfo, Error, Executor, Order, Purpose, Result,
    Step, devices,
};
pub use rushlight_nn as nn;
