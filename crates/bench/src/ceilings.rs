//! The most that a device does, by which all else on it is judged.

use std::time::Duration;

use candle_core::{DType, Tensor as Data};
use rushlight_autograd::Precision;
use rushlight_engine::Backend;
use rushlight_engine::probe::{ARITHMETIC_FLOPS, Probe, Trial};
use rushlight_train::Result;

use crate::clock::time_trial;
use crate::random::noise;
use crate::trials::{Called, candle_product, candle_type};

/// The side of the product that fills a GPU.
const SIDE: usize = 8192;

/// A device's limits, each from the quickest of its samples.
#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    /// Of a large copy, in GB/s read plus written.
    pub bandwidth: f64,
    /// In GFLOP/s, for each of [`Precision::ALL`].
    pub peaks: [f64; 3],
}

impl Ceilings {
    pub(crate) fn measure(backend: &Backend, size: usize, duration: Duration) -> Result<Self> {
        let mut peaks = [0.0; 3];
        let mut raise_peaks = || {
            Precision::ALL.into_iter().zip(&mut peaks).try_for_each(|(precision, best)| {
                *best = peak(&backend.with_precision(precision), duration / 2)?.max(*best);
                Result::<()>::Ok(())
            })
        };
        // Twice and some time apart, since a core can be taken away for a while.
        raise_peaks()?;
        let values = noise(size, 0);
        let mut copy = Probe::Copy.prepare(backend, &values)?;
        let bandwidth = best_rate(&mut *copy, 2 * size_of_val(&values[..]), duration)?;
        raise_peaks()?;
        Ok(Self { bandwidth, peaks })
    }

    /// In GFLOP/s.
    pub fn peak(&self, precision: Precision) -> f64 {
        self.peaks[precision as usize]
    }
}

/// The GFLOP/s at the backend's precision: of multiply-adds in registers on a CPU, and of the
/// vendor's library on a large product on a GPU.
pub fn peak(backend: &Backend, duration: Duration) -> Result<f64> {
    let (device, precision) = (backend.device(), backend.precision());
    if device.is_cpu() {
        return best_rate(
            &mut *Probe::Arithmetic.prepare(backend, &[])?,
            ARITHMETIC_FLOPS,
            duration,
        );
    }
    let matrix = Data::randn(0_f32, 1.0, (SIDE, SIDE), device)?;
    let matrix = matrix.to_dtype(candle_type(device, precision).unwrap_or(DType::F32))?;
    let product = || Ok(vec![candle_product(&matrix, &matrix.t()?, precision)?]);
    best_rate(&mut Called::new(device, product), 2 * SIDE.pow(3), duration)
}

/// In 10^9 of `amount` a second.
fn best_rate(trial: &mut dyn Trial, amount: usize, duration: Duration) -> Result<f64> {
    trial.run(1)?;
    Ok(amount as f64 / time_trial(duration, trial)?.least / 1e9)
}
