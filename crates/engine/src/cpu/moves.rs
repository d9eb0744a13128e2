//! The heads that move elements about. They find runs of neighbours, and move those whole.
//!
//! # Safety
//!
//! For each: the sources are complete, and have the shapes that the head was planned for.

use std::ops::Range;
use std::slice::from_raw_parts;

use super::heads::{combine, identity};
use super::memory::{Block, LINE, Matrix, PANEL, pieces};
use super::simd::zip_lines;
use super::worker::Worker;
use crate::plan::{Concat, Stride, Strided, View};

/// A longer sum is made of sums this long, since an f32 total drifts.
const LONGEST_SUM: usize = 1024;

/// Neighbouring elements of a matrix, up to the end of their row or panel.
#[derive(Clone, Copy)]
struct Run {
    start: *const f32,
    len: usize,
    /// The distance to the same columns of the next row.
    pitch: usize,
}

impl Run {
    #[inline(always)]
    fn at(matrix: Matrix, position: usize) -> Self {
        let (row, col) = (position / matrix.cols, position % matrix.cols);
        Self {
            start: matrix.at(row, col),
            len: (matrix.cols - col).min(PANEL - col % PANEL),
            pitch: matrix.pitch(col),
        }
    }

    /// The first `len` elements, `down` rows further on.
    #[inline(always)]
    unsafe fn elements<'a>(self, down: usize, len: usize) -> &'a [f32] {
        // SAFETY: passed on to the caller.
        unsafe { from_raw_parts(self.start.add(down * self.pitch), len) }
    }
}

/// The entry that `index` names, out of `count`.
#[inline(always)]
pub fn entry(index: f32, count: usize) -> Option<usize> {
    Some(index as usize).filter(|&entry| entry < count && entry as f32 == index)
}

/// `to[i] = function(to[i], from[position + i])`.
#[inline(always)]
pub unsafe fn zip_from(
    mut to: &mut [f32],
    from: Matrix,
    mut position: usize,
    function: impl Fn(f32, f32) -> f32,
) {
    while !to.is_empty() {
        let run = Run::at(from, position);
        let (now, later) = to.split_at_mut(run.len.min(to.len()));
        // SAFETY: the run is no shorter.
        let from = unsafe { run.elements(0, now.len()) };
        zip_lines(now, from, &function);
        let done = from.len() - from.len() % LINE;
        for (to, &from) in now[done..].iter_mut().zip(&from[done..]) {
            *to = function(*to, from);
        }
        (to, position) = (later, position + now.len());
    }
}

#[inline(always)]
pub unsafe fn lookup(
    (table, width): (Matrix, usize),
    indices: Matrix,
    cols: usize,
    block: &Block,
    out: &mut [f32],
) {
    let entries = table.rows * table.cols / width;
    for (row, out) in block.rows.clone().zip(out.chunks_exact_mut(block.pitch())) {
        let mut done = 0;
        while done < block.cols.len() {
            let position = row * cols + block.cols.start + done;
            let within = position % width;
            let out = &mut out[done..block.cols.len().min(done + width - within)];
            // SAFETY: there is an index for each entry of the result, and `entry` checks it.
            unsafe {
                match entry(*Run::at(indices, position / width).start, entries) {
                    Some(entry) => zip_from(out, table, entry * width + within, |_, x| x),
                    None => out.fill(f32::NAN),
                }
            }
            done += out.len();
        }
    }
}

/// The block's rows in groups that read alike, each with its part of `out`.
#[inline(always)]
fn row_groups<'a>(
    block: &Block,
    keeps_rows: bool,
    out: &'a mut [f32],
) -> impl Iterator<Item = (Range<usize>, &'a mut [f32])> + use<'a> {
    let rows = if keeps_rows { block.rows.len() } else { 1 };
    pieces(block.rows.clone(), rows).zip(out.chunks_exact_mut(rows * block.pitch()))
}

impl Worker<'_> {
    #[inline(always)]
    pub unsafe fn concat(&self, concat: &Concat, cols: usize, block: &Block, out: &mut [f32]) {
        out.fill(0.0);
        for (rows, out) in row_groups(block, concat.keeps_rows, out) {
            let mut done = 0;
            while done < block.cols.len() {
                let position = rows.start * cols + block.cols.start + done;
                let (turn, within) = (position / concat.period, position % concat.period);
                let next =
                    concat.parts.get(concat.parts.partition_point(|part| part.span.end <= within));
                let Some(part) = next.filter(|part| part.span.start <= within) else {
                    done += next.map_or(concat.period, |part| part.span.start) - within;
                    continue;
                };
                let run = Run::at(
                    self.matrix(part.source),
                    turn * part.span.len() + within - part.span.start,
                );
                let len = run.len.min(part.span.end - within).min(block.cols.len() - done);
                for (down, out) in out.chunks_exact_mut(block.pitch()).enumerate() {
                    // SAFETY: the rows of a group read the same columns of their own rows.
                    out[done..][..len].copy_from_slice(unsafe { run.elements(down, len) });
                }
                done += len;
            }
        }
    }

    #[inline(always)]
    pub unsafe fn strided(&self, strided: &Strided, cols: usize, block: &Block, out: &mut [f32]) {
        let (how, terms) = (strided.reduction, strided.terms());
        // SAFETY: passed on to the caller.
        unsafe { self.reduce_terms(strided, 0..terms.min(LONGEST_SUM), cols, block, out) };
        for terms in pieces(LONGEST_SUM..terms, LONGEST_SUM) {
            let part = &mut [0.0; PANEL * PANEL][..out.len()];
            // SAFETY: passed on to the caller.
            unsafe { self.reduce_terms(strided, terms, cols, block, part) };
            out.iter_mut().zip(part).for_each(|(total, part)| *total = combine(how, *total, *part));
        }
    }

    #[inline(always)]
    unsafe fn reduce_terms(
        &self,
        strided: &Strided,
        terms: Range<usize>,
        cols: usize,
        block: &Block,
        out: &mut [f32],
    ) {
        let (how, is_copy) = (strided.reduction, strided.terms() == 1);
        out.fill(identity(how));
        for (rows, out) in row_groups(block, strided.keeps_rows, out) {
            for term in terms.clone() {
                let mut done = 0;
                while done < block.cols.len() {
                    let position = rows.start * cols + block.cols.start + done;
                    let (a, a_step) = self.run_of(&strided.views[0], position, term);
                    let second = strided.views.get(1).map(|view| self.run_of(view, position, term));
                    let (b, b_step) =
                        second.unwrap_or((Run { start: &1.0, len: usize::MAX, pitch: 0 }, 0));
                    let len = a.len.min(b.len).min(block.cols.len() - done);
                    for (down, out) in out.chunks_exact_mut(block.pitch()).enumerate() {
                        let out = &mut out[done..][..len];
                        // SAFETY: the rows of a group read the same columns of their own rows, and a
                        // run with step 0 repeats its first element.
                        let [a, b] = [(a, a_step), (b, b_step)].map(|(run, step)| unsafe {
                            run.elements(down, if step == 0 { 1 } else { len })
                        });
                        match (a, b) {
                            (_, [1.0]) if is_copy && a.len() == len => out.copy_from_slice(a),
                            (&[x], &[y]) => {
                                out.iter_mut().for_each(|to| *to = combine(how, *to, x * y))
                            }
                            (&[x], many) | (many, &[x]) => {
                                out.iter_mut()
                                    .zip(many)
                                    .for_each(|(to, y)| *to = combine(how, *to, x * y));
                            }
                            _ => out
                                .iter_mut()
                                .zip(a)
                                .zip(b)
                                .for_each(|((to, x), y)| *to = combine(how, *to, x * y)),
                        }
                    }
                    done += len;
                }
            }
        }
    }

    /// The source's elements for a term of the result from `position` on, and their step: 0 or 1.
    #[inline(always)]
    fn run_of(&self, view: &View, position: usize, term: usize) -> (Run, usize) {
        let at = view.start + offset(&view.kept, position) + offset(&view.reduced, term);
        let run = Run::at(self.matrix(view.source), at);
        match view.kept.last() {
            Some(&Stride { size, step: 0 }) => (Run { len: size - position % size, ..run }, 0),
            Some(&Stride { size, step: 1 }) => {
                (Run { len: run.len.min(size - position % size), ..run }, 1)
            }
            _ => (Run { len: 1, ..run }, 0),
        }
    }
}

/// The offset that a row-major index stands for along `axes`.
#[inline(always)]
fn offset(axes: &[Stride], index: usize) -> usize {
    let peel =
        |(offset, rest), axis: &Stride| (offset + rest % axis.size * axis.step, rest / axis.size);
    axes.iter().rev().fold((0, index), peel).0
}
