//! What a benchmark has to hand while it runs on one device.

use rushlight_autograd::Precision;
use rushlight_engine::probe::Trial;
use rushlight_engine::{Backend, DeviceInfo, Error};
use rushlight_train::Result;

use crate::clock::{Seconds, time_trial};
use crate::reference::Reference;
use crate::{Ceilings, Measurement, Rate, Section, Settings};

/// Each size is this many times the one before.
const GROWTH: usize = 16;
const SMALLEST_SIZE: usize = 1000;

pub struct Lab<'a> {
    pub backend: &'a Backend,
    pub info: &'a DeviceInfo,
    pub ceilings: Ceilings,
    pub settings: Settings,
    pub section: &'a mut Section,
}

/// A piece of work, whoever does it.
pub struct Case {
    pub name: String,
    pub size: usize,
    pub shape: Option<String>,
    pub amount: Amount,
    pub reference: Reference,
}

#[derive(Clone, Copy)]
pub enum Amount {
    /// Read plus written, in the device's memory.
    Bytes(usize),
    Flops(f64, Precision),
    /// Only its time means anything.
    None,
}

impl Case {
    pub fn new(name: &str, size: usize, amount: Amount, reference: Reference) -> Self {
        Self { name: name.to_owned(), size, shape: None, amount, reference }
    }
}

impl Lab<'_> {
    /// From a thousand elements up to `most`, or the lab's own limit.
    pub fn sizes(&self, most: usize) -> Vec<usize> {
        let most = most.min(self.settings.size);
        let growing = std::iter::successors(Some(SMALLEST_SIZE), |size| size.checked_mul(GROWTH));
        growing.take_while(|&size| size <= most / 2).chain([most]).collect()
    }

    /// Checks the answer of `trial`'s first run, and times the runs after it.
    pub fn measure(
        &mut self,
        case: &Case,
        way: &str,
        trial: &mut dyn Trial,
    ) -> Result<&mut Measurement> {
        trial.run(1)?;
        let error = case.reference.error(&trial.answer()?)?;
        self.record(case, way, time_trial(self.settings.duration, trial)?, error)
    }

    pub fn record(
        &mut self,
        case: &Case,
        way: &str,
        seconds: Seconds,
        max_error: f64,
    ) -> Result<&mut Measurement> {
        let (name, size, device) = (case.name.clone(), case.size, self.backend.device_name());
        if max_error > case.reference.tolerance {
            let what = format!("{name} of size {size} on {device} ({way})");
            return Err(Error::Device(format!("{what} is wrong by {max_error:.1e}")).into());
        }
        let rate = |amount: f64, unit, most| Rate::new(amount / seconds.median / 1e9, unit, most);
        let rate = match case.amount {
            Amount::Bytes(bytes) => Some(rate(bytes as f64, "GB/s", self.ceilings.bandwidth)),
            Amount::Flops(flops, at) => Some(rate(flops, "GFLOP/s", self.ceilings.peak(at))),
            Amount::None => None,
        };
        let measurements = &mut self.section.measurements;
        measurements.push(Measurement {
            bench: self.section.benchmark.name(),
            name,
            device,
            way: way.to_owned(),
            size,
            shape: case.shape.clone(),
            us: seconds.median * 1e6,
            spread: seconds.spread,
            max_error,
            rate,
            model_us: None,
            intensity: None,
        });
        Ok(measurements.last_mut().expect("one was just added"))
    }

    /// This device's measurements so far.
    pub fn measured(&mut self) -> impl Iterator<Item = &mut Measurement> {
        self.section.measurements.iter_mut().filter(|x| x.device == self.info.device)
    }

    pub fn find(&mut self, finding: &str) {
        self.section.findings.push(format!("{}: {finding}", self.info.device));
    }
}

/// `1 thread`, or `2 threads` and so on.
pub fn threads(count: usize) -> String {
    format!("{count} thread{}", if count == 1 { "" } else { "s" })
}
