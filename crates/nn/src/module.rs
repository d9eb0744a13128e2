//! What every layer and model has in common.

use rushlight_autograd::Tensor;

/// A layer or a model. Its parameters are kept by the [`Parameters`](crate::Parameters) that it
/// was built from, so this function is all there is to write. A closure will do.
pub trait Module {
    /// Records the function of `x`.
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor;
}

impl<F: Fn(&Tensor, &mut Pass) -> Tensor> Module for F {
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        self(x, pass)
    }
}

/// One trip through a model. The mode is an argument, so a model has none to forget to switch.
#[derive(Debug)]
pub struct Pass {
    training: bool,
    streams_taken: u32,
}

impl Pass {
    /// A pass with dropout, in which batch norm uses the batch and keeps statistics.
    pub fn training() -> Self {
        Self { training: true, streams_taken: 0 }
    }

    /// A pass without dropout, in which batch norm uses its kept statistics.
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
        Tensor::random(shape, self.next_stream())
    }

    /// Likewise, in the shape of `x` and with its batch axis.
    pub fn random_like(&mut self, x: &Tensor) -> Tensor {
        x.random_like(self.next_stream())
    }

    fn next_stream(&mut self) -> u32 {
        self.streams_taken += 1;
        self.streams_taken - 1
    }
}
