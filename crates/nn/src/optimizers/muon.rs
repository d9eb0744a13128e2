//! Muon: momentum, orthogonalised.

use rushlight_autograd::{Result, Tensor};

use super::{AdamW, Gradient, Optimizer, Update, each};
use crate::setting;

/// Muon for matrices, and [`AdamW`] at the same rate and decay for any other parameter.
///
/// PyTorch orthogonalises in bf16, and this does so at the step's precision.
#[derive(Clone, Debug)]
pub struct Muon {
    /// The learning rate. A tall matrix gets `√(rows / columns)` times as much.
    pub rate: Tensor,
    /// The share of the running mean of the gradient that each step keeps.
    pub momentum: f64,
    /// Whether to look a step ahead along that mean.
    pub nesterov: bool,
    /// Each step shrinks a parameter by this times the rate.
    pub weight_decay: f64,
}

impl Muon {
    /// Nesterov momentum 0.95, and decay 0.1.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        Self { rate: rate.into(), momentum: 0.95, nesterov: true, weight_decay: 0.1 }
    }
}

impl Optimizer for Muon {
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>> {
        let Self { ref rate, momentum, nesterov, weight_decay } = *self;
        let (matrices, others): (Vec<_>, Vec<_>) =
            gradients.iter().cloned().partition(|x| x.0.shape().len() == 2);
        let updates = each(&matrices, |parameter, gradient, state| {
            let mean = state.average("mean", momentum, gradient)?;
            let direction =
                if nesterov { gradient * (1.0 - momentum) + mean * momentum } else { mean };
            let tallness = parameter.shape()[0] as f64 / parameter.shape()[1] as f64;
            let step_size = rate * -tallness.max(1.0).sqrt();
            Ok(parameter * (1.0 - rate * setting(weight_decay))
                + orthogonalised(direction) * step_size)
        })?;
        Ok([updates, AdamW { weight_decay, ..AdamW::new(rate) }.updates(&others)?].concat())
    }
}

/// Five Newton-Schulz steps, which bring every singular value near 1.
fn orthogonalised(matrix: Tensor) -> Tensor {
    let is_tall = matrix.shape()[0] > matrix.shape()[1];
    let norm = matrix.square().sum(..).sqrt().clamp(1e-7, f64::INFINITY);
    (0..5).fold(matrix / norm, |x, _| {
        let gram = if is_tall { x.t().matmul(&x) } else { x.matmul(&x.t()) };
        let polynomial = gram.matmul(&gram) * 2.0315 + gram * -4.775;
        &x * 3.4445 + if is_tall { x.matmul(&polynomial) } else { polynomial.matmul(&x) }
    })
}
