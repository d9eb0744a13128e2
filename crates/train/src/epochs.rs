//! The loop over epochs, for the command line and the library alike.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use candle_core::Tensor as Data;
use rushlight_autograd::random::Key;
use rushlight_engine::{Backend, Order, Step};
use rushlight_nn::Parameters;

use crate::weights::is_finite;
use crate::{Error, Result, Stage};

const SHUFFLE_STREAM: u32 = u32::MAX - 2;
/// How often a long epoch reports. Where an epoch is cut does not change its result.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// A loss this many times any that the start or the targets can explain has run away.
const DIVERGENCE_FACTOR: f32 = 1e4;

/// A compiled step whose output is a loss, and the data that it runs on.
pub struct Learner {
    pub(crate) step: Step,
    pub(crate) data: Vec<(String, Data)>,
}

impl Learner {
    /// Takes the steps of `order`'s rows, waits for the device, and returns each step's loss.
    pub fn learn(&mut self, order: &Order) -> Result<Vec<f32>> {
        let data: Vec<_> = self.data.iter().map(|(name, values)| (name.as_str(), values)).collect();
        Ok(self.step.run_in_order(&data, order)?[0].flatten_all()?.to_vec1()?)
    }

    /// The compiled step.
    pub fn step(&self) -> &Step {
        &self.step
    }
}

/// The sum over `rows` rows, given the mean of each batch of them.
pub fn total_over_rows(means: &[f32], batch: usize, rows: usize) -> f64 {
    let weighted =
        |(step, &mean): (usize, &f32)| f64::from(mean) * batch.min(rows - step * batch) as f64;
    means.iter().enumerate().map(weighted).sum()
}

/// What a run reports as it goes. `V` is the result of validation.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are what their names say")]
pub enum Event<'a, V> {
    /// The step is compiled, and will go over `rows` in each epoch.
    Started { rows: usize, epochs: usize, batch: usize },
    /// More rows have been trained on, with this mean loss.
    Advanced { rows: usize, loss: f64 },
    /// An epoch has been trained and validated.
    Finished(&'a Epoch<V>),
}

/// The record of one epoch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Epoch<V = f64> {
    /// From 1.
    pub number: usize,
    /// The steps taken by its end.
    pub steps: u64,
    /// The time since the first step.
    pub seconds: f64,
    /// The mean training loss over its rows.
    pub loss: f64,
    /// How the weights at its end did on the validation rows, if there are any.
    pub validation: Option<V>,
}

/// The record of a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History<V = f64> {
    /// Every epoch.
    pub epochs: Vec<Epoch<V>>,
    /// The epoch whose weights the model has: that with the least validation loss, or else the last.
    pub kept: Epoch<V>,
    /// The rows trained on, over the time spent in steps.
    pub rows_per_second: f64,
}

/// How to go over the data.
pub struct Course {
    pub rows: Vec<u32>,
    pub batch: usize,
    pub epochs: usize,
    /// The seed of each epoch's order, unless the rows stay as they are.
    pub shuffle: Option<u64>,
    /// The epochs without a better validation loss after which to stop.
    pub patience: Option<usize>,
    /// About the largest loss that the targets could explain, or infinity if that is unknown.
    pub loss_scale: f32,
}

/// What happens between epochs.
pub trait Monitor {
    type Validation: Clone;

    /// The result of validation, with its loss, if there are rows to validate on.
    fn validate(&mut self) -> Result<Option<(Self::Validation, f64)>>;

    /// The time since the last call went on this stage.
    fn lap(&mut self, _: Stage) {}

    /// A break at the end of an epoch ends the run.
    fn report(&mut self, event: Event<Self::Validation>) -> ControlFlow<()>;
}

/// Trains, and leaves `parameters` with the weights of the kept epoch.
pub fn train<M: Monitor>(
    backend: &Backend,
    learner: Learner,
    parameters: &Parameters,
    course: Course,
    monitor: &mut M,
) -> Result<History<M::Validation>> {
    let (start, variables) = (Instant::now(), parameters.all());
    let weights =
        || variables.iter().map(|variable| variable.value()).collect::<Result<Vec<_>, _>>();
    let _ = monitor.report(Event::Started {
        rows: course.rows.len(),
        epochs: course.epochs,
        batch: course.batch,
    });
    let mut run = Run { backend, learner, course, stretch: 1, busy: Duration::ZERO };
    let (mut epochs, mut best) = (Vec::new(), None);
    for number in 1..=run.course.epochs.max(1) {
        let loss = run.epoch(number, monitor)?;
        let steps = run.learner.step.steps_taken();
        let (validation, validation_loss) = match monitor.validate() {
            Err(Error::Overflow(_)) => return Err(Error::Diverged { epoch: number, step: steps }),
            other => other?.unzip(),
        };
        epochs.push(Epoch {
            number,
            steps,
            seconds: start.elapsed().as_secs_f64(),
            loss,
            validation,
        });
        if let Some(loss) = validation_loss
            && best.as_ref().is_none_or(|&(least, _, _)| loss < least)
        {
            // NaN becomes infinity, which a later epoch can beat.
            best = Some((loss.min(f64::INFINITY), number, weights()?));
        }
        monitor.lap(Stage::Validation);
        let stale = best.as_ref().map_or(0, |&(_, best, _)| number - best);
        let is_patient = run.course.patience.is_none_or(|patience| stale < patience.max(1));
        if monitor.report(Event::Finished(&epochs[number - 1])).is_break() || !is_patient {
            break;
        }
    }

    let rows_per_second =
        run.course.rows.len() as f64 * epochs.len() as f64 / run.busy.as_secs_f64();
    let (number, kept_weights) =
        best.map_or_else(|| weights().map(|x| (epochs.len(), x)), |best| Ok((best.1, best.2)))?;
    let kept = epochs[number - 1].clone();
    if number == epochs.len() && run.course.loss_scale.is_finite() {
        // No loss has yet been measured after the last update. This step's own update is undone below.
        let batch = run.course.rows.iter().take(run.course.batch).copied().collect();
        run.checked_steps(number, &Order::new(batch, backend)?)?;
    }
    for (variable, value) in variables.iter().zip(kept_weights) {
        if !is_finite(&value)? {
            return Err(Error::Diverged { epoch: number, step: kept.steps });
        }
        variable.set(value)?;
    }
    Ok(History { epochs, kept, rows_per_second })
}

struct Run<'a> {
    backend: &'a Backend,
    learner: Learner,
    course: Course,
    /// The steps to take between reports.
    stretch: usize,
    /// The time spent in steps.
    busy: Duration,
}

impl Run<'_> {
    /// Returns the mean loss over the rows.
    fn epoch(&mut self, number: usize, monitor: &mut impl Monitor) -> Result<f64> {
        let (mut rows, batch) = (self.course.rows.clone(), self.course.batch);
        if let Some(seed) = self.course.shuffle {
            Key::new(seed, number as u64, SHUFFLE_STREAM).shuffle(&mut rows);
        }
        let order = Order::new(rows, self.backend)?;
        monitor.lap(Stage::Preparing);
        let (mut done, mut losses) = (0, Vec::new());
        while done < order.count() {
            let (start, rows) =
                (Instant::now(), (order.count() - done).min(self.stretch.saturating_mul(batch)));
            let latest = self.checked_steps(number, &order.slice(done..done + rows)?)?;
            let elapsed = start.elapsed();
            self.busy += elapsed;
            let fitting = latest.len() as f64 * REPORT_INTERVAL.div_duration_f64(elapsed);
            self.stretch = self.stretch.max(fitting as usize);
            let _ = monitor.report(Event::Advanced {
                rows,
                loss: total_over_rows(&latest, batch, rows) / rows as f64,
            });
            losses.extend(latest);
            done += rows;
        }
        monitor.lap(Stage::Update);
        Ok(total_over_rows(&losses, batch, done) / done as f64)
    }

    fn checked_steps(&mut self, epoch: usize, order: &Order) -> Result<Vec<f32>> {
        let before = self.learner.step.steps_taken();
        let losses = self.learner.learn(order)?;
        if before == 0 {
            if !losses[0].is_finite() {
                return Err(Error::BadStart);
            }
            self.course.loss_scale = self.course.loss_scale.max(losses[0].abs());
        }
        let limit = self.course.loss_scale * DIVERGENCE_FACTOR;
        match losses.iter().position(|loss| !loss.is_finite() || *loss > limit) {
            Some(at) => Err(Error::Diverged { epoch, step: before + at as u64 + 1 }),
            None => Ok(losses),
        }
    }
}
