//! Averages of weights over training.

use rushlight_autograd::graph::Node;
use rushlight_autograd::{Result, Tensor, Variable};

use super::Update;
use crate::{Parameters, setting};

/// An average of the values that parameters take after each step. See [`Optimizer::averaged`].
///
/// [`Optimizer::averaged`]: super::Optimizer::averaged
#[derive(Clone, Debug)]
pub struct Average {
    /// Each parameter, and its average.
    pairs: Vec<(Variable, Variable)>,
    /// The share of the average that a step replaces.
    share: Tensor,
}

impl Average {
    /// An exponential average, of which each step after the first keeps the share `decay`.
    pub fn exponential(parameters: &Parameters, decay: f64) -> Result<Self> {
        Self::new(parameters, Tensor::step().eq(0.0).select(1.0, setting(1.0 - decay)))
    }

    /// The plain mean over the steps from number `first` on.
    pub fn uniform(parameters: &Parameters, first: u64) -> Result<Self> {
        Self::new(parameters, 1.0 / (Tensor::step() - first as f64 + 1.0).clamp(1.0, f64::INFINITY))
    }

    /// The same average, kept in the trainable variables of a `twin` model, which then needs no swap.
    pub fn kept_in(mut self, twin: &Parameters) -> Self {
        self.pairs.iter_mut().zip(twin.trainable()).for_each(|(pair, average)| pair.1 = average);
        self
    }

    fn new(parameters: &Parameters, share: Tensor) -> Result<Self> {
        let pair = |x: Variable| {
            Ok((x.clone(), Variable::new(format!("{}.average", x.name()), x.value()?)?))
        };
        Ok(Self {
            pairs: parameters.trainable().into_iter().map(pair).collect::<Result<_>>()?,
            share,
        })
    }

    /// Exchanges each parameter with its average: once to use the average, and again to train on.
    pub fn swap(&self) -> Result<()> {
        for (parameter, average) in &self.pairs {
            let own = parameter.value()?;
            parameter.set(average.value()?)?;
            average.set(own)?;
        }
        Ok(())
    }

    /// `updates`, and those that move the averages toward the parameters' new values.
    pub(super) fn follow(&self, mut updates: Vec<Update>) -> Vec<Update> {
        for (parameter, average) in &self.pairs {
            if let Some((_, new)) =
                updates.iter().find(|x| Node::of(&x.0).id() == Node::of(parameter).id())
            {
                updates.push((average.clone(), average + (new - average) * &self.share));
            }
        }
        updates
    }
}
