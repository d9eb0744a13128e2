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
    /// At that median.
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
        device: backend.device_name(),
        precision: backend.precision().to_string(),
        executor: backend.executor().to_string(),
        us_per_step: median * 1e6,
        spread,
        rows_per_second: workload.batch as f64 / median,
        gflops: workload.flops() / median / 1e9,
        first_step_seconds: training.first_step_seconds,
        first_loss: training.first_loss,
        last_loss: training.last_loss,
        plan: training.learner.step().to_string(),
    })
}

/// A network that has taken its first step.
pub struct Training {
    backend: Backend,
    learner: Learner,
    batch: usize,
    batches: usize,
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
        let settings =
            Settings { hidden: widths[1..widths.len() - 1].to_vec(), ..settings.clone() };
        let network = Network::new(&settings, inputs, outputs)?;
        check_host_memory(rows.saturating_mul(inputs + outputs).saturating_mul(size_of::<f32>()))?;
        let features =
            Features { rows, values: Values::F32(noise(rows * inputs, 0)), scaling: Scaling::NONE };
        let targets = match objective {
            Objective::Classes => indices(rows, outputs, 1).map(|class| class as f32).collect(),
            Objective::Numbers => noise(rows * outputs, 1),
        };

        let (start, batch) = (Instant::now(), *batch);
        let data = Examples::upload(backend, features, targets, objective)?;
        let mut learner = network.learner(backend, &data, &settings, (batch, u64::MAX))?;
        let first_loss = learner.learn(&Order::sequential(batch, backend)?)?[0];
        let (backend, first_step_seconds) = (backend.clone(), start.elapsed().as_secs_f64());
        let last_loss = first_loss;
        Ok(Self { backend, learner, batch, batches, first_step_seconds, first_loss, last_loss })
    }

    /// Takes the first batch again, and returns its loss.
    pub fn repeat_first_batch(&mut self) -> Result<f32> {
        Ok(self.learner.learn(&Order::sequential(self.batch, &self.backend)?)?[0])
    }

    /// Of one step.
    pub fn time(&mut self, duration: Duration) -> Result<Seconds> {
        let mut order = Order::sequential(1, &self.backend)?;
        clock::sample(duration, |steps| {
            if order.count() != steps * self.batch {
                let passes = steps.div_ceil(self.batches);
                order = shuffled_passes(self.batch * self.batches, passes, &self.backend)?;
                order = order.slice(0..steps * self.batch)?;
            }
            let start = Instant::now();
            self.last_loss = self.learner.learn(&order)?.pop().expect("an order has a row");
            Ok(start.elapsed())
        })
    }
}

fn shuffled_passes(rows: usize, passes: usize, backend: &Backend) -> Result<Order> {
    let mut order: Vec<u32> = (0..rows as u32).cycle().take(rows * passes).collect();
    for (pass, rows) in (0..).zip(order.chunks_exact_mut(rows)) {
        Key::new(0, pass, 2).shuffle(rows);
    }
    Ok(Order::new(order, backend)?)
}
