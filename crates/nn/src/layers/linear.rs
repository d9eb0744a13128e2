//! The fully connected layer.

use rushlight_autograd::{Result, Tensor, Variable};

use super::of_width;
use crate::{Init, Module, Parameters, Pass};

/// `x Wᵀ + b`, over the last axis.
#[derive(Clone, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Variable,
    /// `[outputs]`.
    pub bias: Option<Variable>,
}

impl Linear {
    /// With `weight` and `bias` uniform within `±1 / √inputs`.
    #[track_caller]
    pub fn new(parameters: &Parameters, inputs: usize, outputs: usize) -> Result<Self> {
        let layer = Self::without_bias(parameters, inputs, outputs)?;
        Ok(Self { bias: Some(parameters.parameter("bias", &[outputs], init(inputs))?), ..layer })
    }

    /// `x Wᵀ` alone.
    #[track_caller]
    pub fn without_bias(parameters: &Parameters, inputs: usize, outputs: usize) -> Result<Self> {
        Ok(Self {
            weight: parameters.parameter("weight", &[outputs, inputs], init(inputs))?,
            bias: None,
        })
    }
}

fn init(inputs: usize) -> Init {
    Init::Uniform((inputs as f32).sqrt().recip().into())
}

impl Module for Linear {
    #[track_caller]
    fn forward(&self, x: &Tensor, _: &mut Pass) -> Tensor {
        let width = self.weight.shape().last().copied().unwrap_or(0);
        let product = of_width("linear", x, width).matmul(&self.weight.t());
        self.bias.iter().fold(product, |product, bias| product + bias)
    }
}
