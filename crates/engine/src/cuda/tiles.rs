//! Prints a phase of independent kernels as one function, in which each has a range of blocks.

use super::epilogue::call_with_epilogue;
use super::heads;
use super::memory::Arena;
use super::source::{Code, emit};
use crate::plan::{Head, Kernel, Phase, Plan};

pub const THREADS: usize = 128;
const WARPS: usize = THREADS / 32;
/// Enough to fill any device. With more, each thread would do too little to repay its uniforms.
const MOST_BLOCKS: usize = 2048;

/// Returns the number of blocks.
pub fn print(code: &mut Code, plan: &Plan, phase: &Phase, arena: &Arena) -> usize {
    let mut first = 0;
    for kernel in &phase.kernels {
        let (blocks, call) = call(plan, kernel, arena);
        emit!(code, "if (const u32 block = blockIdx.x - {first}; block < {blocks}) {{");
        emit!(code, "// {}", plan.describe(kernel));
        emit!(code, "const u32 thread = block * {THREADS} + threadIdx.x;");
        for buffer in kernel.buffers() {
            emit!(code, "{}", arena.declare(buffer));
        }
        emit!(code, "await_previous_kernel();");
        call_with_epilogue(code, &call, kernel, plan);
        emit!(code, "return;");
        emit!(code, "}}");
        first += blocks;
    }
    first
}

/// The blocks that a kernel needs, and the call of its head up to the last argument.
fn call(plan: &Plan, kernel: &Kernel, arena: &Arena) -> (usize, String) {
    let Kernel { rows, cols, .. } = *kernel;
    let team = |blocks| format!("Team<{rows}, {cols}, {rows}, {}>{{thread, 0}}", blocks * THREADS);
    match &kernel.head {
        Some(Head::Matmul(left, right)) => {
            let blocks = (rows.div_ceil(16) * cols.div_ceil(16)).div_ceil(WARPS);
            (blocks, format!("tile_product(thread / 32, b{}, b{}, ", left.matrix, right.matrix))
        }
        Some(Head::ColumnSum(source)) if plan.buffers[*source].layout.is_tiled() => {
            (cols.div_ceil(16 * WARPS), format!("tile_column_sum(thread / 32, b{source}, "))
        }
        Some(Head::ColumnSum(source)) => {
            // One sector of memory across, which leaves the most threads to share the terms.
            let width = (32 / arena.forms[*source].element_bytes()).min(cols.next_power_of_two());
            (
                rows * cols.div_ceil(width),
                format!("column_sum<{rows}, {width}, {THREADS}>(block, b{source}, "),
            )
        }
        Some(Head::Scatter { entries, indices }) => {
            let width = cols.next_power_of_two().min(16);
            let blocks = (rows * cols.div_ceil(width)).div_ceil(WARPS).min(MOST_BLOCKS);
            (blocks, format!("scatter<{width}>({}, b{entries}, b{indices}, ", team(blocks)))
        }
        _ => {
            let blocks = heads::threads_wanted(plan, kernel).div_ceil(THREADS).min(MOST_BLOCKS);
            (blocks, heads::call(plan, kernel, &team(blocks)))
        }
    }
}
