//! What a step asks of a fused executor.

use candle_core::Tensor;
use rushlight_autograd::ranks::AllReduce;

use crate::Result;

/// A plan on one device, with memory for each of its members.
pub trait Runner: Send {
    /// Copies in a member's constants and variables with these indices.
    fn load(&mut self, member: usize, values: &[(usize, Tensor)]) -> Result<()>;

    /// Copies out a member's constant or variable with this index, as a matrix.
    fn read(&self, member: usize, stored: usize) -> candle_core::Result<Tensor>;

    /// Takes each of these members, which all differ, through its run, and returns their outputs.
    fn run(&mut self, runs: &[(usize, &Run)]) -> Result<Vec<Vec<Tensor>>>;
}

/// The steps that one pass over an order takes.
///
/// The tensors are contiguous and on the runner's device. Each of `data` is f32, u8 or u32, has
/// its input's columns, and has every row that `order` names.
pub struct Run {
    pub data: Vec<Tensor>,
    pub order: Tensor,
    pub output_shapes: Vec<Vec<usize>>,
    pub steps: usize,
    pub seed: u64,
    /// The number of steps taken before this run.
    pub first_step: u64,
    /// For the plan's exchange.
    pub all_reduce: AllReduce,
}
