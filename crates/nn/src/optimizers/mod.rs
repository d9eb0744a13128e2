//! Optimisers: formulas from gradients to new values, written once for every device.
//!
//! The formulas and the defaults are PyTorch's. Each `rate` is a number or a
//! [schedule](crate::schedule).

mod adam;
mod average;
mod muon;
mod sgd;

use std::collections::HashSet;

use rushlight_autograd::graph::{Node, topological_order};
use rushlight_autograd::{Error, Result, Tensor, Variable, grad};

use crate::{Parameters, setting};
pub use adam::{Adam, AdamW, RmsProp};
pub use average::Average;
pub use muon::Muon;
pub use sgd::Sgd;

/// A variable, and the value that it takes at the end of a step.
pub type Update = (Variable, Tensor);
/// A parameter, and the gradient of the loss with respect to it.
pub type Gradient = (Variable, Tensor);

/// A rule for moving parameters against their gradients. A closure will do.
pub trait Optimizer {
    /// The updates of the parameters, and of new state that the optimiser keeps for them.
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>>;

    /// The updates of one step down `loss`. A trainable parameter that the loss ignores is an error.
    #[track_caller]
    fn minimize(&self, loss: &Tensor, parameters: &Parameters) -> Result<Vec<Update>> {
        let parameters = parameters.trainable();
        let used: HashSet<_> =
            topological_order([loss])?.iter().map(|x| Node::of(x).id()).collect();
        if let Some(unused) = parameters.iter().find(|x| !used.contains(&Node::of(x).id())) {
            let reason =
                format!("the loss does not depend on `{}`: use it or freeze it", unused.name());
            return Err(Error::invalid("minimize", reason));
        }
        if parameters.is_empty() {
            return Err(Error::invalid("minimize", "there is no parameter to train".to_owned()));
        }
        let gradients = grad(loss, parameters.iter().map(|parameter| &**parameter))?;
        self.updates(&parameters.into_iter().zip(gradients).collect::<Vec<_>>())
    }

    /// This optimiser, but with `other` for the parameters in `group`, which must have some.
    #[track_caller]
    fn with_group(self, group: impl Fn(&Variable) -> bool, other: impl Optimizer) -> impl Optimizer
    where
        Self: Sized,
    {
        let empty = Error::invalid("with_group", "no trained parameter is in the group".to_owned());
        move |gradients: &[Gradient]| {
            let (inside, outside): (Vec<_>, Vec<_>) =
                gradients.iter().cloned().partition(|x| group(&x.0));
            if inside.is_empty() {
                return Err(empty.clone());
            }
            Ok([self.updates(&outside)?, other.updates(&inside)?].concat())
        }
    }

    /// This optimiser, with all the gradients scaled down together to a norm of at most `limit`.
    fn clipped(self, limit: f64) -> impl Optimizer
    where
        Self: Sized,
    {
        move |gradients: &[Gradient]| {
            let squares =
                gradients.iter().fold(Tensor::from(0.0), |sum, (_, g)| sum + g.square().sum(..));
            let scale = (limit / (squares.sqrt() + 1e-6)).clamp(0.0, 1.0);
            self.updates(
                &gradients.iter().map(|(x, g)| (x.clone(), g * &scale)).collect::<Vec<_>>(),
            )
        }
    }

    /// This optimiser, with `average` following the parameters.
    fn averaged(self, average: &Average) -> impl Optimizer
    where
        Self: Sized,
    {
        move |gradients: &[Gradient]| Ok(average.follow(self.updates(gradients)?))
    }
}

impl<F: Fn(&[Gradient]) -> Result<Vec<Update>>> Optimizer for F {
    fn updates(&self, gradients: &[Gradient]) -> Result<Vec<Update>> {
        self(gradients)
    }
}

/// The updates of a `rule` that takes one parameter at a time. It gives the new value, and leaves
/// the updates of its state in the [`State`].
fn each(
    gradients: &[Gradient],
    rule: impl Fn(&Variable, &Tensor, &mut State) -> Result<Tensor>,
) -> Result<Vec<Update>> {
    let mut updates = Vec::new();
    for (parameter, gradient) in gradients {
        let moved = rule(parameter, gradient, &mut State { parameter, updates: &mut updates })?;
        updates.push((parameter.clone(), moved));
    }
    Ok(updates)
}

/// What an optimiser keeps for one parameter.
struct State<'a> {
    parameter: &'a Variable,
    updates: &'a mut Vec<Update>,
}

impl State<'_> {
    /// A running sum from 0, which each step multiplies by `keep` before it adds `term`.
    fn accumulate(&mut self, role: &str, keep: f64, term: Tensor) -> Result<Tensor> {
        // Broadcast zeros take no memory until a step is compiled.
        let zeros = candle_core::Tensor::new(0_f32, &candle_core::Device::Cpu)?
            .broadcast_as(self.parameter.shape())?;
        let sum = Variable::new(format!("{}.{role}", self.parameter.name()), zeros)?;
        let new = &sum * keep + term;
        self.updates.push((sum, new.clone()));
        Ok(new)
    }

    /// An exponential moving average of `term`.
    fn average(&mut self, role: &str, keep: f64, term: &Tensor) -> Result<Tensor> {
        self.accumulate(role, keep, term * (1.0 - keep))
    }
}

/// The gradient with the L2 penalty's added.
fn penalised(gradient: &Tensor, parameter: &Variable, weight_decay: f64) -> Tensor {
    if weight_decay == 0.0 {
        gradient.clone()
    } else {
        gradient + parameter * setting(weight_decay)
    }
}
