//! Stores a strip into a matrix that holds its transpose.

use pulp::Arch;

use super::memory::{Block, LINE, Matrix, pieces};

/// # Safety
/// `from` holds `strip`, and this thread alone is using the strip's place in `to`.
#[inline(always)]
pub unsafe fn store_transposed(arch: Arch, from: *const f32, strip: &Block, to: Matrix) {
    let pitch = strip.pitch();
    for cols in pieces(strip.cols.clone(), LINE) {
        for rows in pieces(strip.rows.clone(), LINE) {
            let offset = (rows.start - strip.rows.start) * pitch + cols.start - strip.cols.start;
            let from = from.wrapping_add(offset);
            #[cfg(target_arch = "x86_64")]
            if matches!(arch, Arch::V4(_)) && rows.len() == LINE && rows.start % LINE == 0 {
                let (corner, to_pitch) = (to.at(cols.start, rows.start), to.pitch(rows.start));
                // SAFETY: `V4` proves AVX-512, and aligned rows stay within one panel of `to`.
                unsafe { square(from, pitch, corner, to_pitch, cols.len()) };
                continue;
            }
            for (r, row) in rows.enumerate() {
                let (corner, to_pitch) = (to.at(cols.start, row), to.pitch(row));
                for c in 0..cols.len() {
                    // SAFETY: both elements lie in the strip.
                    unsafe { *corner.add(c * to_pitch) = *from.add(r * pitch + c) };
                }
            }
        }
    }
    let _ = arch;
}

/// Writes the first `count` columns of a 16 by 16 square as rows.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn square(from: *const f32, from_pitch: usize, to: *mut f32, to_pitch: usize, count: usize) {
    use std::arch::x86_64::*;

    let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
    let mut rows = [_mm512_setzero_ps(); LINE];
    for (r, row) in rows.iter_mut().enumerate() {
        // SAFETY: the caller's square holds 16 rows of 16 floats.
        *row = unsafe { _mm512_load_ps(from.add(r * from_pitch)) };
    }
    // A perfect shuffle rotates the 8 bits of an element's position by one; four swap row and column.
    for _ in 0..4 {
        let before = rows;
        for r in 0..LINE / 2 {
            rows[2 * r] = _mm512_permutex2var_ps(before[r], low, before[r + LINE / 2]);
            rows[2 * r + 1] = _mm512_permutex2var_ps(before[r], high, before[r + LINE / 2]);
        }
    }
    for (r, row) in rows.into_iter().enumerate() {
        if r < count {
            // SAFETY: the caller has `count` rows of 16 floats to write.
            unsafe { _mm512_store_ps(to.add(r * to_pitch), row) };
        }
    }
}
