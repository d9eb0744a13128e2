//! A network's outputs, in the terms of its target.

use rushlight_data::Target;

use crate::{Error, Result};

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
                let log_probabilities = outputs.chunks_exact(width).flat_map(log_softmax).collect();
                Self::Classes { classes: width, log_probabilities }
            }
        })
    }

    /// The most probable class of a row; of equals, the first.
    pub fn likeliest(row: &[f64]) -> usize {
        (0..row.len()).fold(0, |best, class| if row[class] > row[best] { class } else { best })
    }
}

fn log_softmax(logits: &[f32]) -> impl Iterator<Item = f64> {
    let largest = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let shifted = logits.iter().map(move |&logit| f64::from(logit) - f64::from(largest));
    let log_total = shifted.clone().map(f64::exp).sum::<f64>().ln();
    shifted.map(move |logit| logit - log_total)
}
