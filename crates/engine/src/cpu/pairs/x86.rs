//! Making and multiplying pairs with AVX-512.

use std::arch::x86_64::*;
use std::mem::transmute;
use std::sync::LazyLock;

use pulp::x86::V4;
use pulp::{Arch, f32x16};

use crate::cpu::matmul::Product;
use crate::cpu::memory::{Block, LINE, Matrix, PANEL, paired};
use crate::cpu::probes;
use crate::cpu::strip::STRIP;
use crate::cpu::transpose::store_transposed;

pub fn is_amd() -> bool {
    // Asking is slow in a virtual machine.
    static IS_AMD: LazyLock<bool> = LazyLock::new(|| {
        let CpuidResult { ebx, edx, ecx, .. } = __cpuid(0);
        [ebx, edx, ecx].map(u32::to_le_bytes).as_flattened() == b"AuthenticAMD"
    });
    *IS_AMD
}

/// # Safety
/// As for [`Product::compute`], on a processor that [has the instructions](super::has_instructions).
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16,fma")]
pub unsafe fn multiply(product: &mut Product) {
    // SAFETY: passed on to the caller.
    unsafe {
        product.compute_with(
            V4::new_unchecked(),
            #[inline(always)]
            |a, b, sum| dot(a, b, sum),
        );
    }
}

/// [`probes::multiply_adds`] on pairs, which count as one number.
///
/// # Safety
/// The processor has the instructions.
#[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16,fma")]
pub unsafe fn multiply_adds(flops: usize) -> f32 {
    // SAFETY: passed on to the caller.
    unsafe {
        probes::multiply_adds(
            V4::new_unchecked(),
            #[inline(always)]
            |a, b, sum| dot(a, b, sum),
            flops,
        )
    }
}

#[inline(always)]
unsafe fn dot(a: f32x16, b: f32x16, sum: f32x16) -> f32x16 {
    // SAFETY: the caller vouches for the processor, and all these types are 64 plain bytes.
    unsafe {
        let [a, b] = [transmute::<f32x16, __m512bh>(a), transmute::<f32x16, __m512bh>(b)];
        transmute::<__m512, f32x16>(_mm512_dpbf16_ps(transmute::<f32x16, __m512>(sum), a, b))
    }
}

/// Stores neighbouring columns of `strip` as pairs, in `to` or as its transpose.
///
/// # Safety
/// The processor has the instructions, `from` holds `strip`, and its place in `to` is this thread's.
#[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512bf16,bmi2")]
pub unsafe fn store_column_pairs(from: *const f32, strip: &Block, to: Matrix, transposed: bool) {
    #[repr(align(64))]
    struct Aligned([f32; STRIP]);

    let paired = Block { rows: strip.rows.clone(), cols: paired(strip.cols.clone()) };
    let (width, pitch) = (strip.cols.len(), strip.pitch());
    let mut staged = std::mem::MaybeUninit::<Aligned>::uninit();
    // SAFETY: masked loads touch only the strip's columns, and zero what follows an odd last one.
    // A strip's pairs take no more room than it does.
    unsafe {
        let (start, to_pitch) = match transposed {
            true => ((&raw mut (*staged.as_mut_ptr()).0).cast::<f32>(), paired.pitch()),
            false => (to.at(paired.rows.start, paired.cols.start), to.pitch(paired.cols.start)),
        };
        let valid = if width == PANEL { u64::MAX } else { (1 << width) - 1 };
        for row in 0..strip.rows.len() {
            for col in (0..width).step_by(2 * LINE) {
                let line = |col: usize| {
                    _mm512_maskz_loadu_ps(
                        (valid >> col) as u16,
                        from.wrapping_add(row * pitch + col),
                    )
                };
                let pairs = _mm512_cvtne2ps_pbh(line(col + LINE), line(col));
                start.add(row * to_pitch + col / 2).cast::<__m512bh>().write(pairs);
            }
        }
        if transposed {
            store_transposed(Arch::V4(V4::new_unchecked()), start, &paired, to);
        }
    }
}

/// Stores neighbouring rows of `strip`, which starts at an even one, as pairs.
///
/// # Safety
/// As for [`store_column_pairs`].
#[target_feature(enable = "avx512f,avx512bw,avx512bf16")]
pub unsafe fn store_row_pairs(from: *const f32, strip: &Block, to: Matrix) {
    const INTERLEAVE: [u16; 2 * LINE] = {
        let (mut order, mut at) = ([0; 2 * LINE], 0);
        while at < order.len() {
            order[at] = (at / 2 + at % 2 * LINE) as u16;
            at += 1;
        }
        order
    };
    let (rows, pitch) = (strip.rows.len(), strip.pitch());
    let start = to.at(strip.rows.start / 2, strip.cols.start);
    for row in (0..rows).step_by(2) {
        let has_partner = if row + 1 < rows { u16::MAX } else { 0 };
        for col in (0..pitch).step_by(LINE) {
            // SAFETY: the masked load touches nothing below an odd last row.
            unsafe {
                let first = from.add(row * pitch + col);
                let second = _mm512_maskz_loadu_ps(has_partner, first.wrapping_add(pitch));
                let both = transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(
                    second,
                    _mm512_load_ps(first),
                ));
                let order = transmute::<[u16; 2 * LINE], __m512i>(INTERLEAVE);
                start
                    .add(row / 2 * pitch + col)
                    .cast::<__m512i>()
                    .write(_mm512_permutexvar_epi16(order, both));
            }
        }
    }
}
