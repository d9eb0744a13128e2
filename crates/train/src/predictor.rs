//! The compiled forward pass, and what it gives.

use rushlight_data::Target;
use rushlight_engine::{Backend, Order, Step};
use rushlight_nn::{Module, Pass};

use crate::learner::Inputs;
use crate::{Error, Model, Result};

/// Enough rows to keep any device busy.
const LARGEST_BATCH: usize = 1024;

/// A model's forward pass over some rows. It follows the weights as they are trained.
pub struct Predictor {
    step: Step,
    values: candle_core::Tensor,
    order: Order,
    target: Target,
}

impl Predictor {
    pub fn new(backend: &Backend, model: &Model, inputs: &Inputs, order: Order) -> Result<Self> {
        let batch = order.count().next_power_of_two().min(LARGEST_BATCH);
        let output = model.network.forward(&inputs.batch(batch), &mut Pass::evaluation());
        let step = Step::compile(backend, &[output], &[])?;
        Ok(Self {
            step,
            values: inputs.values.clone(),
            order,
            target: model.encoding.target.clone(),
        })
    }

    pub fn predict(&mut self) -> Result<Predictions> {
        let outputs = self.step.run(&[("x", &self.values)], &self.order)?;
        let outputs: Vec<f32> = outputs[0].flatten_all()?.to_vec1()?;
        let width = self.target.width();
        if let Some(at) = outputs.iter().position(|output| !output.is_finite()) {
            return Err(Error::Overflow(at / width + 1));
        }
        Ok(match &self.target {
            Target::Number { scaling, .. } => {
                Predictions::Numbers(outputs.iter().map(|&x| scaling.undo(x)).collect())
            }
            Target::Classes { .. } => {
                let log_probabilities = outputs.chunks_exact(width).flat_map(log_softmax).collect();
                Predictions::Classes { classes: width, log_probabilities }
            }
        })
    }
}

fn log_softmax(logits: &[f32]) -> impl Iterator<Item = f64> {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let shifted = logits.iter().map(move |&logit| f64::from(logit) - f64::from(largest));
    let log_total = shifted.clone().map(f64::exp).sum::<f64>().ln();
    shifted.map(move |logit| logit - log_total)
}

/// A model's answers, a row at a time.
#[derive(Clone, Debug)]
pub enum Predictions {
    /// In the target's units.
    Numbers(Vec<f64>),
    /// A distribution over the classes.
    Classes {
        /// The length of a row.
        classes: usize,
        /// Natural logarithms, so that a confident mistake keeps its size.
        log_probabilities: Vec<f64>,
    },
}

impl Predictions {
    /// The most probable class of a row; of equals, the first.
    pub fn likeliest(row: &[f64]) -> usize {
        (0..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best })
    }
}
