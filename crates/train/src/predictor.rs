//! A model's compiled forward pass.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Mutex, PoisonError};

use candle_core::Tensor as Data;
use rushlight_autograd::Tensor;
use rushlight_autograd::graph::Node;
use rushlight_engine::{Backend, Error::Mismatch, Order, Step};
use rushlight_nn::{Module, Pass};

use crate::Result;

/// Enough rows to keep a CPU busy. Up to here, batches are powers of two.
const MODEST_BATCH: usize = 1024;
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
        Self { largest_batch, ..Self::quick_to_start(backend, model) }
    }

    /// For a few calls, whose compilation would outweigh them: all larger sizes share one step.
    pub(crate) fn quick_to_start(backend: &Backend, model: M) -> Self {
        let (steps, order) = Default::default();
        Self { backend: backend.clone(), model, largest_batch: MODEST_BATCH, steps, order }
    }

    /// The model's output for each row of `x`, on the backend's device.
    pub fn predict(&self, x: &Data) -> Result<Data> {
        let (rows, mut last) =
            (x.dim(0)?, self.order.lock().unwrap_or_else(PoisonError::into_inner));
        let order = last.take().filter(|order| order.count() == rows);
        let order = order.map_or_else(|| Order::sequential(rows, &self.backend), Ok)?;
        self.predict_rows(x, last.insert(order))
    }

    pub(crate) fn predict_rows(&self, x: &Data, order: &Order) -> Result<Data> {
        self.with_step(x, order, |step| Ok(step.run_in_order(&[("x", x)], order)?.remove(0)))
    }

    /// Lends the step for these rows, compiling it if it is new.
    pub(crate) fn with_step<T>(
        &self,
        x: &Data,
        order: &Order,
        work: impl FnOnce(&mut Step) -> Result<T>,
    ) -> Result<T> {
        let batch = match order.count() {
            few @ ..=MODEST_BATCH => few.next_power_of_two(),
            many => many.div_ceil(many.div_ceil(self.largest_batch)).next_multiple_of(MODEST_BATCH),
        };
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
        work(step)
    }
}

/// The output is on the input's device.
impl<M: Module> candle_core::Module for Predictor<M> {
    fn forward(&self, x: &Data) -> candle_core::Result<Data> {
        self.predict(x).map_err(candle_core::Error::wrap)?.to_device(x.device())
    }
}
