//! Learning rates as functions of the step.
//!
//! A schedule is any scalar tensor made from [`Tensor::step`], so they combine by arithmetic.
//!
//! ```
//! # use rushlight_nn::{AdamW, schedule};
//! let optimizer = AdamW::new(schedule::cosine(1e-3, 5000) * schedule::warm_up(100));
//! ```

use std::f64::consts::PI;

use rushlight_autograd::Tensor;

use crate::setting;

/// `rate` at every step. Unlike a bare number, it can change without new CUDA kernels.
pub fn constant(rate: f64) -> Tensor {
    setting(rate)
}

/// Half a cosine wave from `peak` down to 0 after `steps`, where it stays.
pub fn cosine(peak: f64, steps: u64) -> Tensor {
    glide(peak, 0.0, Tensor::step() / setting(steps as f64))
}

/// A factor that rises from `1 / steps` to 1 over the first `steps` steps.
pub fn warm_up(steps: u64) -> Tensor {
    ((Tensor::step() + 1.0) / setting(steps as f64)).clamp(0.0, 1.0)
}

/// From `peak / 25` up to `peak` over the first 30% of `steps`, and then down to `peak / 250,000`,
/// along cosines: PyTorch's `OneCycleLR`, without its cycle of momentum.
pub fn one_cycle(peak: f64, steps: u64) -> Tensor {
    let (step, top, last) = (Tensor::step(), 0.3 * steps as f64 - 1.0, steps as f64 - 1.0);
    let rising = glide(peak / 25.0, peak, &step / setting(top));
    let falling = glide(peak, peak / 25e4, (&step - setting(top)) / setting(last - top));
    step.lt(setting(top)).select(rising, falling)
}

/// `rate`, multiplied by `factor` after each `every` steps.
pub fn step_decay(rate: f64, every: u64, factor: f64) -> Tensor {
    // The half keeps a quotient that should be whole from rounding down.
    let drops = ((Tensor::step() + 0.5) / setting(every as f64)).floor();
    drops.eq(0.0).select(1.0, (drops * setting(factor.ln())).exp()) * setting(rate)
}

/// Any function of the step, worked out in advance for `steps` steps. The last value then stays.
pub fn from_fn(steps: u64, rate: impl FnMut(u64) -> f64) -> Tensor {
    let rates: Vec<_> = (0..steps).map(rate).map(|rate| rate as f32).collect();
    Tensor::from_slice(&rates, &[rates.len()])
        .lookup(&Tensor::step().clamp(0.0, steps as f64 - 1.0))
}

/// Half a cosine wave, as `progress` goes from 0 to 1.
fn glide(from: f64, to: f64, progress: Tensor) -> Tensor {
    let remaining = progress.lt(1.0).select((&progress * PI).cos() * 0.5 + 0.5, 0.0);
    remaining * setting(from - to) + setting(to)
}
