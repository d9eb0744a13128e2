//! rushlight's steps and plain candle, as trials.

use candle_core::{DType, Device, Tensor as Data};
use rushlight_autograd::{Precision, Tensor, Variable};
use rushlight_engine::probe::Trial;
use rushlight_engine::{Backend, Result, Step};

/// A compiled step whose answer is the new values of its variables, joined.
pub struct Stepped {
    step: Step,
    results: Vec<Variable>,
    device: Device,
}

impl Stepped {
    pub fn updating(backend: &Backend, updates: &[(Variable, Tensor)]) -> Result<Self> {
        let results = updates.iter().map(|update| update.0.clone()).collect();
        let device = backend.device().clone();
        Ok(Self { step: Step::compile(backend, &[], updates)?, results, device })
    }

    /// A step that stores each of `results` in a variable of its own.
    pub fn storing(backend: &Backend, results: &[Tensor]) -> Result<Self> {
        Self::updating(backend, &stores(backend, results)?)
    }

    /// Runs once on new values of its `inputs`, and brings the answer to the host.
    pub fn round_trip(&mut self, inputs: &[(Variable, Data)]) -> Result<Data> {
        inputs.iter().try_for_each(|(variable, value)| variable.set(value.clone()))?;
        self.step.repeat(1)?;
        Ok(self.answer()?.to_device(&Device::Cpu)?)
    }
}

impl Trial for Stepped {
    fn run(&mut self, times: usize) -> Result<()> {
        self.step.repeat(times)?;
        Ok(self.device.synchronize()?)
    }

    fn answer(&self) -> Result<Data> {
        joined(&self.results.iter().map(Variable::value).collect::<Result<Vec<_>, _>>()?)
    }
}

/// Updates that put each of `results` in a new variable, which takes no memory until a step loads it.
pub fn stores(backend: &Backend, results: &[Tensor]) -> Result<Vec<(Variable, Tensor)>> {
    let store = |result: &Tensor| {
        Ok((Variable::new("result", zeros(result.shape(), backend.device())?)?, result.clone()))
    };
    results.iter().map(store).collect()
}

/// One zero, stretched.
pub fn zeros(shape: &[usize], device: &Device) -> Result<Data> {
    Ok(Data::zeros((), DType::F32, device)?.broadcast_as(shape)?)
}

/// Work that returns its answer, and leaves the waiting to `device`.
pub struct Called<F> {
    device: Device,
    work: F,
    results: Vec<Data>,
}

impl<F: FnMut() -> Result<Vec<Data>>> Called<F> {
    pub fn new(device: &Device, work: F) -> Self {
        Self { device: device.clone(), work, results: vec![] }
    }
}

impl<F: FnMut() -> Result<Vec<Data>>> Trial for Called<F> {
    fn run(&mut self, times: usize) -> Result<()> {
        for _ in 0..times {
            self.results.clear();
            self.results = (self.work)()?;
        }
        Ok(self.device.synchronize()?)
    }

    fn answer(&self) -> Result<Data> {
        joined(&self.results)
    }
}

fn joined(parts: &[Data]) -> Result<Data> {
    Ok(Data::cat(&parts.iter().map(Data::flatten_all).collect::<Result<Vec<_>, _>>()?, 0)?)
}

/// The type in which candle multiplies at this precision, if it can on this device.
pub fn candle_type(device: &Device, precision: Precision) -> Option<DType> {
    match precision {
        Precision::F32 => Some(DType::F32),
        Precision::Tf32 => device.is_cuda().then_some(DType::F32),
        Precision::Bf16 => device.supports_bf16().then_some(DType::BF16),
    }
}

/// candle's product. Its switch for tf32 is the whole process's, so it is on for this call alone.
pub fn candle_product(left: &Data, right: &Data, precision: Precision) -> Result<Data> {
    candle_core::cuda::set_gemm_reduced_precision_f32(precision == Precision::Tf32);
    let product = left.matmul(right);
    candle_core::cuda::set_gemm_reduced_precision_f32(false);
    Ok(product?)
}
