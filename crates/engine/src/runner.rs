//! What a step asks of a fused executor.

use candle_core::Tensor;

use crate::Result;

/// A plan and its memory on one device.
pub trait Runner: Send {
    /// Copies in the constants and variables with these indices.
    fn load(&mut self, values: &[(usize, Tensor)]) -> Result<()>;

    /// Copies out the constant or variable with this index, as a matrix.
    fn read(&self, stored: usize) -> candle_core::Result<Tensor>;

    /// Takes the run's steps, and returns its outputs.
    fn run(&mut self, run: &Run) -> Result<Vec<Tensor>>;
}

/// The steps that one pass over an order takes.
///
/// The tensors are contiguous and on the runner's device. Each of `data` is f32, u8 or u32, has
/// its input's columns, and has every row that `order` names.
pub struct Run<'a> {
    pub data: &'a [Tensor],
    pub order: &'a Tensor,
    pub output_shapes: &'a [Vec<usize>],
    pub steps: usize,
    pub seed: u64,
    /// The number of steps taken before this run.
    pub first_step: u64,
}
