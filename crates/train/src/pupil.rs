//! One member's way through its epochs.

use candle_core::Tensor as Data;
use rushlight_autograd::Variable;
use rushlight_autograd::random::Key;
use rushlight_engine::{Backend, Order};
use serde::{Deserialize, Serialize};

use crate::learner::{batch_totals, cycled};
use crate::weights::is_finite;
use crate::{Epoch, Error, History, Result};

const SHUFFLE_STREAM: u32 = u32::MAX - 2;
/// A loss this many times any that the start or the targets can explain has run away.
const DIVERGENCE_FACTOR: f32 = 1e4;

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

pub struct Pupil<V> {
    pub course: Course,
    /// Those that end with the values of the kept epoch.
    pub variables: Vec<Variable>,
    pub progress: Progress<V>,
    /// Those of the best epoch so far or, without validation, of the last once it has stopped.
    pub kept_weights: Vec<Data>,
    /// That of the present epoch, once it is drawn.
    order: Option<Order>,
}

/// How far a member has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress<V> {
    /// Those of its course, which a time limit may have cut.
    pub planned_rows: usize,
    pub planned_epochs: usize,
    pub batch: usize,
    pub epochs: Vec<Epoch<V>>,
    pub steps: u64,
    seconds_in_steps: f64,
    /// Of the present epoch.
    rows_done: usize,
    /// Over those rows.
    total_loss: f64,
    first_loss: f32,
    /// The epoch with the least validation loss, and that loss.
    best: Option<(usize, f64)>,
    pub has_stopped: bool,
    failure: Option<Failure>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Failure {
    BadStart,
    Diverged { epoch: usize, step: u64 },
}

impl<V> Progress<V> {
    /// Whether this is a place in `course`.
    pub fn fits(&self, Course { rows, batch, epochs, .. }: &Course) -> bool {
        let finished = 1..=self.epochs.len();
        (self.planned_rows, self.batch, self.planned_epochs) == (rows.len(), *batch, *epochs)
            && self.rows_done <= rows.len()
            && self.epochs.iter().map(|epoch| epoch.number).eq(finished.clone())
            && self.best.is_none_or(|(best, _)| finished.contains(&best))
            && (!self.has_stopped || self.failure.is_some() || !self.epochs.is_empty())
    }

    /// Over all its epochs.
    pub fn rows_trained(&self) -> u64 {
        self.epochs.len() as u64 * self.planned_rows as u64 + self.rows_done as u64
    }
}

impl<V: Clone> Pupil<V> {
    pub fn new(course: Course, variables: Vec<Variable>) -> Self {
        let progress = Progress {
            planned_rows: course.rows.len(),
            planned_epochs: course.epochs,
            batch: course.batch,
            epochs: vec![],
            steps: 0,
            seconds_in_steps: 0.0,
            rows_done: 0,
            total_loss: 0.0,
            first_loss: 0.0,
            best: None,
            has_stopped: false,
            failure: None,
        };
        Self { course, variables, progress, kept_weights: vec![], order: None }
    }

    pub fn has_kept_weights(&self) -> bool {
        !self.has_failed() && (self.progress.best.is_some() || self.progress.has_stopped)
    }

    pub fn is_learning(&self) -> bool {
        !self.progress.has_stopped
    }

    pub fn has_failed(&self) -> bool {
        self.progress.failure.is_some()
    }

    /// The number of the present one.
    pub fn epoch(&self) -> usize {
        self.progress.epochs.len() + 1
    }

    /// Those of up to so many more `steps` of the present epoch, if it has more.
    pub fn next_rows(&mut self, steps: usize, backend: &Backend) -> Result<Option<Order>> {
        let Course { ref rows, batch, shuffle, .. } = self.course;
        let done = self.progress.rows_done;
        if !self.is_learning() || done == rows.len() {
            return Ok(None);
        }
        let order = self.order.take().map(Ok).unwrap_or_else(|| {
            let mut rows = rows.clone();
            if let Some(seed) = shuffle {
                Key::new(seed, self.epoch() as u64, SHUFFLE_STREAM).shuffle(&mut rows);
            }
            Order::new(rows, backend)
        })?;
        let end = rows.len().min(done.saturating_add(steps.saturating_mul(batch)));
        Ok(Some(self.order.insert(order).slice(done..end)?))
    }

    /// Takes in the losses of its next `rows`, and returns their total unless they have run away.
    pub fn advance(&mut self, rows: usize, losses: &[f32], seconds: f64) -> Option<f64> {
        if self.progress.steps == 0 {
            if !losses[0].is_finite() {
                self.fail(Failure::BadStart);
                return None;
            }
            self.progress.first_loss = losses[0];
        }
        self.check(losses, self.epoch());
        if self.has_failed() {
            return None;
        }
        let (before, progress) = (self.progress.total_loss, &mut self.progress);
        batch_totals(losses, self.course.batch, rows).for_each(|x| progress.total_loss += x);
        progress.rows_done += rows;
        progress.steps += losses.len() as u64;
        progress.seconds_in_steps += seconds;
        Some(progress.total_loss - before)
    }

    /// Fails if one of the next steps' losses has run away.
    pub fn check(&mut self, losses: &[f32], epoch: usize) {
        let Progress { first_loss, steps, .. } = self.progress;
        let limit = self.course.loss_scale.max(first_loss.abs()) * DIVERGENCE_FACTOR;
        if let Some(at) = losses.iter().position(|loss| !loss.is_finite() || *loss > limit) {
            self.fail(Failure::Diverged { epoch, step: steps + at as u64 + 1 });
        }
    }

    fn fail(&mut self, failure: Failure) {
        (self.progress.failure, self.progress.has_stopped) = (Some(failure), true);
    }

    /// Records the present epoch, whose `validation` comes with its loss, and decides whether to go on.
    pub fn end_epoch(
        &mut self,
        validation: Result<Option<(V, f64)>>,
        seconds: f64,
    ) -> Result<Option<Epoch<V>>> {
        let (number, steps) = (self.epoch(), self.progress.steps);
        let (validation, validation_loss) = match validation {
            Err(Error::Overflow(_)) => {
                self.fail(Failure::Diverged { epoch: number, step: steps });
                return Ok(None);
            }
            other => other?.unzip(),
        };
        if let Some(loss) = validation_loss
            && self.progress.best.is_none_or(|(_, least)| loss < least)
        {
            // NaN becomes infinity, which a later epoch can beat.
            self.progress.best = Some((number, loss.min(f64::INFINITY)));
            self.kept_weights = self.weights()?;
        }
        let (Course { epochs, patience, .. }, progress) = (&self.course, &mut self.progress);
        let loss = progress.total_loss / progress.rows_done as f64;
        progress.epochs.push(Epoch { number, steps, seconds, loss, validation });
        let stale = progress.best.map_or(0, |(best, _)| number - best);
        (progress.rows_done, progress.total_loss, self.order) = (0, 0.0, None);
        if number >= *epochs || patience.is_some_and(|most| stale >= most.max(1)) {
            self.stop()?;
        }
        Ok(self.progress.epochs.last().cloned())
    }

    /// At the end of an epoch.
    pub fn stop(&mut self) -> Result<()> {
        if !self.has_kept_weights() {
            self.kept_weights = self.weights()?;
        }
        self.progress.has_stopped = true;
        Ok(())
    }

    fn weights(&self) -> Result<Vec<Data>> {
        Ok(self.variables.iter().map(Variable::value).collect::<Result<_, _>>()?)
    }

    fn kept_epoch(&self) -> usize {
        self.progress.best.map_or(self.progress.epochs.len(), |(best, _)| best)
    }

    /// If no loss has been measured with the kept weights, a batch for that.
    pub fn last_trial(&self, backend: &Backend) -> Result<Option<Order>> {
        let Course { ref rows, batch, loss_scale, .. } = self.course;
        let is_untried = self.kept_epoch() == self.progress.epochs.len() && loss_scale.is_finite();
        (is_untried && !self.has_failed()).then(|| cycled(rows, (batch, 1), backend)).transpose()
    }

    /// Gives the variables the kept weights.
    pub fn into_history(self) -> Result<History<V>> {
        match self.progress.failure {
            Some(Failure::BadStart) => return Err(Error::BadStart),
            Some(Failure::Diverged { epoch, step }) => return Err(Error::Diverged { epoch, step }),
            None => {}
        }
        let rows_per_second = self.progress.rows_trained() as f64 / self.progress.seconds_in_steps;
        let (number, epochs) = (self.kept_epoch(), self.progress.epochs);
        let kept = epochs[number - 1].clone();
        for (variable, value) in self.variables.iter().zip(self.kept_weights) {
            if !is_finite(&value)? {
                return Err(Error::Diverged { epoch: number, step: kept.steps });
            }
            variable.set(value)?;
        }
        Ok(History { rows_per_second, epochs, kept })
    }
}
