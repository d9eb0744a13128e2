//! Layers that turn a category or a number into a vector.

use std::f64::consts::TAU;

use rushlight_autograd::{Result, Tensor, Variable};

use super::of_width;
use crate::{Init, Module, Parameters, Pass};

/// A learnt vector for each index: `[...]` gives `[..., width]`. An index out of range gives NaN.
#[derive(Clone, Debug)]
pub struct Embedding {
    /// `[count, width]`.
    pub weight: Variable,
}

impl Embedding {
    /// With `weight` standard normal.
    #[track_caller]
    pub fn new(parameters: &Parameters, count: usize, width: usize) -> Result<Self> {
        Ok(Self { weight: parameters.parameter("weight", &[count, width], Init::Normal(1.0))? })
    }
}

impl Module for Embedding {
    #[track_caller]
    fn forward(&self, indices: &Tensor, _: &mut Pass) -> Tensor {
        self.weight.lookup(indices)
    }
}

/// The cosines and then the sines of `2π c x`, for learnt frequencies `c` of each feature:
/// `[rows, features]` gives `[rows, features, 2 frequencies]`.
#[derive(Clone, Debug)]
pub struct Periodic {
    weight: Variable,
}

impl Periodic {
    /// With `weight`, `[1, features, frequencies]`, normal with this deviation.
    #[track_caller]
    pub fn new(
        parameters: &Parameters,
        features: usize,
        frequencies: usize,
        deviation: f64,
    ) -> Result<Self> {
        let shape = [1, features, frequencies];
        Ok(Self { weight: parameters.parameter("weight", &shape, Init::Normal(deviation))? })
    }
}

impl Module for Periodic {
    #[track_caller]
    fn forward(&self, x: &Tensor, _: &mut Pass) -> Tensor {
        let angles =
            (of_width("periodic", x, self.weight.shape()[1]) * TAU).unsqueeze(-1) * &self.weight;
        Tensor::cat(&[angles.cos(), angles.sin()], -1)
    }
}
