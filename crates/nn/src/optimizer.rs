//! Optimisers: formulas from gradients to new values, written once for every device.

use std::collections::HashSet;

use rushlight_autograd::graph::{Node, topological_order};
use rushlight_autograd::{Error, Result, Tensor, Variable, grad};

/// A variable, and the value that it takes at the end of a step.
pub type Update = (Variable, Tensor);

/// A rule for moving parameters against their gradients.
pub trait Optimizer {
    /// The updates of one parameter and of the state that the optimiser keeps for it.
    fn update(&self, parameter: &Variable, gradient: &Tensor) -> Result<Vec<Update>>;

    /// The updates of one step down `loss`. A parameter that the loss ignores is an error.
    #[track_caller]
    fn minimize(&self, loss: &Tensor, parameters: &[Variable]) -> Result<Vec<Update>> {
        let used: HashSet<_> =
            topological_order([loss])?.iter().map(|x| Node::of(x).id()).collect();
        if let Some(unused) = parameters.iter().find(|x| !used.contains(&Node::of(x).id())) {
            let reason = format!("the loss does not depend on `{}`", unused.name());
            return Err(Error::invalid("minimize", reason));
        }
        let gradients = grad(loss, parameters.iter().map(|parameter| &**parameter))?;
        let mut updates = Vec::new();
        for (parameter, gradient) in parameters.iter().zip(&gradients) {
            updates.extend(self.update(parameter, gradient)?);
        }
        Ok(updates)
    }
}

/// Stochastic gradient descent with momentum, as in PyTorch.
#[derive(Clone, Debug)]
pub struct Sgd {
    /// The learning rate: a number, or a [schedule's](crate::Schedule::rate).
    pub rate: Tensor,
    /// The share of the velocity that each step keeps.
    pub momentum: f64,
    /// The multiple of each parameter that is added to its gradient.
    pub weight_decay: f64,
}

impl Sgd {
    /// No momentum and no decay.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        Self { rate: rate.into(), momentum: 0.0, weight_decay: 0.0 }
    }
}

impl Optimizer for Sgd {
    fn update(&self, parameter: &Variable, gradient: &Tensor) -> Result<Vec<Update>> {
        let mut updates = Vec::new();
        let mut direction = gradient.clone();
        if self.weight_decay != 0.0 {
            direction = direction + parameter * self.weight_decay;
        }
        if self.momentum != 0.0 {
            let velocity = state(parameter, "velocity")?;
            direction = &velocity * self.momentum + direction;
            updates.push((velocity, direction.clone()));
        }
        updates.push((parameter.clone(), parameter + direction * -&self.rate));
        Ok(updates)
    }
}

/// Adam with decoupled weight decay, as in PyTorch.
#[derive(Clone, Debug)]
pub struct AdamW {
    /// The learning rate: a number, or a [schedule's](crate::Schedule::rate).
    pub rate: Tensor,
    /// The shares of the running mean and mean square of the gradient that each step keeps.
    pub betas: (f64, f64),
    /// Added to the root mean square before dividing by it.
    pub epsilon: f64,
    /// Each step shrinks a parameter by this times the rate.
    pub weight_decay: f64,
}

impl AdamW {
    /// PyTorch's defaults: betas 0.9 and 0.999, epsilon 1e-8 and decay 0.01.
    pub fn new(rate: impl Into<Tensor>) -> Self {
        Self { rate: rate.into(), betas: (0.9, 0.999), epsilon: 1e-8, weight_decay: 0.01 }
    }
}

impl Optimizer for AdamW {
    fn update(&self, parameter: &Variable, gradient: &Tensor) -> Result<Vec<Update>> {
        let (beta1, beta2) = self.betas;
        let (mean, square) = (state(parameter, "mean")?, state(parameter, "square")?);
        let new_mean = &mean * beta1 + gradient * (1.0 - beta1);
        let new_square = &square * beta2 + gradient.square() * (1.0 - beta2);

        // The corrections go into scalars, which are worked out once a step.
        let root_correction = bias_correction(beta2).sqrt();
        let step_size = -&self.rate * &root_correction / bias_correction(beta1);
        let direction = &new_mean / (new_square.sqrt() + root_correction * self.epsilon);
        let moved = parameter * (1.0 - &self.rate * self.weight_decay) + direction * step_size;
        Ok(vec![(mean, new_mean), (square, new_square), (parameter.clone(), moved)])
    }
}

/// `1 - beta^t` at step `t` from 1, by way of tanh, since the subtraction would cancel in f32.
fn bias_correction(beta: f64) -> Tensor {
    let half = ((Tensor::step() + 1.0) * (-beta.ln() / 2.0)).tanh();
    &half * 2.0 / (&half + 1.0)
}

/// Zeros in the shape of `parameter`, which take no memory until a step is compiled.
fn state(parameter: &Variable, role: &str) -> Result<Variable> {
    let zero = candle_core::Tensor::new(0_f32, &candle_core::Device::Cpu)?;
    Variable::new(format!("{}.{role}", parameter.name()), zero.broadcast_as(parameter.shape())?)
}
