//! Times the step that `train` runs, on random data that is already on the device.

use std::time::{Duration, Instant};

use rushlight_autograd::random::Key;
use rushlight_data::{Features, Scaling, Values};
use rushlight_engine::{Backend, Order, check_host_memory};
use rushlight_train::{Network, Objective, Result, Settings};
use serde::Serialize;

use crate::Workload;

/// The batches of rows that steps draw from.
const BATCHES: usize = 16;
/// A sample lasts at least this long, so that starting it and waiting for it count for little.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(20);
const FEWEST_SAMPLES: usize = 3;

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
    let (widths, batch) = (&workload.widths, workload.batch);
    let (inputs, outputs, rows) =
        (widths[0], widths[widths.len() - 1], batch.saturating_mul(BATCHES));
    let settings = Settings { hidden: widths[1..widths.len() - 1].to_vec(), ..settings.clone() };
    let network = Network::new(&settings, inputs, outputs)?;
    check_host_memory(rows.saturating_mul(inputs + outputs).saturating_mul(size_of::<f32>()))?;
    let features =
        Features { rows, values: Values::F32(noise(rows * inputs, 0)), scaling: Scaling::NONE };
    let targets = match objective {
        Objective::Classes => uniform(rows, 1).map(|x| (x * outputs as f32).floor()).collect(),
        Objective::Numbers => noise(rows * outputs, 1),
    };

    let start = Instant::now();
    let mut learner =
        network.learner(backend, (features, targets, objective), &settings, (batch, u64::MAX))?;
    let first_loss = learner.learn(&Order::sequential(batch, backend)?)?[0];
    let first_step_seconds = start.elapsed().as_secs_f64();

    let mut last_loss = first_loss;
    let mut sample = |order: &Order| -> Result<Duration> {
        let start = Instant::now();
        last_loss = learner.learn(order)?.pop().expect("an order has at least one row");
        Ok(start.elapsed())
    };
    // Finding the length of a sample also warms up. The first run of any length may capture a graph.
    let mut order = shuffled_passes(rows, 1, backend)?;
    while sample(&order)? < SHORTEST_SAMPLE || sample(&order)? < SHORTEST_SAMPLE {
        order = shuffled_passes(rows, 2 * order.count() / rows, backend)?;
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < FEWEST_SAMPLES || start.elapsed() < duration {
        samples.push(sample(&order)?);
    }
    samples.sort();
    let seconds = samples[samples.len() / 2].as_secs_f64() / (order.count() / batch) as f64;
    Ok(Timing {
        workload: workload.name.clone(),
        widths: widths.clone(),
        batch,
        device: backend.device_name(),
        precision: backend.precision().to_string(),
        executor: backend.executor().to_string(),
        us_per_step: seconds * 1e6,
        rows_per_second: batch as f64 / seconds,
        gflops: workload.flops() / seconds / 1e9,
        first_step_seconds,
        first_loss,
        last_loss,
        plan: learner.step().to_string(),
    })
}

fn shuffled_passes(rows: usize, passes: usize, backend: &Backend) -> Result<Order> {
    let mut order: Vec<u32> = (0..rows as u32).cycle().take(rows * passes).collect();
    for (pass, rows) in (0..).zip(order.chunks_exact_mut(rows)) {
        Key::new(0, pass, 2).shuffle(rows);
    }
    Ok(Order::new(order, backend)?)
}

fn uniform(count: usize, stream: u32) -> impl Iterator<Item = f32> {
    let key = Key::new(0, 0, stream);
    (0..count).map(move |position| key.uniform(position as u32))
}

/// Numbers with mean 0 and deviation 1.
fn noise(count: usize, stream: u32) -> Vec<f32> {
    uniform(count, stream).map(|x| (x - 0.5) * 12_f32.sqrt()).collect()
}
