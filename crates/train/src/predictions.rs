//! A network's outputs, in the terms of its target.

use rushlight_data::Target;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A model's answers, a row at a time.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    pub(crate) fn new(outputs: &candle_core::Tensor, target: &Target) -> Result<Self> {
        let outputs: Vec<f32> = outputs.flatten_all()?.to_vec1()?;
        let width = target.width();
        if let Some(at) = outputs.iter().position(|output| !output.is_finite()) {
            return Err(Error::Overflow(at / width + 1));
        }
        Ok(match target {
            &Target::Number { scaling, is_non_negative, .. } => {
                let least = if is_non_negative { 0.0 } else { f64::NEG_INFINITY };
                Self::Numbers(outputs.iter().map(|&x| scaling.undo(x).max(least)).collect())
            }
            Target::Classes { .. } => {
                let log_probabilities = outputs
                    .chunks_exact(width)
                    .flat_map(|row| log_softmax(row.iter().map(|&x| x.into())))
                    .collect();
                Self::Classes { classes: width, log_probabilities }
            }
        })
    }

    /// As if the logits had been divided by `temperature`.
    pub(crate) fn at_temperature(&self, temperature: f64) -> Self {
        match *self {
            Self::Classes { classes, ref log_probabilities } if temperature != 1.0 => {
                let rows = log_probabilities.chunks_exact(classes);
                let rows =
                    rows.flat_map(|row| log_softmax(row.iter().map(move |x| x / temperature)));
                Self::Classes { classes, log_probabilities: rows.collect() }
            }
            _ => self.clone(),
        }
    }

    /// These rows, and then those of the same kind of `others`.
    pub fn followed_by(mut self, others: Self) -> Self {
        let (Self::Numbers(own) | Self::Classes { log_probabilities: own, .. }) = &mut self;
        let (Self::Numbers(more) | Self::Classes { log_probabilities: more, .. }) = others;
        own.extend(more);
        self
    }

    /// The most probable class of a row; of equals, the first.
    pub fn likeliest(row: &[f64]) -> usize {
        (0..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best })
    }
}

fn log_softmax(logits: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = f64> {
    let largest = logits.clone().fold(f64::NEG_INFINITY, f64::max);
    let shifted = logits.map(move |logit| logit - largest);
    let log_total = shifted.clone().map(f64::exp).sum::<f64>().ln();
    shifted.map(move |logit| logit - log_total)
}
