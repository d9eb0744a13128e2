//! Stochastic gradient descent.

use rushlight_autograd::{Result, Tensor};

use super::{Gradient, Optimizer, Update, each, penalised};

/// Stochastic gradient descent, with or without momentum.
#[derive(Clone, Debug)]
pub struct Sgd {
    /// The learning rate.
    pub rate: Tensor,
    /// The share of the velocity that each step keeps.
    pub momentum: f64,
    /// Whether to look a step ahead along the velocity.
    pub nesterov: bool,
    /// The multiple of each parameter that is added to its gradient.
    pub weight_decay: f64,
}

impl Sgd {
    /// No momentum and no decay.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        Self { rate: rate.into(), momentum: 0.0, nesterov: false, weight_decay: 0.0 }
    }
}

impl Optimizer for Sgd {
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>> {
        each(gradients, |parameter, gradient, state| {
            let mut direction = penalised(gradient, parameter, self.weight_decay);
            if self.momentum != 0.0 {
                let velocity = state.accumulate("velocity", self.momentum, direction.clone())?;
                direction =
                    if self.nesterov { direction + velocity * self.momentum } else { velocity };
            }
            Ok(parameter + direction * -&self.rate)
        })
    }
}
