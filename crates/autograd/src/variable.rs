//! Values that outlive a step: weights, moments and settings.

use std::ops::Deref;

use crate::graph::Slot;
use crate::{Error, Result, Tensor};

/// A named tensor whose value can be replaced. Clones share the value.
#[derive(Clone, Debug)]
pub struct Variable {
    name: String,
    tensor: Tensor,
}

impl Variable {
    /// A variable that starts at `value`.
    #[track_caller]
    pub fn new(name: impl Into<String>, value: candle_core::Tensor) -> Result<Self> {
        let tensor = Tensor::from_candle(value);
        tensor.check()?;
        Ok(Self { name: name.into(), tensor })
    }

    /// The name that files and errors know it by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The present value, with the updates of every step that has run.
    pub fn value(&self) -> Result<candle_core::Tensor> {
        self.slot().get()
    }

    /// Replaces the value with one of the same shape.
    #[track_caller]
    pub fn set(&self, value: candle_core::Tensor) -> Result<()> {
        if value.dims() != self.shape() {
            let (name, shape, given) = (&self.name, self.shape(), value.dims());
            return Err(Error::invalid("set", format!("`{name}` is {shape:?}, not {given:?}")));
        }
        self.slot().set(value);
        Ok(())
    }

    fn slot(&self) -> &Slot {
        self.tensor.0.slot().expect("a variable is a stored node")
    }
}

impl Deref for Variable {
    type Target = Tensor;

    fn deref(&self) -> &Tensor {
        &self.tensor
    }
}

impl From<&Variable> for Tensor {
    fn from(variable: &Variable) -> Self {
        variable.tensor.clone()
    }
}
