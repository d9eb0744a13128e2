//! One block of a matrix product, from operands as they lie, in tiles that fill the registers.

#![allow(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};

use super::memory::{Block, LINE, Matrix, PANEL, pieces};
use super::prefetch::{Upcoming, prefetch, prefetch_to_write};

/// So many rows of the right operand stay in the L1 cache while a block's tiles go by.
pub const TERMS_AT_ONCE: usize = 128;

/// `out[i, j] = Σ left[i, k] right[k, j]` over `terms`, for the `i` and `j` of `block`.
pub struct Product<'a> {
    pub left: Matrix,
    pub left_transposed: bool,
    pub right: Matrix,
    pub terms: Range<usize>,
    pub block: &'a Block,
    pub out: *mut f32,
    /// Whether to add to what `out` holds.
    pub accumulate: bool,
    pub upcoming: &'a mut Upcoming,
    /// 64 lines of the thread's own, to ask for when nothing is upcoming.
    pub idle: *const f32,
}

/// `a b + sum`, for vectors of numbers or of [pairs](super::pairs).
pub trait MulAdd<S: Simd>: Fn(S::f32s, S::f32s, S::f32s) -> S::f32s + Copy {}

impl<S: Simd, F: Fn(S::f32s, S::f32s, S::f32s) -> S::f32s + Copy> MulAdd<S> for F {}

/// Where a tile's operands are, and how they move from term to term.
#[derive(Clone, Copy)]
struct Walk {
    left: *const f32,
    row_step: usize,
    term_step: usize,
    right: *const f32,
    pitch: usize,
}

impl Product<'_> {
    /// # Safety
    /// The operands hold all those elements and nothing is writing them. `out` has room for the
    /// block, and nothing else is using it. With a transposed left operand, the block's rows lie
    /// in one of its panels.
    pub unsafe fn compute(&mut self, arch: Arch) {
        struct Vouched<'a, 'b>(&'a mut Product<'b>);

        impl WithSimd for Vouched<'_, '_> {
            type Output = ();

            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) {
                // SAFETY: only `compute` makes one of these.
                unsafe {
                    self.0.compute_with(
                        simd,
                        #[inline(always)]
                        |a, b, sum| simd.mul_add_e_f32s(a, b, sum),
                    )
                };
            }
        }
        arch.dispatch(Vouched(self));
    }

    /// # Safety
    /// As for [`compute`](Self::compute).
    #[inline(always)]
    pub unsafe fn compute_with<S: Simd>(&mut self, simd: S, madd: impl MulAdd<S>) {
        let end = self.terms.end;
        for terms in pieces(self.terms.clone(), TERMS_AT_ONCE) {
            self.expect_terms(terms.end..end.min(terms.end + TERMS_AT_ONCE));
            self.terms = terms;
            self.columns((simd, madd));
            self.accumulate = true;
        }
    }

    /// Has the operands' parts for these terms fetched, where they are contiguous.
    #[inline(always)]
    fn expect_terms(&mut self, terms: Range<usize>) {
        let Block { rows, cols } = self.block;
        let left = self.left_transposed.then_some((self.left, rows.start));
        for (matrix, col) in [(self.right, cols.start)].into_iter().chain(left) {
            if !terms.is_empty() {
                self.upcoming
                    .reads
                    .add(matrix.at(terms.start, col), terms.len() * matrix.pitch(col));
            }
        }
    }

    #[inline(always)]
    fn columns<S: Simd>(&mut self, simd: (S, impl MulAdd<S>)) {
        let pitch = self.block.pitch();
        match (S::F32_LANES, pitch / LINE) {
            (16, 1) => self.column::<S, 1>(simd, 0, LINE),
            (16, 2) => self.column::<S, 2>(simd, 0, 2 * LINE),
            (16, 3) => self.column::<S, 3>(simd, 0, 3 * LINE),
            (16, _) => self.column::<S, 4>(simd, 0, PANEL),
            // AVX2 has only 16 registers.
            (8, _) => {
                for col in (0..pitch).step_by(LINE) {
                    self.column::<S, 2>(simd, col, pitch);
                }
            }
            (lanes, _) => {
                for col in (0..pitch).step_by(4 * lanes) {
                    self.column::<S, 4>(simd, col, pitch);
                }
            }
        }
    }

    /// The whole block's columns from `col`, `VECTORS` wide.
    #[inline(always)]
    fn column<S: Simd, const VECTORS: usize>(
        &mut self,
        simd: (S, impl MulAdd<S>),
        col: usize,
        pitch: usize,
    ) {
        let mut row = 0;
        while row < self.block.rows.len() {
            // A tile needs about 8 sums in flight to hide the latency of a multiply-add.
            row += match self.block.rows.len() - row {
                8.. if VECTORS == 1 => self.tile::<S, 8, VECTORS>(simd, row, col, pitch),
                4 | 5 | 8 => self.tile::<S, 4, VECTORS>(simd, row, col, pitch),
                6.. => self.tile::<S, 6, VECTORS>(simd, row, col, pitch),
                2 | 3 => self.tile::<S, 2, VECTORS>(simd, row, col, pitch),
                _ => self.tile::<S, 1, VECTORS>(simd, row, col, pitch),
            };
        }
    }

    /// Computes the tile at this place in the block, and returns its height.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        (simd, madd): (S, impl MulAdd<S>),
        row: usize,
        col: usize,
        pitch: usize,
    ) -> usize {
        let i = self.block.rows.start + row;
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        let mut right = self.right.at(self.terms.start, self.block.cols.start).wrapping_add(col);
        for terms in pieces(self.terms.clone(), PANEL) {
            let (k, count) = (terms.start, terms.len());
            let (left, row_step, term_step) = match self.left_transposed {
                true => (self.left.at(k, i), 1, self.left.pitch(i)),
                false => (self.left.at(i, k), self.left.pitch(k), 1),
            };
            if !self.left_transposed && self.left.cols > PANEL {
                // Each panel's rows are far from the last's, so the processor does not foresee them.
                let next = match terms.end < self.terms.end {
                    true => left.wrapping_add(PANEL * self.left.rows),
                    false => self.left.at(i, self.terms.start).wrapping_add(ROWS * PANEL),
                };
                (0..ROWS * PANEL).step_by(LINE).for_each(|at| prefetch(next.wrapping_add(at)));
            }
            let walk = Walk { left, row_step, term_step, right, pitch };
            let Upcoming { reads, writes } = self.upcoming;
            let ahead =
                (reads.take(count).unwrap_or(right), writes.take(count).unwrap_or(self.idle));
            // SAFETY: `compute`'s caller vouches for both operands. The arms differ only in that
            // constant steps become part of the instructions.
            unsafe {
                match row_step {
                    1 => add_terms(
                        (simd, madd),
                        &mut sums,
                        Walk { row_step: 1, ..walk },
                        count,
                        ahead,
                    ),
                    PANEL => add_terms(
                        (simd, madd),
                        &mut sums,
                        Walk { row_step: PANEL, term_step: 1, ..walk },
                        count,
                        ahead,
                    ),
                    _ => add_terms((simd, madd), &mut sums, walk, count, ahead),
                }
            }
            right = right.wrapping_add(count * pitch);
        }
        let out = |r: usize| self.out.wrapping_add((row + r) * pitch + col).cast::<[_; VECTORS]>();
        if self.accumulate {
            for r in 0..ROWS {
                // SAFETY: `compute`'s caller vouches for `out`.
                let before = unsafe { out(r).read() };
                for v in 0..VECTORS {
                    sums[r][v] = simd.add_f32s(before[v], sums[r][v]);
                }
            }
        }
        for r in 0..ROWS {
            // SAFETY: as above.
            unsafe { out(r).write(sums[r]) };
        }
        ROWS
    }
}

#[inline(always)]
unsafe fn add_terms<S: Simd, const ROWS: usize, const VECTORS: usize>(
    (simd, madd): (S, impl MulAdd<S>),
    sums: &mut [[S::f32s; VECTORS]; ROWS],
    walk: Walk,
    count: usize,
    (to_read, to_write): (*const f32, *const f32),
) {
    for term in 0..count {
        prefetch(to_read.wrapping_add(term * LINE));
        prefetch_to_write(to_write.wrapping_add(term * LINE));
        // SAFETY: passed on to the caller.
        unsafe {
            let vectors = walk.right.add(term * walk.pitch).cast::<[S::f32s; VECTORS]>().read();
            for r in 0..ROWS {
                let factor =
                    simd.splat_f32s(*walk.left.add(term * walk.term_step + r * walk.row_step));
                for v in 0..VECTORS {
                    sums[r][v] = madd(factor, vectors[v], sums[r][v]);
                }
            }
        }
    }
}
