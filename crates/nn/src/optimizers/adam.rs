//! The optimisers that divide by a running root mean square of the gradient.

use rushlight_autograd::{Result, Tensor};

use super::{Gradient, Optimizer, State, Update, each, penalised};
use crate::setting;

/// Adam.
#[derive(Clone, Debug)]
pub struct Adam {
    /// The learning rate.
    pub rate: Tensor,
    /// The shares of the running mean and mean square of the gradient that each step keeps.
    pub betas: (f64, f64),
    /// Added to the root mean square before dividing by it.
    pub epsilon: f64,
    /// The multiple of each parameter that is added to its gradient.
    pub weight_decay: f64,
}

impl Adam {
    /// Betas 0.9 and 0.999, epsilon 1e-8 and no decay.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        Self { rate: rate.into(), betas: (0.9, 0.999), epsilon: 1e-8, weight_decay: 0.0 }
    }
}

impl Optimizer for Adam {
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>> {
        each(gradients, |parameter, gradient, state| {
            let gradient = penalised(gradient, parameter, self.weight_decay);
            Ok(parameter + adam_move(&gradient, &self.rate, self.betas, self.epsilon, state)?)
        })
    }
}

/// Adam with decoupled weight decay.
#[derive(Clone, Debug)]
pub struct AdamW {
    /// The learning rate.
    pub rate: Tensor,
    /// The shares of the running mean and mean square of the gradient that each step keeps.
    pub betas: (f64, f64),
    /// Added to the root mean square before dividing by it.
    pub epsilon: f64,
    /// Each step shrinks a parameter by this times the rate.
    pub weight_decay: f64,
}

impl AdamW {
    /// [`Adam`]'s defaults, and decay 0.01.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        let Adam { rate, betas, epsilon, .. } = Adam::new(rate);
        Self { rate, betas, epsilon, weight_decay: 0.01 }
    }
}

impl Optimizer for AdamW {
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>> {
        let kept = 1.0 - &self.rate * setting(self.weight_decay);
        each(gradients, |parameter, gradient, state| {
            Ok(parameter * &kept
                + adam_move(gradient, &self.rate, self.betas, self.epsilon, state)?)
        })
    }
}

fn adam_move(
    gradient: &Tensor,
    rate: &Tensor,
    (beta1, beta2): (f64, f64),
    epsilon: f64,
    state: &mut State,
) -> Result<Tensor> {
    let mean = state.average("mean", beta1, gradient)?;
    let square = state.average("square", beta2, &gradient.square())?;
    // The corrections go into scalars, which are worked out once a step.
    let root_correction = bias_correction(beta2).sqrt();
    let step_size = -rate * &root_correction / bias_correction(beta1);
    Ok(mean / (square.sqrt() + root_correction * epsilon) * step_size)
}

/// `1 - beta^t` at step `t` from 1, by way of tanh, since the subtraction would cancel in f32.
fn bias_correction(beta: f64) -> Tensor {
    let half = ((Tensor::step() + 1.0) * (-beta.ln() / 2.0)).tanh();
    &half * 2.0 / (&half + 1.0)
}

/// RMSprop.
#[derive(Clone, Debug)]
pub struct RmsProp {
    /// The learning rate.
    pub rate: Tensor,
    /// The share of the running mean square of the gradient that each step keeps.
    pub alpha: f64,
    /// Added to the root mean square before dividing by it.
    pub epsilon: f64,
    /// The share of the velocity that each step keeps.
    pub momentum: f64,
    /// The multiple of each parameter that is added to its gradient.
    pub weight_decay: f64,
}

impl RmsProp {
    /// Alpha 0.99, epsilon 1e-8, no momentum and no decay.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        Self { rate: rate.into(), alpha: 0.99, epsilon: 1e-8, momentum: 0.0, weight_decay: 0.0 }
    }
}

impl Optimizer for RmsProp {
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>> {
        each(gradients, |parameter, gradient, state| {
            let gradient = penalised(gradient, parameter, self.weight_decay);
            let square = state.average("square", self.alpha, &gradient.square())?;
            let mut direction = gradient / (square.sqrt() + self.epsilon);
            if self.momentum != 0.0 {
                direction = state.accumulate("velocity", self.momentum, direction)?;
            }
            Ok(parameter + direction * -&self.rate)
        })
    }
}
