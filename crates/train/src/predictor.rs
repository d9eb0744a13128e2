//! A model's compiled forward pass.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Mutex, PoisonError};

use candle_core::Tensor as Data;
use rushlight_autograd::Tensor;
use rushlight_autograd::graph::Node;
use rushlight_engine::{Backend, Error::Mismatch, Order, Step, Updates};
use rushlight_nn::{Module, Pass};

use crate::Result;

/// Enough rows to keep a CPU busy. Up to here, batches are powers of two.
pub const MODEST_BATCH: usize = 1024;
/// Enough for a GPU.
const LARGE_BATCH: usize = 16_384;

/// A model in evaluation mode, as a `candle_nn::Module`. It takes any number of rows, compiles a
/// step the first time that it meets a size, and follows the weights as they change.
pub struct Predictor<M> {
    backend: Backend,
    model: M,
    largest_batch: usize,
    /// By the shape of their input.
    steps: Mutex<HashMap<Vec<usize>, Step>>,
    /// The last one used, since calls tend to have the same number of rows.
    order: Mutex<Option<Order>>,
}

impl<M: Module> Predictor<M> {
    /// Compiles nothing yet.
    pub fn new(backend: &Backend, model: M) -> Self {
        let largest_batch = if backend.device().is_cpu() { MODEST_BATCH } else { LARGE_BATCH };
        let (steps, order) = Default::default();
        Self { backend: backend.clone(), model, largest_batch, steps, order }
    }

    /// The model's output for each row of `x`, on the backend's device.
    pub fn predict(&self, x: &Data) -> Result<Data> {
        let (rows, mut last) =
            (x.dim(0)?, self.order.lock().unwrap_or_else(PoisonError::into_inner));
        let order = last.take().filter(|order| order.count() == rows);
        let order = order.map_or_else(|| Order::sequential(rows, &self.backend), Ok)?;
        let mut steps = self.steps.lock().unwrap_or_else(PoisonError::into_inner);
        let step =
            match steps.entry([&[batch_for(rows, self.largest_batch)], &x.dims()[1..]].concat()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let (outputs, updates) = forward_pass(&self.model, new.key())?;
                    new.insert(Step::compile(&self.backend, &outputs, &updates)?)
                }
            };
        Ok(step.run_in_order(&[("x", x)], last.insert(order))?.remove(0))
    }
}

/// One of few sizes, so that a step seldom has to be compiled.
pub fn batch_for(rows: usize, largest: usize) -> usize {
    match rows {
        ..=MODEST_BATCH => rows.next_power_of_two(),
        _ => rows.div_ceil(rows.div_ceil(largest)).next_multiple_of(MODEST_BATCH),
    }
}

/// The step that evaluates `model` on an input `x` of this shape.
pub fn forward_pass(model: &impl Module, shape: &[usize]) -> Result<(Vec<Tensor>, Updates)> {
    let output = model.forward(&Tensor::input("x", shape), &mut Pass::evaluation());
    output.check()?;
    if !Node::of(&output).is_batch_axis(0) {
        let reason = "the model's output does not have a row for each input row";
        return Err(Mismatch(reason.to_owned()).into());
    }
    Ok((vec![output], vec![]))
}

/// The output is on the input's device.
impl<M: Module> candle_core::Module for Predictor<M> {
    fn forward(&self, x: &Data) -> candle_core::Result<Data> {
        self.predict(x).map_err(candle_core::Error::wrap)?.to_device(x.device())
    }
}
