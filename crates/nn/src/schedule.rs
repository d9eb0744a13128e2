//! Learning rates as functions of the step.

use std::f64::consts::PI;

use rushlight_autograd::Tensor;

use crate::setting;

/// How the learning rate changes over a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    /// It stays as it is.
    Constant,
    /// It follows half a cosine wave down to 0, and stays there.
    Cosine,
}

impl Schedule {
    /// The rate at the present step of a run of `steps` that starts at `peak`.
    pub fn rate(self, peak: f64, steps: u64) -> Tensor {
        match self {
            Self::Constant => setting(peak),
            Self::Cosine => {
                let progress = Tensor::step() / setting(steps as f64);
                progress.lt(1.0).select(((&progress * PI).cos() + 1.0) * setting(peak / 2.0), 0.0)
            }
        }
    }
}
