//! The fused CUDA executor.
//!
//! Each phase of a plan becomes one generated function, compiled with NVRTC, or one cuBLASLt
//! call. Many steps are captured into a graph, and all that changes between them is in a cursor
//! on the device.

mod compiler;
pub mod device;
mod epilogue;
mod heads;
mod launch;
mod library;
mod memory;
mod rows;
mod runner;
mod source;
mod tiles;

use rushlight_autograd::{Precision, Tensor, Variable};

use crate::graph::StepGraph;
use crate::plan::{Layout, Packing, Plan, Side, Target, Work};
use crate::{Error, Result};
pub use runner::CudaRunner;

/// Each block of row work streams all the weights, which stops paying at about this many.
const MOST_FUSED_WEIGHTS: usize = 1 << 18;
/// Fewer weights than this stay in the L1 cache, however many rows meet them.
const CACHED_WEIGHTS: usize = 1 << 14;
/// From this many multiply-adds, the library's speed outweighs its launch and its f32 result.
const LIBRARY_WORK: usize = 1 << 27;
/// One warp sums all the terms of a tile, which is too slow beyond this many.
const LONGEST_FUSED_SUM: usize = 2048;
/// The registers of each thread that partial sums may take.
const PARTIAL_SUM_REGISTERS: usize = 160;

/// The planner's view of this executor, at a precision.
pub struct Gpu(pub Precision);

impl Target for Gpu {
    fn partial_groups(&self, batch: usize, sums: &[(usize, usize)]) -> Option<usize> {
        let registers = |&(rows, cols): &(usize, usize)| {
            let tiles = rows.div_ceil(16) * cols.div_ceil(16);
            tiles.div_ceil(rows::PARTIAL_THREADS / 32) * if rows == 1 { 4 } else { 8 }
        };
        let fits = sums.iter().map(registers).sum::<usize>() <= PARTIAL_SUM_REGISTERS
            && sums.iter().all(|(rows, cols)| rows * cols <= CACHED_WEIGHTS);
        (batch > LONGEST_FUSED_SUM && fits)
            .then(|| rows::BLOCKS_WANTED.min(batch.div_ceil(memory::LARGEST_CHUNK)))
    }

    fn prefers_library(&self, weights: usize, uses: usize, depth: usize) -> bool {
        weights > MOST_FUSED_WEIGHTS
            || (weights > CACHED_WEIGHTS && weights * uses >= LIBRARY_WORK)
            || depth > LONGEST_FUSED_SUM
    }

    fn operand_layout(&self, side: Side, transposed: bool, work: Work) -> Layout {
        let (transposed, packing) = match work {
            Work::Library => (false, Packing::None),
            // These transpose as they load, and so share their operands with the row work.
            Work::Partial => (false, Packing::Tiles),
            // The summed axis lies along the lines.
            Work::Rows | Work::Tiles => (transposed == (side == Side::Left), Packing::Tiles),
        };
        Layout { rounded: self.0 != Precision::F32, transposed, packing }
    }

    fn has_scratchpad(&self) -> bool {
        true
    }
}

/// Compiles a step's kernels for a compute capability with no device at hand, and returns their
/// source.
pub fn compile_without_device(
    outputs: &[Tensor],
    updates: &[(Variable, Tensor)],
    precision: Precision,
    capability: (i32, i32),
) -> Result<String> {
    let shared_limit = if capability == (9, 0) { 227 << 10 } else { 99 << 10 };
    let plan = Plan::new(&StepGraph::new(outputs, updates)?, &Gpu(precision));
    let source = source::Source::new(&plan, precision, shared_limit).text;
    compiler::compile(&source, capability).map(|_| source)
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Device(format!("CUDA failed: {error}"))
}
