//! The most arithmetic that a device does. Each step is 2^30 floating-point operations.

use std::hint::black_box;

use anyhow::Result;
use pulp::{Arch, Simd, WithSimd};
use rushlight::candle::DType;
use rushlight::{Backend, Data, Precision};

use crate::Run;

const FLOPS_PER_STEP: usize = 1 << 30;
const SIDE: usize = 8192;
const CHAINS: usize = 12;

/// On the CPU, f32 multiply-adds in registers on every core. On a GPU, large matrix products.
pub fn prepare(backend: &Backend) -> Result<Run> {
    if backend.device().is_cpu() {
        return Ok(Box::new(|steps| {
            let share = steps * FLOPS_PER_STEP / rayon::current_num_threads();
            rayon::broadcast(|_| Arch::new().dispatch(MultiplyAdds(share)));
            Ok(())
        }));
    }
    rushlight::candle::cuda::set_gemm_reduced_precision_f32(backend.precision() == Precision::Tf32);
    let dtype = if backend.precision() == Precision::Bf16 { DType::BF16 } else { DType::F32 };
    let matrix = Data::randn(0_f32, 1.0, (SIDE, SIDE), backend.device())?.to_dtype(dtype)?;
    Ok(Box::new(move |steps| {
        // Samples are powers of two, and one that is too short to count has no product at all.
        for _ in 0..steps * FLOPS_PER_STEP / (2 * SIDE.pow(3)) {
            matrix.matmul(&matrix.t()?)?;
        }
        Ok(matrix.device().synchronize()?)
    }))
}

/// This many floating-point operations.
struct MultiplyAdds(usize);

impl WithSimd for MultiplyAdds {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let factor = simd.splat_f32s(black_box(0.5));
        let mut sums = [(); CHAINS].map(|()| black_box(factor));
        for _ in 0..self.0 / (2 * CHAINS * S::F32_LANES) {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(*sum, factor, factor);
            }
        }
        for sum in sums {
            black_box(sum);
        }
    }
}
