//! Backends, random data and comparisons.

use std::collections::BTreeMap;

use rushlight::candle::{Device, Tensor as Data, safetensors};
use rushlight::{Backend, DeviceChoice, Executor, Precision};
use rushlight_autograd::random::Key;

pub fn devices() -> Vec<DeviceChoice> {
    let gpu = cfg!(feature = "cuda").then_some(DeviceChoice::Cuda(0));
    [DeviceChoice::Cpu].into_iter().chain(gpu).collect()
}

pub fn backend(device: DeviceChoice, executor: Executor, precision: Precision) -> Backend {
    Backend::new(device).unwrap().with_executor(executor).unwrap().with_precision(precision)
}

pub fn fused(precision: Precision) -> impl Iterator<Item = Backend> {
    devices().into_iter().map(move |device| backend(device, Executor::Fused, precision))
}

pub fn oracle(precision: Precision) -> Backend {
    backend(DeviceChoice::Cpu, Executor::Candle, precision)
}

/// Both executors on each device, in f32.
pub fn every_backend() -> impl Iterator<Item = Backend> {
    let candle =
        devices().into_iter().map(|device| backend(device, Executor::Candle, Precision::F32));
    candle.chain(fused(Precision::F32))
}

pub fn name(backend: &Backend) -> String {
    format!("{} {} {}", backend.device_name(), backend.executor(), backend.precision())
}

/// The tensors of a reference file, by the parts of their names before and after a colon.
pub fn reference(file: &[u8]) -> BTreeMap<String, BTreeMap<String, Data>> {
    let mut cases: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for (key, tensor) in safetensors::load_buffer(file, &Device::Cpu).unwrap() {
        let (case, key) = key.split_once(':').unwrap();
        cases.entry(case.to_owned()).or_default().insert(key.to_owned(), tensor);
    }
    cases
}

/// Uniform in [-1, 1).
pub fn noise(shape: &[usize], seed: u64) -> Data {
    let key = Key::new(seed, 0, 0);
    let values = (0..shape.iter().product::<usize>()).map(|at| key.uniform(at as u32) * 2.0 - 1.0);
    Data::from_vec(values.collect(), shape, &Device::Cpu).unwrap()
}

pub fn floats(tensor: &Data) -> Vec<f32> {
    tensor.to_device(&Device::Cpu).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

/// `‖got - want‖ / ‖want‖`, with `floor` as the least denominator.
pub fn relative_error(got: &Data, want: &Data, floor: f64) -> f64 {
    assert_eq!(got.dims(), want.dims());
    let (mut error, mut size) = (0.0, 0.0);
    for (got, want) in floats(got).into_iter().zip(floats(want)) {
        error += (f64::from(got) - f64::from(want)).powi(2);
        size += f64::from(want).powi(2);
    }
    error.sqrt() / size.sqrt().max(floor)
}

#[track_caller]
pub fn assert_close(got: &Data, want: &Data, tolerance: f64, what: &str) {
    let error = relative_error(got, want, f64::MIN_POSITIVE);
    assert!(error <= tolerance, "{what}: the relative error is {error:e}");
}

#[track_caller]
pub fn assert_losses_close(got: &[f32], want: &[f32], what: &str) {
    assert_eq!(got.len(), want.len());
    for (step, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= 1e-3 * want.abs(), "{what}, step {step}: {got}, not {want}");
    }
}
