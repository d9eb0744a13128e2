//! A small, fast training framework on candle.
//!
//! A [`Tensor`] records a graph, and [`grad`] differentiates it. A [`Trainer`] runs the usual loop,
//! a [`Step`] is one compiled step for a loop of your own, and a [`Predictor`] is a trained model as
//! a candle module. Data goes in and comes out as candle tensors, which are called [`Data`] here.
//!
#![doc = include_str!("../docs/library.md")]

pub use candle_core as candle;
/// A tensor that holds values, where a [`Tensor`] only describes them.
pub use candle_core::Tensor as Data;
pub use rushlight_autograd::{Axes, Error as GraphError, Precision, Tensor, Variable, grad};
pub use rushlight_engine::{Backend, DeviceChoice, Error as StepError, Executor, Order, Step};
pub use rushlight_nn as nn;
pub use rushlight_train::{
    Answer, Epoch, Error, History, Model, Oracle, Predictor, Result, Trainer, load_weights,
    save_weights,
};
