//! The multi-layer perceptron.

use rushlight_autograd::{Error, Result, Tensor, Variable};

use crate::{Activation, Dropout, Linear, Module, Pass};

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
    pub fn new(widths: &[usize], activation: Activation, seed: u64) -> Result<Self> {
        if widths.len() < 2 || widths.contains(&0) {
            let reason = format!("{widths:?} is not two or more positive widths");
            return Err(Error::invalid("mlp", reason));
        }
        let layers = (widths.windows(2).enumerate())
            .map(|(index, ends)| Linear::new(&format!("layers.{index}"), ends[0], ends[1], seed))
            .collect::<Result<_>>()?;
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

    fn parameters(&self) -> Vec<Variable> {
        self.layers.iter().flat_map(Linear::parameters).collect()
    }
}
