//! Prints a phase of row work as one function: a block takes a chunk of rows through every
//! kernel, with what passes between them in shared memory.

mod partial;
mod scratchpad;

use std::collections::BTreeSet;

use super::Gpu;
use super::epilogue::call_with_epilogue;
use super::heads::{self, patch};
use super::memory::{Arena, Form, LARGEST_CHUNK};
use super::source::{Code, Grid, emit};
use crate::plan::{BufferId, Head, Kernel, Phase, Plan};
use partial::ROWS_PER_WARP;
use scratchpad::Scratchpad;

/// Leaves each thread 128 registers.
const MOST_THREADS: usize = 512;
/// With partial sums, each thread gets twice as many.
pub const PARTIAL_THREADS: usize = 256;
/// About the multiprocessors of a large device. Chunks stay small until there are more than this.
pub const BLOCKS_WANTED: usize = 128;
/// The narrow side of a tensor core's tile.
const SMALLEST_TILED_CHUNK: usize = 8;
/// The most that the other members' rows make a chunk grow to.
const LARGEST_MEMBER_CHUNK: usize = 32;
/// Where there are no products, the elements that keep a block busy.
const ELEMENTS_PER_BLOCK: usize = 2048;
/// The shared memory that `RowProduct` declares for itself.
const EXCHANGE_BYTES: usize = 16 * MOST_THREADS;

pub struct RowPhase<'a> {
    plan: &'a Plan,
    phase: &'a Phase,
    chunk: usize,
    threads: usize,
    /// The blocks that should fit one multiprocessor, at the least.
    resident: usize,
    /// Local buffers come first, and then those such as biases, which are copied in once.
    scratchpad: Scratchpad,
    local_bytes: usize,
    /// Beside partial sums, the round of each kernel.
    rounds: Vec<usize>,
    /// The kernels that use `wgmma`.
    by_groups: BTreeSet<usize>,
}

impl<'a> RowPhase<'a> {
    /// Takes the largest chunk that fits in shared memory. If none does, the buffers left over stay
    /// in device memory, where a block's barriers serve just as well.
    pub fn new(plan: &'a Plan, phase: &'a Phase, gpu: &Gpu) -> Self {
        let (buffers, written) = (phase.buffers(), phase.writes());
        let widest = phase.kernels.iter().map(|kernel| kernel.cols).max().unwrap_or(1);
        let (smallest, wanted) = if phase.has_partial_sums() {
            (ROWS_PER_WARP, LARGEST_CHUNK)
        } else if buffers.iter().any(|&id| plan.buffers[id].layout.is_tiled()) {
            let alone = plan.batch.div_ceil(BLOCKS_WANTED);
            let together = (plan.batch * gpu.members).div_ceil(BLOCKS_WANTED).min(plan.batch);
            (SMALLEST_TILED_CHUNK, alone.max(together.min(LARGEST_MEMBER_CHUNK)))
        } else {
            (1, ELEMENTS_PER_BLOCK.div_ceil(widest).min(plan.batch))
        };
        let largest = wanted.next_power_of_two().clamp(smallest, LARGEST_CHUNK);
        let chunks = std::iter::successors(Some(largest), |&x| (x > smallest).then_some(x / 2));
        let mut this = chunks
            .flat_map(|chunk| [(chunk, false), (chunk, phase.has_partial_sums())])
            .map(|(chunk, eager)| Self::with_chunk(plan, phase, gpu, chunk, eager))
            .find(|x| !x.scratchpad.overflows)
            .unwrap_or_else(|| Self::with_chunk(plan, phase, gpu, smallest, false));

        for &id in buffers.difference(&written) {
            let buffer = plan.buffers[id];
            if buffer.rows == 1 && plan.batch > 1 && buffer.layout == Default::default() {
                this.scratchpad.add(id, Form::on_chip(buffer, gpu.precision, 1));
            }
        }
        if phase.has_partial_sums() {
            this.use_groups(gpu);
        } else {
            // Two blocks on one multiprocessor fill each other's waits.
            let is_paired = plan.batch.div_ceil(this.chunk) * gpu.members > gpu.multiprocessors
                && 2 * (this.scratchpad.bytes + EXCHANGE_BYTES + 1024) <= gpu.shared_limit;
            this.resident = if is_paired { 2 } else { 1 };
            let most = MOST_THREADS / this.resident;
            this.threads = (widest * this.chunk).div_ceil(4).next_power_of_two().clamp(128, most);
        }
        this
    }

    fn with_chunk(plan: &'a Plan, phase: &'a Phase, gpu: &Gpu, chunk: usize, eager: bool) -> Self {
        let rounds = partial::rounds(phase, eager);
        let locals = phase.buffers().into_iter().filter(|&id| plan.buffers[id].local).map(|id| {
            let form = Form::on_chip(plan.buffers[id], gpu.precision, chunk);
            (id, form, partial::life(phase, &rounds, id))
        });
        let reserved = if phase.has_partial_sums() { 0 } else { EXCHANGE_BYTES };
        let scratchpad = Scratchpad::new(locals.collect(), gpu.shared_limit - reserved);
        let (threads, local_bytes, by_groups) = (PARTIAL_THREADS, scratchpad.bytes, [].into());
        Self {
            plan,
            phase,
            chunk,
            threads,
            resident: 1,
            scratchpad,
            local_bytes,
            rounds,
            by_groups,
        }
    }

    /// Whether the buffer needs no device memory.
    pub fn keeps_on_chip(&self, id: BufferId) -> bool {
        self.plan.buffers[id].local && self.scratchpad.has(id)
    }

    pub fn print(&self, code: &mut Code, arena: &Arena) -> Grid {
        emit!(code, "clear<{}>();", self.local_bytes);
        emit!(code, "u32 first_row = blockIdx.x * {};", self.chunk);
        let blocks = if self.phase.has_partial_sums() {
            self.print_chunks_by_warps(code, arena);
            self.plan.groups
        } else {
            self.start_feeds(code);
            self.await_and_stage(code, arena);
            self.print_chunk(code, arena);
            self.plan.batch.div_ceil(self.chunk)
        };
        let grid = Grid::new(self.phase, blocks, self.threads, self.scratchpad.bytes);
        Grid { resident: grid.resident.max(self.resident), ..grid }
    }

    fn kernels(&self) -> impl Iterator<Item = (usize, &'a Kernel)> + use<'a> {
        self.phase.kernels.iter().enumerate()
    }

    /// The threads that share rows of `kernel`: a warp, or the whole block.
    fn team(&self, kernel: &Kernel) -> String {
        let (Kernel { cols, .. }, Self { chunk, threads, .. }) = (kernel, self);
        match self.phase.has_partial_sums() {
            true => format!(
                "Team<BATCH, {cols}, {ROWS_PER_WARP}, 32>{{threadIdx.x % 32, first_row + warp_row}}"
            ),
            false => format!("Team<BATCH, {cols}, {chunk}, {threads}>{{threadIdx.x, first_row}}"),
        }
    }

    fn start_feeds(&self, code: &mut Code) {
        for (index, kernel) in self.kernels() {
            if let Some(Head::Feed(input)) = kernel.head {
                let (team, (height, width)) = (self.team(kernel), patch(self.plan, kernel));
                emit!(code, "auto k{index} = feed<{height}, {width}>({team}, step, {input});");
            }
        }
    }

    fn await_and_stage(&self, code: &mut Code, arena: &Arena) {
        emit!(code, "await_previous_kernel();");
        for &id in self.scratchpad.places.keys().filter(|&&id| !self.keeps_on_chip(id)) {
            emit!(code, "{}", self.declare_on_chip(id, "0"));
            emit!(code, "stage(b{id}, {});", arena.matrix(id));
        }
    }

    fn declare_on_chip(&self, id: BufferId, first_row: &str) -> String {
        let (form, offset) = self.scratchpad.places[&id];
        format!("const auto b{id} = {};", form.matrix(&format!("shared + {offset}"), first_row))
    }

    /// Returns the staged buffers, which have their names already.
    fn declare_buffers(&self, code: &mut Code, arena: &Arena) -> BTreeSet<BufferId> {
        let mut staged = BTreeSet::new();
        for id in self.phase.buffers() {
            match self.scratchpad.has(id) {
                true if self.keeps_on_chip(id) => {
                    emit!(code, "{}", self.declare_on_chip(id, "first_row"));
                }
                true => _ = staged.insert(id),
                false => emit!(code, "{}", arena.declare(id)),
            }
        }
        staged
    }

    fn print_chunk(&self, code: &mut Code, arena: &Arena) {
        // The buffers that have been written since the last barrier.
        let mut fresh = self.declare_buffers(code, arena);
        let mut staging = !fresh.is_empty();
        let mut products = self.kernels().filter_map(|(index, kernel)| match kernel.head {
            Some(Head::Matmul(_, weights)) => Some((index, kernel, weights.matrix)),
            _ => None,
        });
        let mut request_next_weights = |code: &mut Code| {
            if let Some((index, kernel, weights)) = products.next() {
                emit!(code, "RowProduct k{index}({}, b{weights});", self.team(kernel));
            }
        };
        request_next_weights(code);
        for (index, kernel) in self.kernels() {
            if !fresh.is_disjoint(&kernel.reads()) {
                if std::mem::take(&mut staging) {
                    emit!(code, "await_staging();");
                }
                emit!(code, "__syncthreads();");
                fresh.clear();
            }
            fresh.extend(kernel.writes());
            self.print_kernel(code, index, kernel);
            if kernel.is_product() {
                request_next_weights(code);
            }
        }
    }

    fn print_kernel(&self, code: &mut Code, index: usize, kernel: &Kernel) {
        emit!(code, "// {}", self.plan.describe(kernel));
        let call = match &kernel.head {
            Some(Head::Feed(_)) => format!("k{index}.finish("),
            Some(Head::Matmul(rows, weights)) if self.phase.has_partial_sums() => {
                self.product_by_warps(index, rows.matrix, weights.matrix)
            }
            Some(Head::Matmul(rows, _)) => format!("k{index}.finish(b{}, ", rows.matrix),
            _ => heads::call(self.plan, kernel, &self.team(kernel)),
        };
        call_with_epilogue(code, &call, kernel, self.plan);
    }
}
