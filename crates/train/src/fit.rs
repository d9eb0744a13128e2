//! The training loop.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rushlight_autograd::Precision;
use rushlight_autograd::random::Key;
use rushlight_data::{Encoding, Labelled, Target};
use rushlight_engine::{Backend, Order};
use rushlight_nn::Module;

use crate::model::Scorer;
use crate::model_file::{WeightsFile, is_finite};
use crate::split::split;
use crate::{Error, Learner, Model, Objective, Result, Scores, Settings};

const SHUFFLE_STREAM: u32 = u32::MAX - 2;
/// How often a long epoch reports. Where an epoch is cut does not change its result.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// A loss this many times any that the start or the targets can explain has run away.
const DIVERGENCE_FACTOR: f32 = 1e4;

/// What to learn from, and how.
#[derive(Debug)]
pub struct Job {
    /// The encoding that made the data.
    pub encoding: Encoding,
    /// The rows to learn from.
    pub data: Labelled,
    /// The rows by which the best epoch is chosen.
    pub validation: Validation,
    /// A safetensors file of weights to start from.
    pub init: Option<PathBuf>,
    /// The network and its training.
    pub settings: Settings,
}

/// Where the validation rows come from.
#[derive(Debug)]
pub enum Validation {
    /// This share of the data. With none, the last epoch is kept.
    Share(f64),
    /// Other data.
    Rows(Labelled),
}

/// What a run reports as it goes.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are what their names say")]
pub enum Event<'a> {
    /// The step is compiled, and will go over `rows` in each epoch.
    Started { rows: usize, epochs: usize, batch: usize },
    /// More rows have been trained on, with this mean loss.
    Advanced { rows: usize, loss: f64 },
    /// An epoch has been trained and validated.
    Finished(&'a Epoch),
}

/// The record of one epoch.
#[derive(Clone, Debug)]
pub struct Epoch {
    /// From 1.
    pub number: usize,
    /// The steps taken by its end.
    pub steps: u64,
    /// The time since the first step.
    pub seconds: f64,
    /// The mean training loss over its rows.
    pub loss: f64,
    /// The scores of the weights at its end.
    pub validation: Option<Scores>,
}

/// A finished run.
#[derive(Debug)]
pub struct Fitted {
    /// With the weights of the kept epoch.
    pub model: Model,
    /// Every epoch.
    pub epochs: Vec<Epoch>,
    /// The epoch with the least validation loss, or else the last.
    pub kept: Epoch,
    /// The rows trained on, over the time spent in steps.
    pub rows_per_second: f64,
}

/// Trains a network. Validation is in f32, whatever the precision of training.
pub fn fit(backend: &Backend, job: Job, report: &mut dyn FnMut(Event)) -> Result<Fitted> {
    let Job { encoding, data, validation, init, settings } = job;
    let network = Learner::network(&settings, encoding.width(), encoding.target.width())?;
    init.map(|path| WeightsFile::read(&path)?.load_into(&network)).transpose()?;
    let model = Model {
        encoding,
        network,
        hidden: settings.hidden.clone(),
        activation: settings.activation,
    };

    let share = if let Validation::Share(share) = validation { share } else { 0.0 };
    let (rows, held_out) = split(&data, &model.encoding.target, share, settings.seed);
    let batch = settings.batch_for(rows.len());
    let epochs = settings.epochs_for(rows.len().div_ceil(batch)).max(1);
    let steps = (epochs as u64).saturating_mul(rows.len().div_ceil(batch) as u64);
    let (targets, objective, loss_scale) = training_targets(&model.encoding.target, &data.targets);
    let learner = Learner::new(
        backend,
        &model.network,
        (data.features, targets, objective),
        &settings,
        (batch, steps),
    )?;

    let exact = backend.with_precision(Precision::F32);
    let scorer = match validation {
        Validation::Rows(other) => Some(Scorer::of_all(&exact, &model, other)?),
        Validation::Share(_) if held_out.is_empty() => None,
        Validation::Share(_) => {
            Some(Scorer::new(&exact, &model, &learner.inputs, &data.targets, held_out)?)
        }
    };
    report(Event::Started { rows: rows.len(), epochs, batch });
    let run = Loop {
        backend,
        settings: &settings,
        learner,
        rows,
        batch,
        stretch: 1,
        loss_scale,
        busy: Duration::ZERO,
        report,
    };
    run.train(model, scorer, epochs)
}

/// The targets as the loss takes them, and about the largest loss that they could explain.
fn training_targets(target: &Target, values: &[f64]) -> (Vec<f32>, Objective, f32) {
    match target {
        Target::Classes { .. } => {
            (values.iter().map(|&class| class as f32).collect(), Objective::Classes, 1.0)
        }
        Target::Number { scaling, .. } => {
            let scaled: Vec<_> = values.iter().map(|&value| scaling.apply(value)).collect();
            let largest = scaled.iter().map(|value| value * value).fold(1.0, f32::max);
            (scaled, Objective::Numbers, largest)
        }
    }
}

struct Loop<'a> {
    backend: &'a Backend,
    settings: &'a Settings,
    learner: Learner,
    rows: Vec<u32>,
    batch: usize,
    /// The steps to take between reports.
    stretch: usize,
    loss_scale: f32,
    /// The time spent in steps.
    busy: Duration,
    report: &'a mut dyn FnMut(Event),
}

impl Loop<'_> {
    fn train(mut self, model: Model, mut scorer: Option<Scorer>, count: usize) -> Result<Fitted> {
        let (start, parameters) = (Instant::now(), model.network.parameters());
        let mut epochs: Vec<Epoch> = Vec::new();
        let (mut kept, mut kept_weights) = (0, Vec::new());
        for number in 1..=count {
            let loss = self.epoch(number)?;
            let steps = self.learner.step().steps_taken();
            let validation = match scorer.as_mut().map(Scorer::score).transpose() {
                Err(Error::Overflow(_)) => return Err(self.diverged(number, steps)),
                other => other?,
            };
            epochs.push(Epoch {
                number,
                steps,
                seconds: start.elapsed().as_secs_f64(),
                loss,
                validation,
            });
            let is_best = match (validation, epochs[kept].validation) {
                (Some(now), Some(best)) => number == 1 || now.loss() < best.loss(),
                _ => number == count,
            };
            if is_best {
                kept = number - 1;
                kept_weights = parameters.iter().map(|x| x.value()).collect::<Result<_, _>>()?;
            }
            (self.report)(Event::Finished(&epochs[number - 1]));
        }
        let kept = epochs[kept].clone();
        for (parameter, value) in parameters.iter().zip(kept_weights) {
            if !is_finite(&value)? {
                return Err(self.diverged(kept.number, kept.steps));
            }
            parameter.set(value)?;
        }
        let rows_per_second = self.rows.len() as f64 * count as f64 / self.busy.as_secs_f64();
        Ok(Fitted { model, epochs, kept, rows_per_second })
    }

    /// Returns the mean loss over the rows.
    fn epoch(&mut self, number: usize) -> Result<f64> {
        let mut rows = self.rows.clone();
        if self.settings.shuffle {
            Key::new(self.settings.seed, number as u64, SHUFFLE_STREAM).shuffle(&mut rows);
        }
        let order = Order::new(rows, self.backend)?;
        let (mut done, mut total) = (0, 0.0);
        while done < order.count() {
            let rows = (order.count() - done).min(self.stretch.saturating_mul(self.batch));
            let (start, steps_before) = (Instant::now(), self.learner.step().steps_taken());
            let losses = self.learner.learn(&order.slice(done..done + rows)?)?;
            let elapsed = start.elapsed();
            self.busy += elapsed;
            self.stretch = (losses.len() as f64 * REPORT_INTERVAL.div_duration_f64(elapsed))
                .ceil()
                .max(self.stretch as f64) as usize;

            if steps_before == 0 {
                self.loss_scale = self.loss_scale.max(losses[0]);
            }
            let limit = self.loss_scale * DIVERGENCE_FACTOR;
            if let Some(at) = losses.iter().position(|loss| !loss.is_finite() || *loss > limit) {
                return Err(self.diverged(number, steps_before + at as u64 + 1));
            }
            let before = total;
            for (step, &loss) in losses.iter().enumerate() {
                total += f64::from(loss) * self.batch.min(rows - step * self.batch) as f64;
            }
            done += rows;
            (self.report)(Event::Advanced { rows, loss: (total - before) / rows as f64 });
        }
        Ok(total / done as f64)
    }

    fn diverged(&self, epoch: usize, step: u64) -> Error {
        Error::Diverged { epoch, step, rate: self.settings.rate() }
    }
}
