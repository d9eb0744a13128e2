//! The heads: each fills one block, at `out`, with the block's pitch.

use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use rushlight_autograd::graph::Reduction;

use super::matmul::Product;
use super::memory::{Block, LINE, Matrix, PANEL, pieces};
use super::simd::vectorized;
use super::worker::Worker;
use crate::plan::{Head, Kernel, Operand, Stride, Strided};

/// All the rows of an input.
#[derive(Clone, Copy)]
pub enum Data<'a> {
    F32(&'a [f32]),
    U8(&'a [u8]),
    U32(&'a [u32]),
}

impl Worker<'_> {
    /// # Safety
    /// `block` is this thread's share of `kernel`, whose phase is running. `out` has room for it.
    pub unsafe fn head(&self, kernel: &Kernel, block: &Block, out: *mut f32) {
        // SAFETY: the caller vouches for `out`, and no head reads what it writes.
        let floats = || unsafe { from_raw_parts_mut(out, block.floats()) };
        // SAFETY: by the plan, the sources are complete and no thread is writing what is read.
        vectorized(
            self.arch,
            #[inline(always)]
            || unsafe {
                match kernel.head {
                    None => {}
                    Some(Head::Feed(input)) => match self.job.inputs[input] {
                        Data::F32(data) => self.feed(data, |x| x, kernel.cols, block, floats()),
                        Data::U8(data) => self.feed(data, f32::from, kernel.cols, block, floats()),
                        Data::U32(data) => {
                            self.feed(data, |x| x as f32, kernel.cols, block, floats())
                        }
                    },
                    Some(Head::Matmul(left, right)) => {
                        self.product(left, right, 0..self.plan.depth(kernel), block, (out, false));
                    }
                    Some(Head::RowReduce(how, source)) => {
                        row_reduce(how, self.matrix(source), block, floats())
                    }
                    Some(Head::ColumnSum(source)) => {
                        let (source, height) =
                            (self.matrix(source), self.plan.buffers[source].rows);
                        let floats = floats();
                        floats.fill(0.0);
                        column_sum(source, block.rows.start..height, kernel.rows, block, floats);
                    }
                    Some(Head::Strided(ref view)) => {
                        strided(view, self.matrix(view.source), kernel.cols, block, floats());
                    }
                }
            },
        );
    }

    /// Adds the share of `rows` to the block at `out`, or with `accumulate` off, starts it.
    ///
    /// # Safety
    /// As for [`Self::head`]; `rows` is the chunk that this thread is taking through the phase.
    pub unsafe fn partial_sum(
        &self,
        kernel: &Kernel,
        rows: Range<usize>,
        block: &Block,
        (out, accumulate): (*mut f32, bool),
    ) {
        // SAFETY: this thread has made or may read the chunk's rows, and the caller vouches for `out`.
        vectorized(
            self.arch,
            #[inline(always)]
            || unsafe {
                match kernel.head {
                    Some(Head::Matmul(left, right)) => {
                        self.product(left, right, rows.clone(), block, (out, accumulate))
                    }
                    Some(Head::ColumnSum(source)) => {
                        let floats = from_raw_parts_mut(out, block.floats());
                        if !accumulate {
                            floats.fill(0.0);
                        }
                        column_sum(self.matrix(source), rows.clone(), 1, block, floats);
                    }
                    _ => unreachable!("only sums over the batch are partial"),
                }
            },
        );
    }

    #[inline(never)]
    unsafe fn product(
        &self,
        left: Operand,
        right: Operand,
        terms: Range<usize>,
        block: &Block,
        out: (*mut f32, bool),
    ) {
        let (left, right) =
            ((self.matrix(left.matrix), left.transposed), self.matrix(right.matrix));
        // SAFETY: passed on to the caller. Only row work has blocks that start within a panel, and
        // it has no transposed left operand.
        self.arch.dispatch(unsafe { Product::new(left, right, terms, block.clone(), out) });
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
        for (row, out) in block.rows.clone().zip(out.chunks_exact_mut(block.pitch())) {
            // A short batch repeats its last row, so that the rows without data stay harmless.
            let source = self.batch_rows[row.min(self.batch_rows.len() - 1)] as usize;
            for (to, &from) in out.iter_mut().zip(&data[source * cols..][block.cols.clone()]) {
                *to = widen(from);
            }
        }
    }
}

#[inline(always)]
fn identity(how: Reduction) -> f32 {
    if how == Reduction::Sum { 0.0 } else { f32::NEG_INFINITY }
}

#[inline(always)]
fn combine(how: Reduction, total: f32, term: f32) -> f32 {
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
    let whole_lines = source.cols - source.cols % LINE;
    for (row, out) in block.rows.clone().zip(out.chunks_exact_mut(LINE)) {
        // SAFETY: callers ask for columns of one line of the source.
        let part =
            |cols: Range<usize>| unsafe { from_raw_parts(source.at(row, cols.start), cols.len()) };
        let mut total = identity(how);
        if whole_lines > 0 {
            let mut lanes = [total; LINE];
            for start in (0..whole_lines).step_by(LINE) {
                for (lane, &term) in lanes.iter_mut().zip(part(start..start + LINE)) {
                    *lane = combine(how, *lane, term);
                }
            }
            for lane in lanes {
                total = combine(how, total, lane);
            }
        }
        if whole_lines < source.cols {
            for &term in part(whole_lines..source.cols) {
                total = combine(how, total, term);
            }
        }
        out[0] = total;
    }
}

/// Adds to `out` the stretches of `source` that start at every `period`th of `rows`.
#[inline(always)]
unsafe fn column_sum(
    source: Matrix,
    rows: Range<usize>,
    period: usize,
    block: &Block,
    out: &mut [f32],
) {
    // SAFETY: callers ask for floats of the block's panel, within `rows`.
    let stretch = |row, floats| unsafe { from_raw_parts(source.at(row, block.cols.start), floats) };
    if period == 1 && block.pitch() == PANEL {
        // A bias's gradient: one row of sums, which can stay in registers.
        let mut sums = [0.0; PANEL];
        for row in stretch(rows.start, rows.len() * PANEL).as_chunks::<PANEL>().0 {
            add_to(&mut sums, row);
        }
        return add_to(out, &sums);
    }
    for rows in pieces(rows, period) {
        add_to(out, stretch(rows.start, rows.len().min(block.rows.len()) * block.pitch()));
    }
}

#[inline(always)]
fn add_to(sums: &mut [f32], terms: &[f32]) {
    for (sums, terms) in sums.as_chunks_mut::<LINE>().0.iter_mut().zip(terms.as_chunks::<LINE>().0)
    {
        let mut line = *sums;
        for lane in 0..LINE {
            line[lane] += terms[lane];
        }
        *sums = line;
    }
}

unsafe fn strided(view: &Strided, source: Matrix, cols: usize, block: &Block, out: &mut [f32]) {
    let offset = |axes: &[Stride], position: usize| {
        let peel = |(offset, rest), axis: &Stride| {
            (offset + rest % axis.size * axis.step, rest / axis.size)
        };
        axes.iter().rev().fold((0, position), peel).0
    };
    let terms: usize = view.reduced.iter().map(|axis| axis.size).product();
    for (row, out) in block.rows.clone().zip(out.chunks_exact_mut(block.pitch())) {
        for (col, out) in block.cols.clone().zip(out) {
            let first = offset(&view.kept, row * cols + col);
            let positions = (0..terms).map(|term| first + offset(&view.reduced, term));
            // SAFETY: the strides are those of the source's own shape.
            let values =
                positions.map(|at| unsafe { *source.at(at / source.cols, at % source.cols) });
            *out = match view.reduction {
                Reduction::Sum => values.map(f64::from).sum::<f64>() as f32,
                Reduction::Max => values.fold(f32::NEG_INFINITY, f32::max),
            };
        }
    }
}
