//! Modules that are made of others.

use std::sync::Arc;

use rushlight_autograd::{Error, Result, Tensor};

use crate::{Activation, Dropout, Linear, Module, Parameters, Pass};

/// Modules in a row.
#[derive(Clone, Default)]
pub struct Sequential(Vec<Arc<dyn Module + Send + Sync>>);

impl Sequential {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// These, and then `module`.
    pub fn then(mut self, module: impl Module + Send + Sync + 'static) -> Self {
        self.0.push(Arc::new(module));
        self
    }
}

impl Module for Sequential {
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        self.0.iter().fold(x.clone(), |x, module| module.forward(&x, pass))
    }
}

/// `x + f(x)`.
#[derive(Clone, Debug)]
pub struct Residual<M>(pub M);

impl<M: Module> Module for Residual<M> {
    #[track_caller]
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        x + self.0.forward(x, pass)
    }
}

/// Linear layers with an activation and dropout between each two.
#[derive(Clone, Debug)]
pub struct Mlp {
    layers: Vec<Linear>,
    activation: Activation,
    dropout: Dropout,
}

impl Mlp {
    /// A network with these widths, from input to output, and layers named `layers.N`.
    #[track_caller]
    pub fn new(parameters: &Parameters, widths: &[usize], activation: Activation) -> Result<Self> {
        if widths.len() < 2 || widths.contains(&0) {
            return Err(Error::invalid(
                "mlp",
                format!("{widths:?} is not two or more positive widths"),
            ));
        }
        let mut layers = Vec::new();
        for (index, ends) in widths.windows(2).enumerate() {
            layers.push(Linear::new(&parameters.at("layers").at(index), ends[0], ends[1])?);
        }
        Ok(Self { layers, activation, dropout: Dropout::default() })
    }

    /// Drops this share of the hidden units in training.
    pub fn with_dropout(self, rate: f64) -> Self {
        Self { dropout: Dropout(rate), ..self }
    }
}

impl Module for Mlp {
    #[track_caller]
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        let first = self.layers[0].forward(x, pass);
        self.layers[1..].iter().fold(first, |x, layer| {
            let x = self.activation.forward(&x, pass);
            layer.forward(&self.dropout.forward(&x, pass), pass)
        })
    }
}
