//! The fused CPU executor.
//!
//! A team of threads goes through the phases, with a barrier after each. Kernels work a block at
//! a time: the head fills it, and the program runs over it in strips that fit the L1 cache.
//!
//! # Safety
//!
//! Threads share one arena through raw pointers. That is sound because a [`Plan`](crate::plan::Plan) never has one
//! worker read what another writes in the same phase, [`shares`] and [`backlog`] give each block to one thread,
//! and a [`Run`](crate::runner::Run) promises that every row in its order exists.

mod backlog;
mod heads;
mod math;
mod matmul;
mod memory;
mod moves;
mod pace;
mod pairs;
mod prefetch;
pub mod probes;
mod program;
mod runner;
mod scatter;
mod shares;
mod simd;
mod stream;
mod strip;
mod team;
mod transpose;
mod worker;

use pulp::Arch;
use rushlight_autograd::Precision;

use crate::plan::{Layout, Packing, Side, Target, Work};
pub use runner::CpuRunner;

/// Below this batch size the saved activations stay in cache, and partial sums gain nothing.
const PARTIAL_SUMS_FROM_BATCH: usize = 2048;
/// A group's sums must stay in the L2 cache while its rows go by.
const MOST_PARTIAL_SUM_ELEMENTS: usize = 1 << 16;
const MOST_GROUPS: usize = 64;

/// The planner's view of this executor, at a precision.
pub struct Cpu(pub Precision);

impl Cpu {
    fn has_pairs(&self) -> bool {
        self.0 == Precision::Bf16 && pairs::has_instructions()
    }
}

impl Target for Cpu {
    fn partial_groups(&self, batch: usize, sums: &[(usize, usize)]) -> Option<usize> {
        let elements: usize = sums.iter().map(|(rows, cols)| rows * cols).sum();
        (batch >= PARTIAL_SUMS_FROM_BATCH && elements <= MOST_PARTIAL_SUM_ELEMENTS)
            .then(|| MOST_GROUPS.min(batch / memory::CHUNK_ROWS))
    }

    fn product_work(&self, _: usize, _: usize, _: usize, by_rows: bool) -> Work {
        if by_rows { Work::Rows } else { Work::Tiles }
    }

    fn operand_layout(&self, side: Side, transposed: bool, _: Work) -> Layout {
        let packing = match transposed == (side == Side::Left) {
            _ if !self.has_pairs() => Packing::None,
            true => Packing::RowPairs,
            false => Packing::ColumnPairs,
        };
        // The left operand is read an element at a time, so it can lie either way.
        let transposed = transposed && side == Side::Right;
        Layout { rounded: self.0 != Precision::F32, transposed, packing }
    }

    fn has_scratchpad(&self) -> bool {
        false
    }
}

/// The widest SIMD instructions that this processor has, and the floats in their vectors.
pub fn instruction_set() -> (&'static str, usize) {
    match Arch::new() {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => ("AVX-512", 16),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => ("AVX2", 8),
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(_) => ("NEON", 4),
        _ => ("no SIMD", 1),
    }
}

/// Those that this processor has instructions for.
pub fn precisions() -> Vec<Precision> {
    Precision::ALL.into_iter().filter(|&x| x == Precision::F32 || Cpu(x).has_pairs()).collect()
}
