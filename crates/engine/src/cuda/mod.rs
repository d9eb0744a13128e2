//! The fused CUDA executor.
//!
//! Each phase of a plan becomes one generated function, compiled with NVRTC, or one cuBLASLt
//! call. Many steps are captured into a graph, and all that changes between them is in a cursor
//! on the device. Members each have an arena and a cursor, and a row of the grid.

mod compiler;
pub mod device;
mod epilogue;
mod exchange;
pub mod feeder;
mod heads;
mod launch;
mod library;
mod memory;
pub mod probes;
mod rows;
mod runner;
mod source;
mod tiles;
mod wgmma;
mod wide;

use candle_core::cuda::cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
};
use rushlight_autograd::{Precision, Tensor, Variable};

use crate::graph::StepGraph;
use crate::plan::{Head, Kernel, Layout, Packing, Plan, Side, Target, Work};
use crate::{Backend, Error, Result};
pub use runner::CudaRunner;

/// Each block of row work streams all the weights, which stops paying at about this many.
const MOST_FUSED_WEIGHTS: usize = 1 << 18;
/// Fewer weights than this stay in the L1 cache, however many rows meet them.
const CACHED_WEIGHTS: usize = 1 << 14;
/// From this many multiply-adds, a product's speed repays a launch of its own.
const LARGE_WORK: usize = 1 << 27;
/// Of each line of weights, those that a `Stream` of `products.cuh` holds at once.
const HELD_BYTES: usize = 512;
/// One warp sums all the terms of a tile, which is too slow beyond this many.
const LONGEST_FUSED_SUM: usize = 2048;
/// The registers of each thread that partial sums may take.
const PARTIAL_SUM_REGISTERS: usize = 160;

/// With fewer results than this, a long sum needs the library, which shares out its terms.
const FEWEST_WIDE_RESULTS: usize = 1 << 17;
/// The one compute capability that has `wgmma`.
const HOPPER: (i32, i32) = (9, 0);

/// A device at a precision, as the planner and the generated source see it.
pub struct Gpu {
    precision: Precision,
    /// The copies of the plan that share the device.
    members: usize,
    capability: (i32, i32),
    multiprocessors: usize,
    /// The most shared memory that a block can have.
    shared_limit: usize,
}

impl Gpu {
    pub fn of(backend: &Backend, members: usize) -> Result<Self> {
        let stream = backend.device().as_cuda_device()?.cuda_stream();
        let attribute = |which| stream.context().attribute(which).map_err(failed);
        Ok(Self {
            precision: backend.precision(),
            members: backend.planned_members.unwrap_or(members).max(members),
            capability: stream.context().compute_capability().map_err(failed)?,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            shared_limit: attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                as usize,
        })
    }

    pub fn precompile(&self, graph: &StepGraph) -> Result<()> {
        let source = source::Source::new(&Plan::new(graph, self), self);
        compiler::compile_all(&source, self.capability).map(drop)
    }

    fn has_wgmma(&self) -> bool {
        self.capability == HOPPER
    }

    /// Whether `wide.cuh` makes the kernel's head.
    fn is_wide(&self, plan: &Plan, kernel: &Kernel) -> bool {
        let Kernel { rows, cols, work, head: Some(Head::Matmul(left, _)), .. } = *kernel else {
            return false;
        };
        let by_rows = rows == plan.batch && !left.transposed;
        self.has_wgmma()
            && work == Work::Tiles
            && self.is_large(rows, cols, plan.depth(kernel), by_rows)
    }

    /// Whether a product is too large for single warps that load their own operands.
    fn is_large(&self, rows: usize, cols: usize, depth: usize, by_rows: bool) -> bool {
        let (weights, uses) = if by_rows { (depth * cols, rows) } else { (rows * cols, depth) };
        // Members' rows add work, but row work that holds its weights in registers does it as well.
        let is_held = depth * if self.precision == Precision::Bf16 { 2 } else { 4 } <= HELD_BYTES;
        let members = match by_rows {
            true if is_held => 1,
            true => self.members.div_ceil(2),
            false => self.members,
        };
        weights > MOST_FUSED_WEIGHTS
            || (weights > CACHED_WEIGHTS && weights * uses * members >= LARGE_WORK)
            || depth > LONGEST_FUSED_SUM
    }
}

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

    fn product_work(&self, rows: usize, cols: usize, depth: usize, by_rows: bool) -> Work {
        let has_enough_tiles = depth <= LONGEST_FUSED_SUM || rows * cols >= FEWEST_WIDE_RESULTS;
        match self.is_large(rows, cols, depth, by_rows) {
            true if self.has_wgmma() && has_enough_tiles => Work::Tiles,
            true => Work::Library,
            false if by_rows => Work::Rows,
            false => Work::Tiles,
        }
    }

    fn operand_layout(&self, side: Side, transposed: bool, work: Work) -> Layout {
        let (transposed, packing) = match work {
            Work::Library | Work::Exchange => (false, Packing::None),
            // These transpose as they load, and so share their operands with the row work.
            Work::Partial => (false, Packing::Tiles),
            // The summed axis lies along the lines.
            Work::Rows | Work::Tiles => (transposed == (side == Side::Left), Packing::Tiles),
        };
        Layout { rounded: self.precision != Precision::F32, transposed, packing }
    }

    fn has_scratchpad(&self) -> bool {
        true
    }
}

/// Compiles a step's kernels for a compute capability and so many members with no device at hand, and returns their
/// source.
pub fn compile_without_device(
    outputs: &[Tensor],
    updates: &[(Variable, Tensor)],
    precision: Precision,
    (capability, members): ((i32, i32), usize),
) -> Result<String> {
    let shared_limit = if capability == HOPPER { 227 << 10 } else { 99 << 10 };
    let gpu = Gpu { precision, members, capability, multiprocessors: 132, shared_limit };
    let source = source::Source::new(&Plan::new(&StepGraph::new(outputs, updates)?, &gpu), &gpu);
    let compile = |entry: &source::Entry| {
        compiler::compile(&entry.text, capability).map(|_| entry.text.clone())
    };
    source.all_entries().map(compile).collect()
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::Device(format!("CUDA failed: {error}"))
}
