//! Row work beside partial sums: the loop that `partial.cuh` describes.

use std::ops::RangeInclusive;

use rushlight_autograd::Precision;

use super::RowPhase;
use crate::cuda::memory::{Arena, Form, LARGEST_CHUNK};
use crate::cuda::source::{Code, emit};
use crate::cuda::{Gpu, PARTIAL_SUM_REGISTERS};
use crate::plan::{BufferId, Head, Kernel, Phase, Work};

/// Each warp takes this many rows of the chunk by itself.
pub const ROWS_PER_WARP: usize = 16;

/// The round of each kernel. There is a barrier between rounds, and a round's sums come first.
///
/// With `eager` sums, each product is added as soon as it can be. That takes more barriers, but
/// frees shared memory.
pub fn rounds(phase: &Phase, eager: bool) -> Vec<usize> {
    let kernels = &phase.kernels;
    let ready_after = |sum: &Kernel| {
        let comes_first =
            |kernel: &Kernel| kernel.is_feed() || !kernel.writes().is_disjoint(&sum.reads());
        kernels.iter().rposition(comes_first).unwrap_or(0)
    };
    let is_product = |kernel: &&Kernel| kernel.work == Work::Partial && kernel.is_product();
    let mut barriers: Vec<_> =
        kernels.iter().filter(is_product).filter(|_| eager).map(ready_after).collect();
    barriers.sort();
    barriers.dedup();
    let round_of = |index| barriers.partition_point(|&barrier| barrier < index);
    let rounds = kernels.iter().enumerate().map(|(index, kernel)| match kernel.work {
        Work::Partial => round_of(ready_after(kernel)) + 1,
        _ => round_of(index),
    });
    rounds.collect()
}

/// The rounds from a buffer's first use to its last.
pub fn life(phase: &Phase, rounds: &[usize], id: BufferId) -> RangeInclusive<usize> {
    let uses = phase.kernels.iter().zip(rounds).filter(|x| x.0.buffers().contains(&id));
    uses.clone().map(|x| *x.1).min().unwrap_or(0)..=uses.map(|x| *x.1).max().unwrap_or(0)
}

impl RowPhase<'_> {
    /// Leaves to `wgmma` the products whose operands all fit in shared memory.
    pub(super) fn use_groups(&mut self, gpu: &Gpu) {
        if !gpu.has_wgmma() || gpu.precision == Precision::F32 || self.chunk < LARGEST_CHUNK {
            return;
        }
        let mut registers = 0;
        for (index, kernel) in self.kernels() {
            let Some(Head::Matmul(left, right)) = kernel.head else { continue };
            let (left, right, is_sum) = (left.matrix, right.matrix, kernel.work == Work::Partial);
            let fits = if is_sum {
                let rows = kernel.rows / self.plan.groups;
                registers += 16 * (rows.div_ceil(64) * kernel.cols.div_ceil(32)).div_ceil(2);
                gpu.precision == Precision::Bf16
                    && registers <= PARTIAL_SUM_REGISTERS
                    && [left, right].iter().all(|&id| self.keeps_on_chip(id))
            } else {
                let weights = self.plan.buffers[right];
                let form = Form::interleaved(weights, gpu.precision, group_width(kernel));
                self.keeps_on_chip(left)
                    && (self.scratchpad.has(right) || self.scratchpad.add(right, form).is_some())
            };
            if fits {
                self.by_groups.insert(index);
                self.scratchpad.swizzle_for_wgmma(left);
            }
            if fits && is_sum {
                self.scratchpad.swizzle_for_wgmma(right);
            }
        }
    }

    pub(super) fn print_chunks_by_warps(&self, code: &mut Code, arena: &Arena) {
        let (chunk, stride) = (self.chunk, self.plan.groups * self.chunk);
        let sums = || self.kernels().filter(|(_, kernel)| kernel.work == Work::Partial);
        emit!(
            code,
            "const u32 group = group_index(), warp_row = threadIdx.x / 32 * {ROWS_PER_WARP};"
        );
        sums().for_each(|(index, kernel)| self.declare_sum(code, index, kernel));
        self.start_feeds(code);
        self.await_and_stage(code, arena);
        emit!(code, "await_staging();");
        if !self.by_groups.is_empty() {
            emit!(code, "publish_stores();");
        }
        emit!(code, "#pragma unroll 1");
        emit!(code, "for (; first_row < BATCH; first_row += {stride}) {{");
        emit!(code, "begin_chunk<{chunk}, {}>(first_row);", self.local_bytes);
        emit!(code, "const bool has_rows = warp_has_rows<{chunk}>(first_row, warp_row);");
        self.declare_buffers(code, arena);
        let last = self.rounds.iter().copied().max().unwrap_or(0);
        for round in 0..=last {
            self.print_round(code, round, round == last);
        }
        emit!(code, "}}");
        for (index, kernel) in sums() {
            for stack in kernel.writes() {
                emit!(code, "{}", arena.declare(stack));
                emit!(code, "k{index}.store(b{stack});");
            }
        }
    }

    fn print_round(&self, code: &mut Code, round: usize, is_last: bool) {
        let kernels = self.kernels().filter(|(index, _)| self.rounds[*index] == round);
        let (sums, rows): (Vec<_>, Vec<_>) = kernels.partition(|x| x.1.work == Work::Partial);
        let (by_groups, by_warps): (Vec<_>, Vec<_>) =
            sums.into_iter().partition(|(index, _)| self.by_groups.contains(index));
        if !by_groups.is_empty() {
            emit!(code, "publish_stores();");
        }
        if round > 0 {
            emit!(code, "__syncthreads();");
        }
        by_groups.iter().for_each(|&(index, kernel)| self.add_to_sum(code, index, kernel));
        // Any sooner, and publishing would wait for these loads.
        for (index, _) in self.kernels().filter(|(_, kernel)| is_last && kernel.is_feed()) {
            emit!(code, "if (has_rows) k{index}.advance({});", self.plan.groups * self.chunk);
        }
        by_warps.iter().for_each(|&(index, kernel)| self.add_to_sum(code, index, kernel));
        if !by_groups.is_empty() {
            emit!(code, "await_products<0>();");
        }
        for (index, kernel) in rows {
            emit!(
                code,
                "{}{{",
                if self.by_groups.contains(&index) { "" } else { "if (has_rows) " }
            );
            self.print_kernel(code, index, kernel);
            emit!(code, "__syncwarp();");
            emit!(code, "}}");
        }
    }

    fn declare_sum(&self, code: &mut Code, index: usize, kernel: &Kernel) {
        let (rows, cols, threads) = (kernel.rows / self.plan.groups, kernel.cols, self.threads);
        match kernel.head {
            Some(Head::ColumnSum(source)) if self.plan.buffers[source].layout.is_tiled() => {
                emit!(code, "PartialProduct<{cols}, 0, {threads}> k{index};");
            }
            Some(Head::ColumnSum(_)) => {
                emit!(code, "PartialColumnSum<{cols}, {threads}> k{index};")
            }
            _ if self.by_groups.contains(&index) => {
                emit!(code, "GroupPartialProduct<{rows}, {cols}> k{index}{{group}};");
            }
            _ => emit!(code, "PartialProduct<{rows}, {cols}, {threads}> k{index};"),
        }
    }

    fn add_to_sum(&self, code: &mut Code, index: usize, kernel: &Kernel) {
        let sources = kernel.head.iter().flat_map(Head::sources);
        let sources: String = sources.map(|id| format!(", b{id}")).collect();
        emit!(code, "// {}", self.plan.describe(kernel));
        emit!(code, "k{index}.add<{}>(first_row{sources});", self.chunk);
    }

    /// The call of a product of rows and weights, up to its last argument.
    pub(super) fn product_by_warps(
        &self,
        index: usize,
        rows: BufferId,
        weights: BufferId,
    ) -> String {
        let kernel = &self.phase.kernels[index];
        let (team, width) = (self.team(kernel), group_width(kernel));
        match self.by_groups.contains(&index) {
            true => format!("group_product<{width}>({team}, group, b{rows}, b{weights}, "),
            false => format!("warp_product({team}, b{rows}, b{weights}, "),
        }
    }
}

fn group_width(kernel: &Kernel) -> usize {
    if kernel.cols <= 32 { 32 } else { 64 }
}
