//! Prints a phase of independent kernels as one function, in which each has a range of blocks.

use super::Gpu;
use super::epilogue::call_with_epilogue;
use super::heads;
use super::memory::Arena;
use super::source::{Code, Grid, emit};
use super::wide::Tiling;
use crate::plan::{Head, Kernel, Phase, Plan};

/// Unless a wide product needs more.
const THREADS: usize = 128;
/// Enough to fill any device. With more, each thread would do too little to repay its uniforms.
const MOST_BLOCKS: usize = 2048;

/// `previous` is the phase whose end this one may overlap.
pub fn print(
    code: &mut Code,
    plan: &Plan,
    (previous, phase): (&Phase, &Phase),
    arena: &Arena,
    gpu: &Gpu,
) -> Grid {
    let tiling = Tiling::of(plan, phase, gpu);
    let mut grid = match tiling {
        None => Grid::new(phase, 0, THREADS, 0),
        Some(tiling) => Grid {
            cluster: tiling.cluster,
            resident: tiling.blocks_per_multiprocessor(),
            ..Grid::new(phase, 0, tiling.threads(), tiling.shared_bytes())
        },
    };
    // Wide products start first, and the others fill the gaps at their end.
    let mut kernels: Vec<_> = phase.kernels.iter().collect();
    kernels.sort_by_key(|kernel| !gpu.is_wide(plan, kernel));
    for kernel in kernels {
        let tiling = tiling.filter(|_| gpu.is_wide(plan, kernel));
        let (blocks, call) = match tiling {
            Some(tiling) => {
                let at_once = tiling.patches_at_once(kernel);
                (tiling.blocks(kernel, gpu), format!("product.finish<{at_once}>("))
            }
            None => call(plan, kernel, arena, grid.threads),
        };
        emit!(code, "if (const u32 block = blockIdx.x - {}; block < {blocks}) {{", grid.blocks);
        emit!(code, "// {}", plan.describe(kernel));
        emit!(code, "const u32 thread = block * {} + threadIdx.x;", grid.threads);
        for buffer in kernel.buffers() {
            emit!(code, "{}", arena.declare(buffer));
        }
        if let (Some(tiling), Some(Head::Matmul(left, right))) = (tiling, &kernel.head) {
            let (left, right) = (left.matrix, right.matrix);
            let (kind, is_early) =
                (tiling.product_type(blocks, left, right), !previous.writes().contains(&right));
            emit!(code, "{kind} product(block, b{left}, b{right}, {is_early});");
        }
        emit!(code, "await_previous_kernel();");
        call_with_epilogue(code, &call, kernel, plan);
        emit!(code, "return;");
        emit!(code, "}}");
        grid.blocks += blocks.next_multiple_of(grid.cluster);
    }
    grid
}

/// The blocks that a kernel needs, and the call of its head up to the last argument.
fn call(plan: &Plan, kernel: &Kernel, arena: &Arena, threads: usize) -> (usize, String) {
    let warps = threads / 32;
    let Kernel { rows, cols, .. } = *kernel;
    let team = |blocks| format!("Team<{rows}, {cols}, {rows}, {}>{{thread, 0}}", blocks * threads);
    match &kernel.head {
        Some(Head::Matmul(left, right)) => {
            let blocks = (rows.div_ceil(16) * cols.div_ceil(16)).div_ceil(warps);
            (blocks, format!("tile_product(thread / 32, b{}, b{}, ", left.matrix, right.matrix))
        }
        Some(Head::ColumnSum(source)) if plan.buffers[*source].layout.is_tiled() => {
            (cols.div_ceil(16 * warps), format!("tile_column_sum(thread / 32, b{source}, "))
        }
        Some(Head::ColumnSum(source)) => {
            // One sector of memory across, which leaves the most threads to share the terms.
            let width = (32 / arena.forms[*source].element_bytes()).min(cols.next_power_of_two());
            (
                rows * cols.div_ceil(width),
                format!("column_sum<{rows}, {width}, {threads}>(block, b{source}, "),
            )
        }
        Some(Head::Scatter { entries, indices }) => {
            let width = cols.next_power_of_two().min(16);
            let blocks = (rows * cols.div_ceil(width)).div_ceil(warps).min(MOST_BLOCKS);
            (blocks, format!("scatter<{width}>({}, b{entries}, b{indices}, ", team(blocks)))
        }
        _ => {
            let blocks = heads::threads_wanted(plan, kernel).div_ceil(threads).min(MOST_BLOCKS);
            (blocks, heads::call(plan, kernel, &team(blocks)))
        }
    }
}
