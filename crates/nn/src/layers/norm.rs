//! Layers that bring activations to a common scale.

use rushlight_autograd::{Error, Result, Tensor, Variable};

use super::of_width;
use crate::{Init, Module, Parameters, Pass};

/// `(x - mean) / √(variance + epsilon) weight + bias`, over the last axis.
#[derive(Clone, Debug)]
pub struct LayerNorm {
    weight: Variable,
    bias: Variable,
    /// 1e-5 at first.
    pub epsilon: f64,
}

impl LayerNorm {
    /// With `weight` 1 and `bias` 0.
    #[track_caller]
    pub fn new(parameters: &Parameters, width: usize) -> Result<Self> {
        let weight = parameters.parameter("weight", &[width], Init::Constant(1.0))?;
        Ok(Self {
            weight,
            bias: parameters.parameter("bias", &[width], Init::Constant(0.0))?,
            epsilon: 1e-5,
        })
    }

    fn scale(&self, centred: Tensor, variance: &Tensor) -> Tensor {
        centred * (1.0 / (variance + self.epsilon).sqrt()) * &self.weight + &self.bias
    }
}

impl Module for LayerNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor, _: &mut Pass) -> Tensor {
        let centred = of_width("layer_norm", x, self.weight.element_count()) - x.mean_keepdim(-1);
        self.scale(centred.clone(), &centred.square().mean_keepdim(-1))
    }
}

/// `x / √(mean(x²) + epsilon) weight`, over the last axis.
#[derive(Clone, Debug)]
pub struct RmsNorm {
    weight: Variable,
    /// [`f32::EPSILON`] at first.
    pub epsilon: f64,
}

impl RmsNorm {
    /// With `weight` 1.
    #[track_caller]
    pub fn new(parameters: &Parameters, width: usize) -> Result<Self> {
        let weight = parameters.parameter("weight", &[width], Init::Constant(1.0))?;
        Ok(Self { weight, epsilon: f32::EPSILON.into() })
    }
}

impl Module for RmsNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor, _: &mut Pass) -> Tensor {
        let x = of_width("rms_norm", x, self.weight.element_count());
        &x * (1.0 / (x.square().mean_keepdim(-1) + self.epsilon).sqrt()) * &self.weight
    }
}

/// As [`LayerNorm`], but each column of `[rows, width]` over the rows. A training step also keeps
/// running statistics, which evaluation uses in place of the batch's.
#[derive(Clone, Debug)]
pub struct BatchNorm {
    affine: LayerNorm,
    running_mean: Variable,
    running_var: Variable,
    /// The share of the running statistics that each step replaces: 0.1 at first.
    pub momentum: f64,
}

impl BatchNorm {
    /// With `weight` and `running_var` 1, `bias` and `running_mean` 0, and epsilon 1e-5.
    #[track_caller]
    pub fn new(parameters: &Parameters, width: usize) -> Result<Self> {
        Ok(Self {
            affine: LayerNorm::new(parameters, width)?,
            running_mean: parameters.buffer("running_mean", &[width], Init::Constant(0.0))?,
            running_var: parameters.buffer("running_var", &[width], Init::Constant(1.0))?,
            momentum: 0.1,
        })
    }
}

impl Module for BatchNorm {
    #[track_caller]
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        let x = of_width("batch_norm", x, self.running_mean.element_count());
        if x.check().is_ok() && x.shape().len() != 2 {
            return Error::invalid(
                "batch_norm",
                format!("expected [rows, width], not {:?}", x.shape()),
            )
            .into();
        }
        if !pass.is_training() {
            return self.affine.scale(x - &self.running_mean, &self.running_var);
        }
        let (mean, rows) = (x.mean(0), x.count(0));
        let centred = x - &mean;
        let variance = centred.square().mean(0);
        // A last batch of one row says nothing of the variance.
        let unbiased = rows.gt(1.0).select(&variance * (&rows / (&rows - 1.0)), &self.running_var);
        let blend = |old: &Variable, new: Tensor| old + (new - old) * self.momentum;
        (self.affine.scale(centred, &variance))
            .with_update(&self.running_mean, &blend(&self.running_mean, mean))
            .with_update(&self.running_var, &blend(&self.running_var, unbiased))
    }
}
