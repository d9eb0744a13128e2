//! The CPU's [`Probe`]s. `kernels/probes.cuh` has their twins.

use std::hint::black_box;

use candle_core::{Device, Tensor};
use pulp::{Arch, Simd, WithSimd};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rushlight_autograd::random::Key;

use super::matmul::MulAdd;
use super::memory::LINE;
use super::simd::{vectorized, zip_lines};
use crate::probe::{ARITHMETIC_FLOPS, BRANCHES, Probe, Trial, unavailable};
use crate::{Backend, Error, Result};

/// Enough sums in flight to keep every multiply-add unit busy.
const CHAINS: usize = 12;

pub fn prepare<'a>(
    probe: Probe,
    backend: &Backend,
    values: &'a [f32],
) -> Result<Box<dyn Trial + 'a>> {
    let (threads, in_pairs) = (backend.threads(), super::Cpu(backend.precision()).has_pairs());
    match probe {
        Probe::Copy => shared(threads, values.len(), move |start, out| {
            out.copy_from_slice(&values[start..][..out.len()]);
        }),
        Probe::Arithmetic => shared(threads, threads, move |_, out| {
            out[0] = match in_pairs {
                // SAFETY: the processor has the instructions. Each does two multiply-adds a lane.
                #[cfg(target_arch = "x86_64")]
                true => unsafe { super::pairs::multiply_adds(ARITHMETIC_FLOPS / threads / 2) },
                _ => Arch::new().dispatch(MultiplyAdds(ARITHMETIC_FLOPS / threads)),
            }
        }),
        Probe::SerialSum => shared(1, 1, |_, out| out[0] = values.iter().sum()),
        Probe::SerialArgmax => shared(1, 1, |_, out| {
            let larger = |best: (usize, f32), (at, &x)| if x > best.1 { (at, x) } else { best };
            out[0] = values.iter().enumerate().fold((0, f32::NEG_INFINITY), larger).0 as f32;
        }),
        Probe::Read { threads, block } => {
            let mut blocks: Vec<_> = values.chunks(block / size_of::<f32>()).collect();
            Key::new(0, 0, 0).shuffle(&mut blocks);
            shared(threads, threads, move |thread, out| {
                let share = blocks.chunks(blocks.len().div_ceil(threads)).nth(thread);
                out[0] = read_in_turn(share.unwrap_or_default());
            })
        }
        Probe::Branches(rounds) => {
            let rounds: Vec<_> = rounds.iter().map(|&rounds| rounds as f32).collect();
            shared(threads, values.len().min(rounds.len()), move |start, out| {
                out.copy_from_slice(&values[start..][..out.len()]);
                Arch::new().dispatch(Branches { rounds: &rounds[start..], values: out });
            })
        }
        Probe::Transfer { .. } | Probe::Launches { .. } => {
            Err(unavailable(backend, "its memory is the host's, and it launches no kernels"))
        }
    }
}

/// A trial in which each thread does `work` on its stretch of the answer, given where that starts.
fn shared<'a>(
    threads: usize,
    len: usize,
    work: impl Fn(usize, &mut [f32]) + Sync + 'a,
) -> Result<Box<dyn Trial + 'a>> {
    let pool = ThreadPoolBuilder::new().num_threads(threads).build();
    let pool = pool.map_err(|error| Error::Device(format!("cannot start threads: {error}")))?;
    Ok(Box::new(Shared { pool, answer: vec![0.0; len], work }))
}

struct Shared<F> {
    pool: ThreadPool,
    answer: Vec<f32>,
    work: F,
}

impl<F: Fn(usize, &mut [f32]) + Sync> Trial for Shared<F> {
    fn run(&mut self, times: usize) -> Result<()> {
        let Self { pool, answer, work } = self;
        let share = match answer.len().div_ceil(pool.current_num_threads()) {
            1 => 1,
            many => many.next_multiple_of(LINE).max(1),
        };
        let repeat = |(index, out): (usize, &mut [f32])| {
            (0..times).for_each(|_| black_box(&*work)(index * share, black_box(out)));
        };
        pool.install(|| answer.par_chunks_mut(share).enumerate().for_each(repeat));
        Ok(())
    }

    fn answer(&self) -> Result<Tensor> {
        Ok(Tensor::from_slice(&self.answer, self.answer.len(), &Device::Cpu)?)
    }
}

/// The sum of the blocks, with each one's address waiting for the sum of those before it.
fn read_in_turn(blocks: &[&[f32]]) -> f32 {
    let (mut lanes, zero) = ([0.0; LINE], black_box(0));
    vectorized(
        Arch::new(),
        #[inline(always)]
        || {
            for block in blocks {
                let mut own = [0.0; LINE];
                let (lines, rest) = block[(f32::to_bits(lanes[0]) & zero) as usize..].as_chunks();
                own[0] = rest.iter().sum();
                for line in lines {
                    zip_lines::<f32>(&mut own, line as &[f32; LINE], |sum, term| sum + term);
                }
                zip_lines(&mut lanes, &own, |sum, term| sum + term);
            }
        },
    );
    lanes.iter().sum()
}

/// This many floating-point operations.
struct MultiplyAdds(usize);

impl WithSimd for MultiplyAdds {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        multiply_adds(
            simd,
            #[inline(always)]
            |a, b, sum| simd.mul_add_e_f32s(a, b, sum),
            self.0,
        )
    }
}

#[inline(always)]
pub fn multiply_adds<S: Simd>(simd: S, madd: impl MulAdd<S>, flops: usize) -> f32 {
    let factor = simd.splat_f32s(black_box(0.5));
    let mut sums = [(); CHAINS].map(|()| black_box(factor));
    for _ in 0..flops / (2 * CHAINS * S::F32_LANES) {
        for sum in &mut sums {
            *sum = madd(factor, factor, *sum);
        }
    }
    let mut total = 0.0;
    for sum in sums {
        total += simd.reduce_sum_f32s(sum);
    }
    total
}

struct Branches<'a> {
    rounds: &'a [f32],
    values: &'a mut [f32],
}

impl WithSimd for Branches<'_> {
    type Output = ();

    /// A vector takes each branch for as long as any of its lanes needs it, and masks the others.
    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let vectors = self.values.chunks_mut(S::F32_LANES).zip(self.rounds.chunks(S::F32_LANES));
        for (values, rounds) in vectors {
            let (mut x, mut rounds) =
                (simd.partial_load_f32s(values), simd.partial_load_f32s(rounds));
            for (a, b) in BRANCHES {
                let (a, b) = (simd.splat_f32s(a), simd.splat_f32s(b));
                for round in 0..simd.reduce_max_f32s(rounds) as i32 {
                    let is_live = simd.greater_than_f32s(rounds, simd.splat_f32s(round as f32));
                    x = simd.select_f32s(is_live, simd.mul_add_e_f32s(x, a, b), x);
                }
                rounds = simd.neg_f32s(rounds);
            }
            simd.partial_store_f32s(values, x);
        }
    }
}
