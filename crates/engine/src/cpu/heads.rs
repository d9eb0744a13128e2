//! The heads: each fills one block, at `out`, with the block's pitch.

use std::hint::black_box;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use rushlight_autograd::graph::Reduction;

use super::matmul::Product;
use super::memory::{Block, LINE, Matrix, PANEL, paired, pieces};
use super::moves::lookup;
use super::pairs;
use super::prefetch::prefetch_elements;
use super::simd::{vectorized, zip_lines};
use super::stream::{STREAMS_FROM_ELEMENTS, fetch_ahead};
use super::worker::Worker;
use crate::plan::{BufferId, Head, Kernel, Packing, SEGMENT};

/// All the rows of an input.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    F32(&'a [f32]),
    U8(&'a [u8]),
    U32(&'a [u32]),
}

/// A block for a head to fill.
pub struct Request<'a> {
    pub block: &'a Block,
    pub out: *mut f32,
    /// For a partial sum, the chunk of rows to sum over, and whether earlier chunks are in `out`.
    pub partial: Option<(Range<usize>, bool)>,
}

impl Worker<'_> {
    /// # Safety
    /// The block is in this thread's share of `kernel`, whose phase is running, and `out` has room
    /// for it.
    pub unsafe fn head(&mut self, kernel: &Kernel, Request { block, out, partial }: Request) {
        let accumulate = partial.as_ref().is_some_and(|partial| partial.1);
        let chunk = partial.map(|partial| partial.0);
        match &kernel.head {
            None => {}
            Some(Head::Matmul(left, right)) => {
                let mut product = Product {
                    left: self.matrix(left.matrix),
                    left_transposed: left.transposed,
                    right: self.matrix(right.matrix),
                    terms: self
                        .stored_terms(right.matrix, chunk.unwrap_or(0..self.plan.depth(kernel))),
                    block,
                    out,
                    accumulate,
                    upcoming: &mut self.upcoming,
                    idle: self.scratch.head.at(0),
                };
                // SAFETY: by the plan, the operands are complete. Only row work has blocks that
                // start within a panel, and it has no transposed left operand.
                unsafe {
                    match self.plan.buffers[right.matrix].layout.packing {
                        #[cfg(target_arch = "x86_64")]
                        Packing::ColumnPairs | Packing::RowPairs => pairs::multiply(&mut product),
                        _ => product.compute(self.arch),
                    }
                }
            }
            // SAFETY: by the plan, the sources are complete, and no head reads what it writes.
            Some(head) => vectorized(
                self.arch,
                #[inline(always)]
                || unsafe {
                    let out = from_raw_parts_mut(out, block.floats());
                    match *head {
                        Head::Feed(input) => match self.job.inputs[input] {
                            Data::F32(data) => self.feed(data, |x| x, kernel.cols, block, out),
                            Data::U8(data) => self.feed(data, f32::from, kernel.cols, block, out),
                            Data::U32(data) => {
                                self.feed(data, |x| x as f32, kernel.cols, block, out)
                            }
                        },
                        Head::RowReduce(how, source) => {
                            row_reduce(how, self.matrix(source), block, out)
                        }
                        Head::ColumnSum(source) => {
                            if !accumulate {
                                out.fill(0.0);
                            }
                            let all =
                                (block.rows.start..self.plan.buffers[source].rows, kernel.rows);
                            let (rows, period) = chunk.clone().map_or(all, |chunk| (chunk, 1));
                            let (matrix, rows) =
                                (self.matrix(source), self.stored_terms(source, rows));
                            match self.plan.buffers[source].layout.packing {
                                Packing::RowPairs => {
                                    column_sum(matrix, (rows, period), pairs::total, block, out)
                                }
                                _ => column_sum(matrix, (rows, period), |x| x, block, out),
                            }
                        }
                        Head::Strided(ref view) => self.strided(view, kernel.cols, block, out),
                        Head::Concat(ref concat) => self.concat(concat, kernel.cols, block, out),
                        Head::Lookup { table, indices, width } => {
                            lookup(
                                (self.matrix(table), width),
                                self.matrix(indices),
                                kernel.cols,
                                block,
                                out,
                            );
                        }
                        Head::Scatter { entries, indices } => {
                            self.scatter(kernel, (entries, indices), block, out)
                        }
                        Head::Matmul(..) | Head::Exchange { .. } => unreachable!("run elsewhere"),
                    }
                },
            ),
        }
    }

    /// Where these terms of a sum are in `operand`.
    #[inline(always)]
    fn stored_terms(&self, operand: BufferId, terms: Range<usize>) -> Range<usize> {
        match self.plan.buffers[operand].layout.packing {
            Packing::None => terms,
            _ => paired(terms),
        }
    }

    #[inline(always)]
    fn feed<T: Copy>(
        &self,
        data: &[T],
        widen: impl Fn(T) -> f32,
        cols: usize,
        block: &Block,
        out: &mut [f32],
    ) {
        // A short batch repeats its last row, so that the rows without data stay harmless.
        let start =
            |row: usize| self.batch_rows[row.min(self.batch_rows.len() - 1)] as usize * cols;
        for (row, out) in block.rows.clone().zip(out.chunks_exact_mut(block.pitch())) {
            prefetch_elements(data, start(row) + block.cols.end, PANEL.min(cols - block.cols.end));
            let from = &data[start(row)..];
            // Whole lines are quicker, and what follows a row does no harm in the padding.
            if let Some(from) = from.get(block.cols.start..block.cols.start + out.len()) {
                zip_lines(out, from, |_, x| widen(x));
                continue;
            }
            for (to, &from) in out.iter_mut().zip(&from[block.cols.clone()]) {
                *to = widen(from);
            }
        }
    }
}

#[inline(always)]
pub fn identity(how: Reduction) -> f32 {
    if how == Reduction::Sum { 0.0 } else { f32::NEG_INFINITY }
}

#[inline(always)]
pub fn combine(how: Reduction, total: f32, term: f32) -> f32 {
    match how {
        Reduction::Sum => total + term,
        Reduction::Max if term > total => term,
        Reduction::Max => total,
    }
}

#[inline(always)]
unsafe fn row_reduce(how: Reduction, source: Matrix, block: &Block, out: &mut [f32]) {
    // SAFETY: passed on to the caller. Each arm gets its own loops, with `how` a constant.
    unsafe {
        match how {
            Reduction::Sum => reduce_rows(Reduction::Sum, source, block, out),
            Reduction::Max => reduce_rows(Reduction::Max, source, block, out),
        }
    }
}

#[inline(always)]
unsafe fn reduce_rows(how: Reduction, source: Matrix, block: &Block, out: &mut [f32]) {
    let is_uncached = source.rows * source.cols >= STREAMS_FROM_ELEMENTS;
    for segment in block.cols.clone() {
        let (first, end) = (segment * SEGMENT, source.cols.min((segment + 1) * SEGMENT));
        let whole_lines = end - end % LINE;
        for (row, out) in block.rows.clone().zip(out.chunks_exact_mut(block.pitch())) {
            // SAFETY: callers ask for columns of one panel of the source.
            let part = |col: usize, count| unsafe { from_raw_parts(source.at(row, col), count) };
            let mut total = identity(how);
            if first < whole_lines {
                let mut lanes = [total; LINE];
                let whole_panels = end - end % PANEL;
                if first < whole_panels {
                    // Four vectors of totals hide the latency of combining.
                    let mut wide = [total; PANEL];
                    for col in (first..whole_panels).step_by(PANEL) {
                        if is_uncached {
                            fetch_ahead(source.at(row, col), PANEL);
                        }
                        zip_lines(&mut wide, part(col, PANEL), |lane, term| {
                            combine(how, lane, term)
                        });
                    }
                    for line in black_box(&wide).chunks_exact(LINE) {
                        zip_lines(&mut lanes, line, |lane, term| combine(how, lane, term));
                    }
                }
                for col in (whole_panels..whole_lines).step_by(LINE) {
                    zip_lines(&mut lanes, part(col, LINE), |lane, term| combine(how, lane, term));
                }
                // Otherwise the halving below makes the compiler split the vectors above.
                black_box(&mut lanes);
                for half in [8, 4, 2, 1] {
                    for lane in 0..half {
                        lanes[lane] = combine(how, lanes[lane], lanes[lane + half]);
                    }
                }
                total = lanes[0];
            }
            if whole_lines < end {
                for &term in part(whole_lines, end - whole_lines) {
                    total = combine(how, total, term);
                }
            }
            out[segment - block.cols.start] = total;
        }
    }
}

/// Adds to `out` the stretches of `source` that start at every `period`th of `rows`.
#[inline(always)]
unsafe fn column_sum(
    source: Matrix,
    (rows, period): (Range<usize>, usize),
    value: impl Fn(f32) -> f32,
    block: &Block,
    out: &mut [f32],
) {
    // SAFETY: callers ask for floats of the block's panel, within `rows`.
    let stretch = |row, floats| unsafe { from_raw_parts(source.at(row, block.cols.start), floats) };
    if period == 1 && block.pitch() == PANEL {
        // A bias's gradient: one row of sums, which can stay in registers.
        let mut sums = [0.0; PANEL];
        for row in stretch(rows.start, rows.len() * PANEL).as_chunks::<PANEL>().0 {
            zip_lines(&mut sums, row, |sum, term| sum + value(term));
        }
        return zip_lines(out, &sums, |total, sum| total + sum);
    }
    for rows in pieces(rows, period) {
        let terms = stretch(rows.start, rows.len().min(block.rows.len()) * block.pitch());
        zip_lines(out, terms, |sum, term| sum + value(term));
    }
}
