//! The networks that are timed.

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

    /// The floating-point operations of a step's matrix products. Each layer has one forward and
    /// two backward, but the first needs no gradient for its input.
    pub fn flops(&self) -> f64 {
        let weights = |ends: &[usize]| ends[0] as f64 * ends[1] as f64;
        let all: f64 = self.widths.windows(2).map(weights).sum();
        2.0 * self.batch as f64 * (3.0 * all - weights(&self.widths))
    }
}
