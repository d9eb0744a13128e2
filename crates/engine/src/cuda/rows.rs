//! Prints a phase of row work as one function: a block takes a chunk of rows through every
//! kernel, with what passes between them in shared memory.

use std::collections::{BTreeMap, BTreeSet};

use rushlight_autograd::Precision;

use super::epilogue::call_with_epilogue;
use super::heads::{self, patch};
use super::memory::{Arena, Form, LARGEST_CHUNK};
use super::source::{Code, emit};
use crate::plan::{BufferId, Head, Kernel, Phase, Plan, Work};

/// Leaves each thread 128 registers.
const MOST_THREADS: usize = 512;
/// With partial sums, each thread gets twice as many.
pub const PARTIAL_THREADS: usize = 256;
/// About the multiprocessors of a large device. Chunks stay small until there are more than this.
pub const BLOCKS_WANTED: usize = 128;
/// The narrow side of a tensor core's tile.
const SMALLEST_TILED_CHUNK: usize = 8;
/// Beside partial sums, each warp takes this many rows of the chunk by itself.
const ROWS_PER_WARP: usize = 16;
/// Where there are no products, the elements that keep a block busy.
const ELEMENTS_PER_BLOCK: usize = 2048;

pub struct RowPhase<'a> {
    plan: &'a Plan,
    phase: &'a Phase,
    chunk: usize,
    pub threads: usize,
    /// The form and offset of each buffer in shared memory. Local buffers come first, and then
    /// rows such as biases, which are copied in once.
    on_chip: BTreeMap<BufferId, (Form, usize)>,
    local_bytes: usize,
    shared_bytes: usize,
}

impl<'a> RowPhase<'a> {
    pub fn new(
        plan: &'a Plan,
        phase: &'a Phase,
        precision: Precision,
        shared_limit: usize,
    ) -> Self {
        let buffers = phase.buffers();
        let locals: Vec<_> = buffers.iter().copied().filter(|&id| plan.buffers[id].local).collect();
        let form = |id: BufferId, rows| Form::on_chip(plan.buffers[id], precision, rows);
        let widest = phase.kernels.iter().map(|kernel| kernel.cols).max().unwrap_or(1);

        let (smallest, wanted) = if phase.has_partial_sums() {
            (ROWS_PER_WARP, LARGEST_CHUNK)
        } else if buffers.iter().any(|&id| plan.buffers[id].layout.is_tiled()) {
            (SMALLEST_TILED_CHUNK, plan.batch.div_ceil(BLOCKS_WANTED))
        } else {
            (1, ELEMENTS_PER_BLOCK.div_ceil(widest).min(plan.batch))
        };
        let mut chunk = wanted.next_power_of_two().clamp(smallest, LARGEST_CHUNK);
        while chunk > smallest
            && locals.iter().map(|&id| form(id, chunk).bytes()).sum::<usize>() > shared_limit
        {
            chunk /= 2;
        }
        let threads = match phase.has_partial_sums() {
            true => PARTIAL_THREADS,
            false => (widest * chunk).div_ceil(4).next_power_of_two().clamp(128, MOST_THREADS),
        };

        // What does not fit stays in device memory, where a block's barriers serve just as well.
        let mut this = Self {
            plan,
            phase,
            chunk,
            threads,
            on_chip: BTreeMap::new(),
            local_bytes: 0,
            shared_bytes: 0,
        };
        locals.iter().for_each(|&id| this.place(id, form(id, chunk), shared_limit));
        this.local_bytes = this.shared_bytes;
        let written = phase.writes();
        for &id in buffers.difference(&written) {
            if plan.buffers[id].rows == 1
                && plan.batch > 1
                && plan.buffers[id].layout == Default::default()
            {
                this.place(id, form(id, 1), shared_limit);
            }
        }
        this
    }

    fn place(&mut self, id: BufferId, form: Form, limit: usize) {
        if self.shared_bytes + form.bytes() <= limit {
            self.on_chip.insert(id, (form, self.shared_bytes));
            self.shared_bytes += form.bytes();
        }
    }

    /// Whether the buffer needs no device memory.
    pub fn keeps_on_chip(&self, id: BufferId) -> bool {
        self.plan.buffers[id].local && self.on_chip.contains_key(&id)
    }

    /// Returns the number of blocks, and the shared memory of each.
    pub fn print(&self, code: &mut Code, arena: &Arena) -> (usize, usize) {
        emit!(code, "extern __shared__ __align__(128) char shared[];");
        emit!(code, "clear<{}>(shared);", self.local_bytes);
        emit!(code, "u32 first_row = blockIdx.x * {};", self.chunk);
        if self.phase.has_partial_sums() {
            self.print_chunks_by_warps(code, arena);
            return (self.plan.groups, self.shared_bytes);
        }
        self.start_feeds(code);
        self.await_and_stage(code, arena);
        self.print_chunk(code, arena);
        (self.plan.batch.div_ceil(self.chunk), self.shared_bytes)
    }

    /// The loop that `partial.cuh` describes.
    fn print_chunks_by_warps(&self, code: &mut Code, arena: &Arena) {
        let (chunk, stride) = (self.chunk, self.plan.groups * self.chunk);
        let (partial, rows): (Vec<_>, Vec<_>) =
            self.kernels().partition(|x| x.1.work == Work::Partial);
        for (index, kernel) in &partial {
            emit!(code, "{} k{index};", self.partial_type(kernel));
        }
        emit!(code, "const u32 warp_row = threadIdx.x / 32 * {ROWS_PER_WARP};");
        self.start_feeds(code);
        self.await_and_stage(code, arena);
        emit!(code, "await_staging();");
        emit!(code, "#pragma unroll 1");
        emit!(code, "for (; first_row < BATCH; first_row += {stride}) {{");
        emit!(code, "__syncthreads();  // The last chunk's buffers are still being read.");
        emit!(
            code,
            "if (BATCH % {chunk} != 0 && first_row + {chunk} > BATCH) clear<{}>(shared);",
            self.local_bytes
        );
        self.declare_buffers(code, arena);
        emit!(code, "if (warp_row < {chunk} && first_row + warp_row < BATCH) {{");
        for &(index, kernel) in &rows {
            self.print_kernel(code, index, kernel);
            emit!(code, "__syncwarp();");
        }
        for (index, _) in rows.iter().filter(|x| matches!(x.1.head, Some(Head::Feed(_)))) {
            emit!(code, "k{index}.advance({stride});");
        }
        emit!(code, "}}");
        emit!(code, "__syncthreads();");
        for &(index, kernel) in &partial {
            self.print_kernel(code, index, kernel);
        }
        emit!(code, "}}");
        for (index, kernel) in partial {
            for stack in kernel.writes() {
                emit!(code, "{}", arena.declare(stack));
                emit!(code, "k{index}.store(b{stack});");
            }
        }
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

    fn partial_type(&self, kernel: &Kernel) -> String {
        let (rows, cols, threads) = (kernel.rows / self.plan.groups, kernel.cols, self.threads);
        match kernel.head {
            Some(Head::ColumnSum(source)) if self.plan.buffers[source].layout.is_tiled() => {
                format!("PartialProduct<{cols}, 0, {threads}>")
            }
            Some(Head::ColumnSum(_)) => format!("PartialColumnSum<{cols}, {threads}>"),
            _ => format!("PartialProduct<{rows}, {cols}, {threads}>"),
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
        for (&id, (form, offset)) in self.on_chip.iter().filter(|(id, _)| !self.keeps_on_chip(**id))
        {
            emit!(code, "{}", form.declare(&format!("b{id}"), &format!("shared + {offset}"), "0"));
            emit!(code, "stage(b{id}, arena + {});", arena.offsets[id]);
        }
    }

    /// Returns the staged buffers, which have their names already.
    fn declare_buffers(&self, code: &mut Code, arena: &Arena) -> BTreeSet<BufferId> {
        let mut staged = BTreeSet::new();
        for id in self.phase.buffers() {
            match self.on_chip.get(&id) {
                Some((form, offset)) if self.keeps_on_chip(id) => {
                    emit!(
                        code,
                        "{}",
                        form.declare(&format!("b{id}"), &format!("shared + {offset}"), "first_row")
                    );
                }
                Some(_) => _ = staged.insert(id),
                None => emit!(code, "{}", arena.declare(id)),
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
            if matches!(kernel.head, Some(Head::Matmul(..))) {
                request_next_weights(code);
            }
        }
    }

    fn print_kernel(&self, code: &mut Code, index: usize, kernel: &Kernel) {
        emit!(code, "// {}", self.plan.describe(kernel));
        let team = self.team(kernel);
        let call = match &kernel.head {
            Some(head) if kernel.work == Work::Partial => {
                let sources: Vec<_> = head.sources().iter().map(|id| format!("b{id}")).collect();
                return emit!(
                    code,
                    "k{index}.add<{}>(first_row, {});",
                    self.chunk,
                    sources.join(", ")
                );
            }
            Some(Head::Feed(_)) => format!("k{index}.finish("),
            Some(Head::Matmul(rows, weights)) if self.phase.has_partial_sums() => {
                format!("warp_product({team}, b{}, b{}, ", rows.matrix, weights.matrix)
            }
            Some(Head::Matmul(rows, _)) => format!("k{index}.finish(b{}, ", rows.matrix),
            _ => heads::call(self.plan, kernel, &team),
        };
        call_with_epilogue(code, &call, kernel, self.plan);
    }
}
