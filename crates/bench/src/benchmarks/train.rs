//! The training step of each standard workload, for the roofline.

use candle_core::{Device, Tensor as Data};
use rushlight_autograd::Precision;
use rushlight_engine::Executor;
use rushlight_train::{Objective, Result, Settings};

use crate::Workload;
use crate::lab::{Amount, Case, Lab};
use crate::reference::Reference;
use crate::training::Training;

pub fn run(lab: &mut Lab) -> Result<()> {
    let device = lab.backend.device();
    Workload::standard().filter(|x| x.suits(device)).try_for_each(|x| measure(lab, &x))
}

/// The loss after one update is checked against the candle executor's in f32. A workload that is
/// larger than the lab allows is left out.
pub fn measure(lab: &mut Lab, workload: &Workload) -> Result<()> {
    if workload.largest_array() > lab.settings.size {
        return Ok(());
    }
    let (precision, settings) = (lab.backend.precision(), Settings::default());
    let start = |backend, batches| {
        Training::start(backend, workload, &settings, Objective::Classes, batches)
    };
    let oracle = lab.backend.with_executor(Executor::Candle)?.with_precision(Precision::F32);
    let right = start(&oracle, 1)?.repeat_first_batch()?;
    let reference = Reference::sampled(1, 0, |_| right.into()).rounded_to(precision);

    let mut training = start(lab.backend, Training::BATCHES)?;
    let error = reference.error(&Data::new(training.repeat_first_batch()?, &Device::Cpu)?)?;
    let amount = Amount::Flops(workload.flops(), precision);
    let case = Case::new(&workload.name, workload.batch, amount, reference);
    let measured =
        lab.record(&case, &precision.to_string(), training.time(lab.settings.duration)?, error)?;
    measured.intensity = Some(workload.flops() / workload.least_bytes());
    Ok(())
}
