//! What the benchmarks report.

use serde::Serialize;

use crate::Benchmark;

/// One piece of work, done in one way on one device.
#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// The benchmark.
    pub bench: &'static str,
    /// The work.
    pub name: String,
    /// The device's name.
    pub device: String,
    /// Who did it, or how.
    pub way: String,
    /// In the benchmark's own terms: elements, bytes, threads, rows or multiply-adds.
    pub size: usize,
    /// The sizes behind `size`, where there are several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shape: Option<String>,
    /// The median of the samples.
    pub us: f64,
    /// Half the distance between their quartiles, as a share of the median.
    pub spread: f64,
    /// The largest difference from a reference, as a share of the answer's size.
    pub max_error: f64,
    /// At the median.
    #[serde(flatten)]
    pub rate: Option<Rate>,
    /// The time that the benchmark's model predicts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_us: Option<f64>,
    /// The floating-point operations for each byte that must move, which places it on a roofline.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub intensity: Option<f64>,
}

/// How fast some work went.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Rate {
    /// In `unit`.
    pub rate: f64,
    /// `GB/s` or `GFLOP/s`.
    pub unit: &'static str,
    /// The device's measured limit, in `unit`.
    pub ceiling: f64,
    /// The rate over the ceiling.
    pub share: f64,
}

impl Rate {
    pub(crate) fn new(rate: f64, unit: &'static str, ceiling: f64) -> Self {
        Self { rate, unit, ceiling, share: rate / ceiling }
    }
}

/// One benchmark's results on every device.
#[derive(Clone, Debug)]
pub struct Section {
    /// Which.
    pub benchmark: Benchmark,
    /// In the order of the devices.
    pub measurements: Vec<Measurement>,
    /// What follows from them, and what a device could not run, a sentence each.
    pub findings: Vec<String>,
}
