//! Compiles plain loops once for each instruction set, and picks one at run time.

use pulp::{Arch, Simd, WithSimd};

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
