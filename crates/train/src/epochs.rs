//! The loop over epochs, for the command line and the library alike. Members go through it side by side.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rushlight_engine::{Backend, Order, Step};

use crate::pupil::{Course, Pupil};
use crate::{Event, History, Learner, Result, Stage};

/// How often a long epoch reports. Where an epoch is cut does not change its result.
pub const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// The result of validation with its loss, if there are rows to validate on.
pub type Validated<V> = Result<Option<(V, f64)>>;

/// What happens between epochs.
pub trait Monitor {
    type Validation: Clone;

    /// One result for each member. Those that are not `wanted` need not be validated.
    fn validate(&mut self, wanted: &[bool]) -> Result<Vec<Validated<Self::Validation>>>;

    /// The time since the last call went on this stage.
    fn lap(&mut self, _: Stage) {}

    /// A break at the end of an epoch ends the run.
    fn report(&mut self, event: Event<Self::Validation>) -> ControlFlow<()>;

    /// Sees the members at a place from which they could go on, and when they have all stopped.
    fn pause(&mut self, _: &[Pupil<Self::Validation>], _: &[Step]) -> Result<()> {
        Ok(())
    }

    /// About the longest time between pauses.
    fn interval(&self) -> Duration {
        REPORT_INTERVAL
    }

    /// Whether the others go on when a member diverges.
    fn bears_failures(&self) -> bool {
        false
    }
}

/// Trains a pupil with each of the learner's steps, and leaves each with the weights of its kept epoch.
pub fn train<M: Monitor>(
    backend: &Backend,
    learner: Learner,
    pupils: Vec<Pupil<M::Validation>>,
    monitor: &mut M,
) -> Result<Vec<Result<History<M::Validation>>>> {
    let Course { ref rows, epochs, batch, .. } = pupils[0].course;
    let done = pupils.iter().map(|pupil| pupil.progress.rows_trained()).sum();
    let _ = monitor.report(Event::Started { rows: rows.len(), epochs, batch, done });
    let finished = pupils.iter().filter_map(|pupil| pupil.progress.epochs.last());
    let (start, earlier_seconds) =
        (Instant::now(), finished.map(|x| x.seconds).fold(0.0, f64::max));
    // A member that stopped before it was resumed has only its kept weights.
    for pupil in pupils.iter().filter(|pupil| !pupil.is_learning()) {
        pupil
            .variables
            .iter()
            .zip(&pupil.kept_weights)
            .try_for_each(|(x, value)| x.set(value.clone()))?;
    }
    let mut class = Class { backend, learner, pupils, monitor, start, earlier_seconds, stretch: 1 };
    while class.pupils.iter().any(Pupil::is_learning) {
        if !class.take_steps()? {
            class.end_epoch()?;
        }
        if let Some(failed) = class.pupils.iter().position(Pupil::has_failed)
            && !class.monitor.bears_failures()
        {
            class.pupils.remove(failed).into_history()?;
        }
        if class.pupils.iter().any(Pupil::is_learning) {
            class.monitor.pause(&class.pupils, &class.learner.steps)?;
        }
    }
    class.finish()
}

struct Class<'a, M: Monitor> {
    backend: &'a Backend,
    learner: Learner,
    pupils: Vec<Pupil<M::Validation>>,
    monitor: &'a mut M,
    start: Instant,
    /// Of the epochs before it was resumed.
    earlier_seconds: f64,
    /// The steps to take between reports.
    stretch: usize,
}

impl<M: Monitor> Class<'_, M> {
    /// Returns whether the epoch had any left.
    fn take_steps(&mut self) -> Result<bool> {
        let orders =
            self.pupils.iter_mut().map(|pupil| pupil.next_rows(self.stretch, self.backend));
        let orders = orders.collect::<Result<Vec<_>>>()?;
        let Some(first) = orders.iter().position(Option::is_some) else { return Ok(false) };
        self.monitor.lap(Stage::Preparing);

        let start = Instant::now();
        let losses = self.learner.learn(&orders)?;
        let elapsed = start.elapsed();
        let fitting =
            losses[first].len() as f64 * self.monitor.interval().div_duration_f64(elapsed);
        self.stretch = self.stretch.max(fitting as usize);

        let (epoch, mut rows, mut total) = (self.pupils[first].epoch(), 0, 0.0);
        for ((pupil, order), losses) in self.pupils.iter_mut().zip(&orders).zip(losses) {
            let Some(taken) = order.as_ref().map(Order::count) else { continue };
            if let Some(own) = pupil.advance(taken, &losses, elapsed.as_secs_f64()) {
                (rows, total) = (rows + taken, total + own);
            }
        }
        let _ = self.monitor.report(Event::Advanced { epoch, rows, loss: total / rows as f64 });
        self.monitor.lap(Stage::Update);
        Ok(true)
    }

    fn end_epoch(&mut self) -> Result<()> {
        let wanted: Vec<_> = self.pupils.iter().map(Pupil::is_learning).collect();
        let validations = self.monitor.validate(&wanted)?;
        let (seconds, mut epochs) =
            (self.earlier_seconds + self.start.elapsed().as_secs_f64(), Vec::new());
        for (pupil, validation) in self.pupils.iter_mut().zip(validations) {
            if pupil.is_learning() {
                epochs.extend(pupil.end_epoch(validation, seconds)?);
            }
        }
        self.monitor.lap(Stage::Validation);
        if !epochs.is_empty() && self.monitor.report(Event::Finished(&epochs)).is_break() {
            self.pupils.iter_mut().try_for_each(Pupil::stop)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Result<History<M::Validation>>>> {
        // One more step shows whether the last update ran away. Its own update is undone.
        let orders = self.pupils.iter().map(|pupil| pupil.last_trial(self.backend));
        let losses = self.learner.learn(&orders.collect::<Result<Vec<_>>>()?)?;
        self.pupils.iter_mut().zip(losses).for_each(|(x, losses)| x.check(&losses, x.epoch() - 1));
        self.monitor.pause(&self.pupils, &self.learner.steps)?;
        Ok(self.pupils.into_iter().map(Pupil::into_history).collect())
    }
}
