//! The training step of each standard workload, for the roofline.

use candle_core::{Device, Tensor as Data};
use rayon::prelude::*;
use rushlight_autograd::Precision;
use rushlight_engine::{Backend, Executor};
use rushlight_train::{Objective, Result, Settings};

use crate::Workload;
use crate::lab::{Amount, Case, Lab};
use crate::reference::Reference;
use crate::training::Training;

pub fn run(lab: &mut Lab) -> Result<()> {
    let device = lab.backend.device();
    measure(lab, Workload::standard().filter(|x| x.suits(device)))
}

/// Leaves out the workloads that are larger than the lab allows.
pub fn measure(lab: &mut Lab, workloads: impl Iterator<Item = Workload>) -> Result<()> {
    let (backend, precision) = (lab.backend, lab.backend.precision());
    let workloads: Vec<_> = workloads.filter(|x| x.largest_array() <= lab.settings.size).collect();
    // A GPU's steps are started together, since most of that is compiling.
    let together = if backend.device().is_cpu() { 1 } else { workloads.len().max(1) };
    for workloads in workloads.chunks(together) {
        let started = workloads.par_iter().map(|workload| start_checked(backend, workload));
        for (workload, started) in workloads.iter().zip(started.collect::<Vec<_>>()) {
            let (mut training, reference, error) = started?;
            let amount = Amount::Flops(workload.flops(), precision);
            let case = Case::new(&workload.name, workload.batch, amount, reference);
            let seconds = training.time(lab.settings.duration)?;
            let measured = lab.record(&case, &precision.to_string(), seconds, error)?;
            measured.intensity = Some(workload.flops() / workload.least_bytes());
        }
    }
    Ok(())
}

/// With the candle executor's f32 loss after one update, and the error of this one's.
fn start_checked(backend: &Backend, workload: &Workload) -> Result<(Training, Reference, f64)> {
    let start = |backend, batches| {
        Training::start(backend, workload, &Settings::default(), Objective::Classes, batches)
    };
    let oracle = backend.with_executor(Executor::Candle)?.with_precision(Precision::F32);
    let right = start(&oracle, 1)?.repeat_first_batch()?;
    let reference = Reference::sampled(1, 0, |_| right.into()).rounded_to(backend.precision());
    let mut training = start(backend, Training::BATCHES)?;
    let error = reference.error(&Data::new(training.repeat_first_batch()?, &Device::Cpu)?)?;
    Ok((training, reference, error))
}
