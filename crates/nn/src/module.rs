//! What every layer and model has in common.

use rushlight_autograd::{Tensor, Variable};

/// A function of tensors with parameters.
pub trait Module {
    /// Records the function of `x`.
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor;

    /// The variables that training changes.
    fn parameters(&self) -> Vec<Variable> {
        Vec::new()
    }
}

/// One trip through a model. The mode is an argument, so a model has none to forget to switch.
#[derive(Debug)]
pub struct Pass {
    training: bool,
    streams_taken: u32,
}

impl Pass {
    /// A pass with dropout on.
    pub fn training() -> Self {
        Self { training: true, streams_taken: 0 }
    }

    /// A pass with dropout off.
    pub fn evaluation() -> Self {
        Self { training: false, streams_taken: 0 }
    }

    /// Whether this is a training pass.
    pub fn is_training(&self) -> bool {
        self.training
    }

    /// Uniform numbers in [0, 1), fresh at each step and independent of this pass's others.
    #[track_caller]
    pub fn random(&mut self, shape: &[usize]) -> Tensor {
        self.streams_taken += 1;
        Tensor::random(shape, self.streams_taken - 1)
    }
}
