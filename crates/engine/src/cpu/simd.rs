//! Compiles plain loops once for each instruction set, and picks one at run time.

use pulp::{Arch, Simd, WithSimd};

use super::memory::LINE;

/// Runs `work` with `arch`'s instructions. It, and all that it calls, must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorized(arch: Arch, work: impl FnMut()) {
    // pulp takes closures too, but calls them through a shim that is not inlined.
    struct Inlined<F>(F);

    impl<F: FnMut()> WithSimd for Inlined<F> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(mut self, _: S) {
            (self.0)();
        }
    }
    arch.dispatch(Inlined(work));
}

/// `to[i] = function(to[i], from[i])` over the whole lines of both, a vector at a time.
#[inline(always)]
pub fn zip_lines<T: Copy>(to: &mut [f32], from: &[T], function: impl Fn(f32, T) -> f32) {
    for (to, &from) in to.as_chunks_mut::<LINE>().0.iter_mut().zip(from.as_chunks::<LINE>().0) {
        let mut line = *to;
        for lane in 0..LINE {
            line[lane] = function(line[lane], from[lane]);
        }
        *to = line;
        end_line();
    }
}

/// Keeps the compiler from vectorising a loop across its lines, which takes gathers.
#[inline(always)]
pub fn end_line() {
    // SAFETY: it is empty.
    unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
}
