//! A model's compiled forward pass.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Mutex, PoisonError};

use candle_core::Tensor as Data;
use rushlight_autograd::Tensor;
use rushlight_autograd::graph::Node;
use rushlight_engine::{Backend, Error::Mismatch, Order, Step};
use rushlight_nn::{Module, Pass};

use crate::Result;

/// Enough rows to keep any device busy.
const LARGEST_BATCH: usize = 1024;

/// A model in evaluation mode, as a `candle_nn::Module`. It takes any number of rows, compiles a
/// step the first time that it meets a size, and follows the weights as they change.
pub struct Predictor<M> {
    backend: Backend,
    model: M,
    /// By the shape of their input.
    steps: Mutex<HashMap<Vec<usize>, Step>>,
}

impl<M: Module> Predictor<M> {
    /// Compiles nothing yet.
    pub fn new(backend: &Backend, model: M) -> Self {
        Self { backend: backend.clone(), model, steps: Mutex::default() }
    }

    /// The model's output for each row of `x`, on the backend's device.
    pub fn predict(&self, x: &Data) -> Result<Data> {
        self.predict_rows(x, &Order::sequential(x.dim(0)?, &self.backend)?)
    }

    pub(crate) fn predict_rows(&self, x: &Data, order: &Order) -> Result<Data> {
        let batch = order.count().next_power_of_two().min(LARGEST_BATCH);
        let mut steps = self.steps.lock().unwrap_or_else(PoisonError::into_inner);
        let step = match steps.entry([&[batch], &x.dims()[1..]].concat()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let output =
                    self.model.forward(&Tensor::input("x", new.key()), &mut Pass::evaluation());
                output.check()?;
                if !Node::of(&output).is_batch_axis(0) {
                    return Err(Mismatch(
                        "the model's output does not have a row for each input row".to_owned(),
                    )
                    .into());
                }
                new.insert(Step::compile(&self.backend, &[output], &[])?)
            }
        };
        Ok(step.run_in_order(&[("x", x)], order)?.remove(0))
    }
}

/// The output is on the input's device.
impl<M: Module> candle_core::Module for Predictor<M> {
    fn forward(&self, x: &Data) -> candle_core::Result<Data> {
        self.predict(x).map_err(candle_core::Error::wrap)?.to_device(x.device())
    }
}
