//! Times the step that `train` runs, on random data that is already on the device.

use std::time::{Duration, Instant};

use rushlight_autograd::random::Key;
use rushlight_data::{Features, Scaling, Values};
use rushlight_engine::{Backend, Order, check_host_memory};
use rushlight_train::{Examples, Learner, Network, Objective, Result, Settings};
use serde::Serialize;

use crate::Workload;
use crate::clock::{self, Seconds};
use crate::random::{indices, noise};

/// What was measured.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    /// The workload's name.
    pub workload: String,
    /// Its widths.
    pub widths: Vec<usize>,
    /// Its batch.
    pub batch: usize,
    /// The copies that each step trains.
    pub members: usize,
    /// The device's name.
    pub device: String,
    /// The precision's name.
    pub precision: String,
    /// The executor's name.
    pub executor: String,
    /// The median of the samples.
    pub us_per_step: f64,
    /// Half the distance between their quartiles, as a share of the median.
    pub spread: f64,
    /// Over all members, at that median.
    pub rows_per_second: f64,
    /// Of matrix products alone, at that median.
    pub gflops: f64,
    /// From nothing compiled, through copying the data, to the first loss.
    pub first_step_seconds: f64,
    /// Of the first step.
    pub first_loss: f32,
    /// Of the last step.
    pub last_loss: f32,
    /// The step's plan, as text.
    #[serde(skip)]
    pub plan: String,
}

/// Trains `workload` for about `duration`, with all of `settings` but its sizes.
pub fn time_training(
    backend: &Backend,
    workload: &Workload,
    settings: &Settings,
    objective: Objective,
    duration: Duration,
) -> Result<Timing> {
    let mut training = Training::start(backend, workload, settings, objective, Training::BATCHES)?;
    let Seconds { median, spread, .. } = training.time(duration)?;
    Ok(Timing {
        workload: workload.name.clone(),
        widths: workload.widths.clone(),
        batch: workload.batch,
        members: settings.members,
        device: backend.device_name(),
        precision: backend.precision().to_string(),
        executor: backend.executor().to_string(),
        us_per_step: median * 1e6,
        spread,
        rows_per_second: (workload.batch * settings.members) as f64 / median,
        gflops: workload.flops() * settings.members as f64 / median / 1e9,
        first_step_seconds: training.first_step_seconds,
        first_loss: training.first_loss,
        last_loss: training.last_loss,
        plan: training.learner.step().to_string(),
    })
}

/// Networks that have taken their first step.
pub struct Training {
    backend: Backend,
    learner: Learner,
    batch: usize,
    batches: usize,
    members: usize,
    first_step_seconds: f64,
    first_loss: f32,
    last_loss: f32,
}

impl Training {
    /// The batches of rows that timed steps draw from.
    pub const BATCHES: usize = 16;

    pub fn start(
        backend: &Backend,
        Workload { widths, batch, .. }: &Workload,
        settings: &Settings,
        objective: Objective,
        batches: usize,
    ) -> Result<Self> {
        let (inputs, outputs, rows) =
            (widths[0], widths[widths.len() - 1], batch.saturating_mul(batches));
        let member = |index| Settings {
            hidden: widths[1..widths.len() - 1].to_vec(),
            batch: Some(*batch),
            seed: settings.seed.wrapping_add(index as u64),
            ..settings.clone()
        };
        let settings: Vec<_> = (0..settings.members).map(member).collect();
        let networks = settings.iter().map(|settings| Network::new(settings, inputs, outputs));
        let networks = networks.collect::<Result<Vec<_>>>()?;
        check_host_memory(rows.saturating_mul(inputs + outputs).saturating_mul(size_of::<f32>()))?;
        let features =
            Features { rows, values: Values::F32(noise(rows * inputs, 0)), scaling: Scaling::NONE };
        let targets = match objective {
            Objective::Classes => indices(rows, outputs, 1).map(|class| class as f32).collect(),
            Objective::Numbers => noise(rows * outputs, 1),
        };

        let (start, batch) = (Instant::now(), *batch);
        let data = Examples::upload(backend, features, targets, objective)?;
        let members = networks.iter().zip(&settings).map(|(network, own)| (network, own, rows));
        let mut learner = Learner::new(backend, &data, members)?;
        let first_loss = learner.learn_alike(&Order::sequential(batch, backend)?)?[0];
        let (backend, first_step_seconds) = (backend.clone(), start.elapsed().as_secs_f64());
        let (members, last_loss) = (networks.len(), first_loss);
        Ok(Self {
            backend,
            learner,
            batch,
            batches,
            members,
            first_step_seconds,
            first_loss,
            last_loss,
        })
    }

    /// Takes the first batch again, and returns its loss.
    pub fn repeat_first_batch(&mut self) -> Result<f32> {
        Ok(self.learner.learn_alike(&Order::sequential(self.batch, &self.backend)?)?[0])
    }

    /// Of one step.
    pub fn time(&mut self, duration: Duration) -> Result<Seconds> {
        let (mut orders, mut ordered_steps) = (vec![], 0);
        clock::sample(duration, |steps| {
            if std::mem::replace(&mut ordered_steps, steps) != steps {
                let order = |member| self.shuffled_passes(member as u64, steps).map(Some);
                orders = (0..self.members).map(order).collect::<Result<_>>()?;
            }
            let start = Instant::now();
            self.last_loss = self.learner.learn(&orders)?[0][steps - 1];
            Ok(start.elapsed())
        })
    }

    fn shuffled_passes(&self, seed: u64, steps: usize) -> Result<Order> {
        let (rows, passes) = (self.batch * self.batches, steps.div_ceil(self.batches));
        let mut order: Vec<u32> = (0..rows as u32).cycle().take(rows * passes).collect();
        for (pass, rows) in (0..).zip(order.chunks_exact_mut(rows)) {
            Key::new(seed, pass, 2).shuffle(rows);
        }
        order.truncate(steps * self.batch);
        Ok(Order::new(order, &self.backend)?)
    }
}
