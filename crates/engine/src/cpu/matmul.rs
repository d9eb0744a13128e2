//! One block of a matrix product, from operands as they lie, in tiles that fill the registers.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::memory::{Block, LINE, Matrix, PANEL, pieces};

/// `out[i, j] = Σ left[i, k] right[k, j]` over `terms`, for the `i` and `j` of `block`.
pub struct Product {
    left: Matrix,
    left_transposed: bool,
    right: Matrix,
    terms: Range<usize>,
    block: Block,
    out: *mut f32,
    /// Whether to add to what `out` holds.
    accumulate: bool,
}

impl Product {
    /// # Safety
    /// The operands hold all those elements and nothing is writing them. `out` has room for the
    /// block, and nothing else is using it. With a transposed left operand, the block's rows lie
    /// in one of its panels.
    pub unsafe fn new(
        (left, left_transposed): (Matrix, bool),
        right: Matrix,
        terms: Range<usize>,
        block: Block,
        (out, accumulate): (*mut f32, bool),
    ) -> Self {
        Self { left, left_transposed, right, terms, block, out, accumulate }
    }

    /// The whole block's columns from `col`, `VECTORS` wide.
    #[inline(always)]
    fn column<S: Simd, const VECTORS: usize>(&self, simd: S, col: usize) {
        let mut row = 0;
        while row < self.block.rows.len() {
            // A tile needs about 8 sums in flight to hide the latency of a multiply-add.
            row += match self.block.rows.len() - row {
                8.. if VECTORS == 1 => self.tile::<S, 8, VECTORS>(simd, row, col),
                4 | 5 | 8 => self.tile::<S, 4, VECTORS>(simd, row, col),
                6.. => self.tile::<S, 6, VECTORS>(simd, row, col),
                2 | 3 => self.tile::<S, 2, VECTORS>(simd, row, col),
                _ => self.tile::<S, 1, VECTORS>(simd, row, col),
            };
        }
    }

    /// Computes the tile at this place in the block, and returns its height.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "plain counted loops unroll into registers")]
    fn tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        simd: S,
        row: usize,
        col: usize,
    ) -> usize {
        let (pitch, i) = (self.block.pitch(), self.block.rows.start + row);
        let out =
            |r: usize| self.out.wrapping_add((row + r) * pitch + col).cast::<[S::f32s; VECTORS]>();
        let mut sums = [[simd.splat_f32s(0.0); VECTORS]; ROWS];
        let mut right = self.right.at(self.terms.start, self.block.cols.start).wrapping_add(col);
        for terms in pieces(self.terms.clone(), PANEL) {
            let k = terms.start;
            let (mut left, row_step, term_step) = match self.left_transposed {
                true => (self.left.at(k, i), 1, self.left.pitch(i)),
                false => (self.left.at(i, k), self.left.pitch(k), 1),
            };
            for _ in terms {
                // SAFETY: `new`'s caller vouches for both operands.
                unsafe {
                    let vectors = right.cast::<[S::f32s; VECTORS]>().read();
                    for r in 0..ROWS {
                        let factor = simd.splat_f32s(*left.add(r * row_step));
                        for v in 0..VECTORS {
                            sums[r][v] = simd.mul_add_e_f32s(factor, vectors[v], sums[r][v]);
                        }
                    }
                }
                (left, right) = (left.wrapping_add(term_step), right.wrapping_add(pitch));
            }
        }
        for r in 0..ROWS {
            // SAFETY: `new`'s caller vouches for `out`.
            let out = unsafe { &mut *out(r) };
            for v in 0..VECTORS {
                out[v] =
                    if self.accumulate { simd.add_f32s(out[v], sums[r][v]) } else { sums[r][v] };
            }
        }
        ROWS
    }
}

impl WithSimd for Product {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let pitch = self.block.pitch();
        match (S::F32_LANES, pitch / LINE) {
            (16, 1) => self.column::<S, 1>(simd, 0),
            (16, 2) => self.column::<S, 2>(simd, 0),
            (16, 3) => self.column::<S, 3>(simd, 0),
            (16, _) => self.column::<S, 4>(simd, 0),
            // AVX2 has only 16 registers.
            (8, _) => {
                for col in (0..pitch).step_by(LINE) {
                    self.column::<S, 2>(simd, col);
                }
            }
            (lanes, _) => {
                for col in (0..pitch).step_by(4 * lanes) {
                    self.column::<S, 4>(simd, col);
                }
            }
        }
    }
}
