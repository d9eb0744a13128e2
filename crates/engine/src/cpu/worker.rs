//! One thread's way through a step.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use pulp::Arch;
use rushlight_autograd::ranks::AllReduce;

use super::backlog::Backlog;
use super::heads::{Data, Request};
use super::math::with_primitive;
use super::memory::{Arena, Block, CHUNK_ROWS, Matrix, PANEL, Placement, STAGGER, pieces};
use super::moves::entry;
use super::prefetch::Upcoming;
use super::program::Program;
use super::scatter::Buckets;
use super::shares::{PreparedPhase, Share, is_product};
use super::simd::vectorized;
use super::stream::{SHORT_STRIP, finish_streaming};
use super::strip::{STRIP, Source};
use crate::Result;
use crate::graph::Window;
use crate::plan::{BufferId, Kernel, Phase, Plan, Uniform, Work};

/// The data and the outputs of a run.
#[derive(Default)]
pub struct Job<'a> {
    pub inputs: Vec<Data<'a>>,
    pub order: &'a [u32],
    pub outputs: Vec<*mut f32>,
    pub seed: u64,
    pub first_step: u64,
    pub all_reduce: Option<&'a AllReduce>,
}

// SAFETY: each element of an output is written by the one thread whose share it is in.
unsafe impl Sync for Job<'_> {}

/// A thread's own memory.
pub struct Scratch {
    locals: Arena,
    pub head: Arena,
    temporaries: Arena,
    /// Each uniform, repeated to fill a row of a panel.
    uniforms: Arena,
    /// One for each register of the program that is running.
    pub sources: Vec<Source>,
    pub buckets: Buckets,
}

impl Scratch {
    pub fn new(plan: &Plan, placement: &Placement, programs: &[&Program]) -> Result<Self> {
        let most =
            |count: fn(&Program) -> usize| programs.iter().copied().map(count).max().unwrap_or(0);
        Ok(Self {
            locals: Arena::zeroed(placement.local)?,
            head: Arena::zeroed(PANEL * PANEL)?,
            temporaries: Arena::zeroed(most(|program| program.temporaries) * (STRIP + STAGGER))?,
            uniforms: Arena::zeroed(plan.uniforms.len() * PANEL)?,
            buckets: Buckets::new(plan),
            sources: vec![Source::NONE; most(|program| program.passes.len())],
        })
    }

    #[inline(always)]
    pub fn temporary(&self, index: usize) -> *mut f32 {
        self.temporaries.at(index * (STRIP + STAGGER))
    }

    #[inline(always)]
    pub fn uniform(&self, index: usize) -> *mut f32 {
        self.uniforms.at(index * PANEL)
    }
}

pub struct Worker<'a> {
    pub arch: Arch,
    pub plan: &'a Plan,
    pub scratch: &'a mut Scratch,
    pub job: &'a Job<'a>,
    pub step_in_run: usize,
    /// The rows of the data that this step takes.
    pub batch_rows: &'a [u32],
    pub upcoming: Upcoming,
    /// Of the whole batch.
    live_rows: usize,
    placement: &'a Placement,
    shared: &'a Arena,
    thread: usize,
    /// The first row that local buffers hold.
    chunk_start: usize,
}

impl<'a> Worker<'a> {
    pub fn new(
        plan: &'a Plan,
        placement: &'a Placement,
        shared: &'a Arena,
        scratch: &'a mut Scratch,
        job: &'a Job,
        thread: usize,
    ) -> Self {
        let arch = Arch::new();
        Self {
            arch,
            plan,
            scratch,
            job,
            step_in_run: 0,
            batch_rows: &[],
            upcoming: Upcoming::default(),
            live_rows: 0,
            placement,
            shared,
            thread,
            chunk_start: 0,
        }
    }

    /// The number of steps taken before this one.
    pub fn step(&self) -> u64 {
        self.job.first_step + self.step_in_run as u64
    }

    #[inline(always)]
    pub fn matrix(&self, buffer: BufferId) -> Matrix {
        self.placement.matrix(buffer, self.shared, &self.scratch.locals, self.chunk_start)
    }

    pub fn begin_step(&mut self, step_in_run: usize) {
        let live = self.plan.window.live_rows(step_in_run, self.job.order.len());
        (self.step_in_run, self.live_rows) = (step_in_run, live.len());
        self.batch_rows = &self.job.order[self.plan.window.own_rows(live, self.plan.batch)];
        vectorized(
            self.arch,
            #[inline(always)]
            || {
                for (index, uniform) in self.plan.uniforms.iter().enumerate() {
                    let row = self.scratch.uniform(index).cast::<[f32; PANEL]>();
                    // SAFETY: the scratch has a row for each uniform.
                    unsafe { row.write([self.evaluate(uniform); PANEL]) };
                }
            },
        );
    }

    #[inline(always)]
    fn evaluate(&self, uniform: &Uniform) -> f32 {
        match uniform {
            Uniform::Literal(bits) => f32::from_bits(*bits),
            Uniform::Step => self.step() as f32,
            Uniform::LiveRows => self.live_rows as f32,
            // SAFETY: the buffer has one element, which no kernel writes.
            Uniform::Load(buffer) => unsafe { *self.matrix(*buffer).data },
            // SAFETY: the index is an earlier uniform and is checked, and no kernel writes the table.
            Uniform::Lookup(table, index) => unsafe {
                let table = self.matrix(*table);
                entry(*self.scratch.uniform(*index), table.cols)
                    .map_or(f32::NAN, |col| *table.at(0, col))
            },
            Uniform::Apply(primitive, operands) => {
                // SAFETY: the scratch has a row for each uniform.
                let earlier = |&index: &usize| unsafe { *self.scratch.uniform(index) };
                let operand = |index| operands.get(index).map_or(0.0, earlier);
                #[inline(always)]
                fn call(function: impl Fn([f32; 4]) -> f32, operands: [f32; 4]) -> f32 {
                    function(operands)
                }
                macro_rules! once {
                    ($function:expr) => {
                        call(
                            #[inline(always)]
                            $function,
                            [operand(0), operand(1), operand(2), 0.0],
                        )
                    };
                }
                with_primitive!(*primitive, once)
            }
        }
    }

    /// Does this thread's share of a phase, and in a long one what is left of the others'. The caller puts a
    /// barrier between phases.
    pub fn run_phase(
        &mut self,
        (phase, prepared): (&Phase, &PreparedPhase),
        level: usize,
        backlogs: &[Backlog],
    ) {
        self.scratch.buckets.made_for = None;
        let (shares, programs) = (&prepared.shares[level], &prepared.programs[..]);
        let own = &shares[self.thread];
        if prepared.is_long(level) {
            backlogs[self.thread].fill(own.items());
            for (share, backlog) in
                shares.iter().zip(backlogs).cycle().skip(self.thread).take(shares.len())
            {
                while let Some(at) = backlog.take(share.items()) {
                    self.run_item((phase, programs), share, at);
                }
            }
        } else {
            (0..own.items()).for_each(|at| self.run_item((phase, programs), own, at));
        }
        if programs.iter().any(|program| program.streams) {
            finish_streaming();
        }
    }

    fn run_item(&mut self, (phase, programs): (&Phase, &[Program]), share: &Share, at: usize) {
        match share {
            Share::Blocks(blocks) => {
                let (index, block) = &blocks[at];
                let kernel = &phase.kernels[*index];
                if is_product(kernel) {
                    if let Some((index, next)) = blocks.get(at + 1) {
                        self.expect_operands((&phase.kernels[*index], next), Some((kernel, block)));
                    }
                    self.expect_stores(kernel, block);
                }
                self.run_block(kernel, &programs[*index], block);
            }
            Share::Rows(groups) => {
                let ((group, rows), whole) =
                    (&groups[at], groups[0].1.start..groups[groups.len() - 1].1.end);
                for chunk in pieces(rows.clone(), CHUNK_ROWS) {
                    let next = self.rows_after(&chunk, whole.clone());
                    let sums = (*group, chunk.start > rows.start);
                    self.run_chunk(phase, programs, sums, chunk, next);
                }
            }
            Share::Exchange => {
                let floats = self.placement.exchanged;
                // SAFETY: they start the arena, and the other threads have no share in this phase.
                let both = unsafe { from_raw_parts_mut(self.shared.at(0), 2 * floats) };
                let (parts, sums) = both.split_at_mut(floats);
                self.job.all_reduce.expect("only a refresh has none")(parts, sums);
            }
        }
    }

    /// The rows of the data that this thread takes next, in this step or the one after it.
    fn rows_after(&self, chunk: &Range<usize>, share: Range<usize>) -> &'a [u32] {
        let (step, first) = match chunk.end < share.end {
            true => (self.step_in_run, chunk.end),
            false => (self.step_in_run + 1, share.start),
        };
        let Window { first_row, whole_batch } = self.plan.window;
        let rows = self.job.order.get(step * whole_batch + first_row + first..).unwrap_or_default();
        &rows[..rows.len().min(CHUNK_ROWS).min(share.end - first)]
    }

    fn run_chunk(
        &mut self,
        phase: &Phase,
        programs: &[Program],
        (group, continues): (usize, bool),
        chunk: Range<usize>,
        next_rows: &[u32],
    ) {
        self.chunk_start = chunk.start;
        let panel = |col: usize, cols: usize| Block {
            rows: chunk.clone(),
            cols: col..cols.min(col + PANEL),
        };
        let mut later_products =
            phase.kernels.iter().filter(|kernel| is_row_product(kernel)).skip(1);
        // A core has room for only so many misses, so the requests are spread over the chunk.
        let mut next_rows = next_rows.chunks(next_rows.len().div_ceil(programs.len()).max(1));
        for (kernel, program) in phase.kernels.iter().zip(programs) {
            self.expect_rows(phase, next_rows.next().unwrap_or_default());
            if kernel.work == Work::Rows {
                for block in Block::cover(chunk.clone(), kernel.cols) {
                    if is_row_product(kernel) && block.rows.start == chunk.start {
                        let next = match block.cols.end < kernel.cols {
                            true => Some((kernel, block.cols.end)),
                            false => later_products.next().map(|next| (next, 0)),
                        };
                        if let Some((next, col)) = next {
                            self.expect_operands((next, &panel(col, next.cols)), None);
                        }
                    }
                    if is_row_product(kernel) {
                        self.expect_stores(kernel, &block);
                    }
                    self.run_block(kernel, program, &block);
                }
                continue;
            }
            let sums = self.matrix(program.head_buffer.expect("a partial sum is only stored"));
            let rows = kernel.rows / self.plan.groups;
            for block in Block::cover(0..rows, kernel.cols) {
                let out = sums.at(group * rows + block.rows.start, block.cols.start);
                let partial = Some((chunk.clone(), continues));
                // SAFETY: the group, and so its stretch of the sums, is in this thread's share.
                unsafe { self.head(kernel, Request { block: &block, out, partial }) };
            }
        }
    }

    fn run_block(&mut self, kernel: &Kernel, program: &Program, block: &Block) {
        let head = match program.head_buffer {
            Some(buffer) => self.matrix(buffer).at(block.rows.start, block.cols.start),
            None => self.scratch.head.at(0),
        };
        // SAFETY: the block is in this thread's share, and both places have room for one.
        unsafe { self.head(kernel, Request { block, out: head, partial: None }) };
        let floats = if program.streams { SHORT_STRIP } else { STRIP };
        vectorized(
            self.arch,
            #[inline(always)]
            || {
                for strip in block.strips(floats) {
                    let head =
                        head.wrapping_add((strip.rows.start - block.rows.start) * block.pitch());
                    // SAFETY: the strip is part of the block, whose head has just run.
                    unsafe { self.run_strip(kernel, program, &strip, head) };
                }
            },
        );
    }
}

fn is_row_product(kernel: &Kernel) -> bool {
    kernel.work == Work::Rows && is_product(kernel)
}
