//! How long a job would take on a CPU and on a GPU, by a fixed rule on its size.
//!
//! Nothing is timed, and the kernel cache is not consulted: the device decides a run's bits, so the
//! same command must choose the same one. `docs/devices.md` has the runs behind the constants.

use rushlight_data::{Features, Values};

use crate::{training_flops, weight_bytes};

/// Of one core. More cores gain as the root of their number, since they share memory and wait.
const CPU_FLOPS: f64 = 250e9;
const CPU_STEP_SECONDS: f64 = 10e-6;
/// The bytes of weights that a CPU's optimiser goes through in a second.
const CPU_UPDATE_RATE: f64 = 10e9;
/// To start the driver and load cached kernels.
const GPU_START_SECONDS: f64 = 0.4;
const GPU_COPY_RATE: f64 = 5e9;
const GPU_FLOPS: f64 = 100e12;
const GPU_STEP_SECONDS: f64 = 12e-6;

/// What a job asks of a device.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    steps: f64,
    flops: f64,
    /// Of weights, over all steps.
    updated_bytes: f64,
    /// Of data and weights.
    copied_bytes: f64,
    /// Each of which takes all those steps.
    members: f64,
}

impl Demand {
    pub(crate) fn of_training(
        widths: &[usize],
        features: &Features,
        batch: usize,
        steps: u64,
    ) -> Self {
        let (steps, weights) = (steps as f64, weight_bytes(widths));
        let flops = steps * batch as f64 * training_flops(widths);
        Self {
            steps,
            flops,
            updated_bytes: steps * weights,
            copied_bytes: bytes(features) + weights,
            members: 1.0,
        }
    }

    pub(crate) fn of_prediction(widths: &[usize], features: &Features, members: usize) -> Self {
        let weights = weight_bytes(widths) * members as f64;
        let flops = 2.0 * features.rows as f64 * weights / size_of::<f32>() as f64;
        Self {
            steps: 0.0,
            flops,
            updated_bytes: 0.0,
            copied_bytes: bytes(features) + weights,
            members: 1.0,
        }
    }

    pub(crate) fn times(self, members: usize) -> Self {
        Self { members: members as f64, ..self }
    }

    /// The estimate for so many cores.
    pub fn cpu_seconds(&self, cores: usize) -> f64 {
        let rounds = (self.members / cores as f64).ceil();
        rounds * (self.steps * CPU_STEP_SECONDS + self.updated_bytes / CPU_UPDATE_RATE)
            + self.members * self.flops / (CPU_FLOPS * (cores as f64).sqrt())
    }

    /// The estimate for a GPU, with its start-up and copies.
    pub fn gpu_seconds(&self) -> f64 {
        let start = GPU_START_SECONDS + self.copied_bytes / GPU_COPY_RATE;
        start + self.steps * GPU_STEP_SECONDS + self.members * self.flops / GPU_FLOPS
    }
}

fn bytes(features: &Features) -> f64 {
    (match &features.values {
        Values::U8(values) => size_of_val(&values[..]),
        Values::F32(values) => size_of_val(&values[..]),
        Values::F64(values) => size_of_val(&values[..]),
    }) as f64
}

#[cfg(test)]
mod tests {
    use rushlight_data::Scaling;

    use super::*;

    #[test]
    fn a_gpu_is_worth_starting_only_for_enough_arithmetic() {
        let features = |rows: usize, width: usize| Features {
            rows,
            values: Values::U8(vec![0; rows * width]),
            scaling: Scaling::NONE,
        };
        let (small, large) = ([64, 256, 128, 10], [784, 256, 128, 10]);
        for (demand, prefers_gpu) in [
            (Demand::of_training(&small, &features(1800, 64), 32, 3000), false),
            (Demand::of_training(&small, &features(1800, 64), 32, 300_000), true),
            (Demand::of_training(&large, &features(60_000, 784), 128, 4220), true),
            (Demand::of_prediction(&large, &features(60_000, 784), 1), false),
        ] {
            for cores in [2, 16, 64] {
                assert_eq!(
                    demand.gpu_seconds() < demand.cpu_seconds(cores),
                    prefers_gpu,
                    "{demand:?}"
                );
            }
        }
    }
}
