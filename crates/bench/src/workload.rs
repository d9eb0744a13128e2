//! The networks that are timed.

use candle_core::Device;
use rushlight_train::{training_flops, weight_bytes};

const MOST_CPU_FLOPS: f64 = 1e11;

/// A network's shape, and the batch that it trains on.
#[derive(Clone, Debug)]
pub struct Workload {
    /// What reports call it.
    pub name: String,
    /// From the input to the output: at least two.
    pub widths: Vec<usize>,
    /// The rows of each step.
    pub batch: usize,
}

const STANDARD: [(&str, &[usize], usize); 6] = [
    ("tiny", &[16, 64, 64, 3], 32),
    ("table", &[54, 256, 256, 256, 7], 256),
    ("mnist", &[784, 256, 128, 10], 128),
    ("medium", &[1024, 1024, 1024, 1024, 10], 512),
    ("narrow", &[32, 64, 64, 64, 64, 8], 65_536),
    ("wide", &[1024, 4096, 4096, 4096, 1000], 4096),
];

impl Workload {
    /// The names of the [standard](Self::standard) workloads.
    pub fn standard_names() -> [&'static str; 6] {
        STANDARD.map(|workload| workload.0)
    }

    /// The named workloads, from the smallest to the largest.
    pub fn standard() -> impl Iterator<Item = Self> {
        let workload = |(name, widths, batch): (&str, &[_], _)| Self {
            name: name.into(),
            widths: widths.into(),
            batch,
        };
        STANDARD.into_iter().map(workload)
    }

    /// Whether it is quick enough to run unasked on `device`.
    pub fn suits(&self, device: &Device) -> bool {
        !device.is_cpu() || self.flops() <= MOST_CPU_FLOPS
    }

    /// The floating-point operations of a step's matrix products.
    pub fn flops(&self) -> f64 {
        self.batch as f64 * training_flops(&self.widths)
    }

    /// What a step must move: its rows in, and the weights and two moments in and out.
    pub(crate) fn least_bytes(&self) -> f64 {
        (self.batch * self.widths[0] * size_of::<f32>()) as f64 + 6.0 * weight_bytes(&self.widths)
    }

    /// The elements of its largest weights or activations.
    pub(crate) fn largest_array(&self) -> usize {
        self.widths.windows(2).map(|ends| ends[0] * ends[1].max(self.batch)).max().unwrap_or(0)
    }
}
