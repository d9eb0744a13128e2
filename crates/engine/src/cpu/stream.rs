//! For programs on matrices that no cache holds, whose speed is that of memory.
//!
//! Their strips are short, so that every operand keeps moving. Their stores pass the caches by,
//! since an ordinary store first reads the line that it overwrites.

use pulp::Arch;

use super::memory::LINE;
use super::prefetch::prefetch_near;

/// A few matrices of this size overflow the last cache.
pub const STREAMS_FROM_ELEMENTS: usize = 1 << 22;
/// The floats of a strip. With fewer, starting each pass costs too much.
pub const SHORT_STRIP: usize = 384;
const FLOATS_AHEAD: usize = 1024;

/// Asks for the counterpart of a strip some way on. Any address will do.
#[inline(always)]
pub fn fetch_ahead(strip: *const f32, floats: usize) {
    for at in (0..floats).step_by(LINE) {
        prefetch_near(strip.wrapping_add(FLOATS_AHEAD + at));
    }
}

/// # Safety
/// Both hold `floats`, in whole aligned lines. The thread calls [`finish_streaming`] before anything
/// else touches `to`.
#[inline(always)]
pub unsafe fn stream(arch: Arch, from: *const f32, to: *mut f32, floats: usize) {
    #[cfg(target_arch = "x86_64")]
    use std::arch::x86_64::{_mm256_load_ps, _mm256_stream_ps, _mm512_load_ps, _mm512_stream_ps};

    // SAFETY: passed on to the caller, and `arch` proves its instructions.
    unsafe {
        match arch {
            #[cfg(target_arch = "x86_64")]
            Arch::V4(_) => {
                for at in (0..floats).step_by(16) {
                    _mm512_stream_ps(to.add(at), _mm512_load_ps(from.add(at)));
                }
            }
            #[cfg(target_arch = "x86_64")]
            Arch::V3(_) => {
                for at in (0..floats).step_by(8) {
                    _mm256_stream_ps(to.add(at), _mm256_load_ps(from.add(at)));
                }
            }
            _ => from.copy_to(to, floats),
        }
    }
}

/// A barrier's atomics do not order streamed stores.
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
