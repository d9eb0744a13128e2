//! The loop over epochs, for the command line and the library alike. Members go through it side by side.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rushlight_engine::{Backend, Order};

use crate::pupil::{Course, Pupil};
use crate::{Event, History, Learner, Result, Stage};

/// How often a long epoch reports. Where an epoch is cut does not change its result.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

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
    let _ = monitor.report(Event::Started { rows: rows.len(), epochs, batch });
    let (start, busy) = (Instant::now(), Duration::ZERO);
    let mut class = Class { backend, learner, pupils, monitor, start, busy, stretch: 1 };
    while class.pupils.iter().any(Pupil::is_learning) {
        if !class.take_steps()? {
            class.end_epoch()?;
        }
        if let Some(failed) = class.pupils.iter().position(Pupil::has_failed)
            && !class.monitor.bears_failures()
        {
            class.pupils.remove(failed).into_history(0.0)?;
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
    /// The time spent in steps.
    busy: Duration,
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
        self.busy += elapsed;
        let fitting = losses[first].len() as f64 * REPORT_INTERVAL.div_duration_f64(elapsed);
        self.stretch = self.stretch.max(fitting as usize);

        let (epoch, mut rows, mut total) = (self.pupils[first].epoch(), 0, 0.0);
        for ((pupil, order), losses) in self.pupils.iter_mut().zip(&orders).zip(losses) {
            let Some(taken) = order.as_ref().map(Order::count) else { continue };
            let own = pupil.advance(taken, &losses);
            if !pupil.has_failed() {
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
        let (seconds, mut epochs) = (self.start.elapsed().as_secs_f64(), Vec::new());
        for (pupil, validation) in self.pupils.iter_mut().zip(validations) {
            if pupil.is_learning() {
                epochs.extend(pupil.end_epoch(validation, seconds)?);
            }
        }
        self.monitor.lap(Stage::Validation);
        if !epochs.is_empty() && self.monitor.report(Event::Finished(&epochs)).is_break() {
            self.pupils.iter_mut().for_each(|pupil| pupil.progress.has_stopped = true);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Result<History<M::Validation>>>> {
        // One more step shows whether the last update ran away. Its own update is undone.
        let orders = self.pupils.iter_mut().map(|pupil| pupil.settle(self.backend));
        let losses = self.learner.learn(&orders.collect::<Result<Vec<_>>>()?)?;
        let history = |(mut pupil, losses): (Pupil<_>, Vec<_>)| {
            pupil.check(&losses, pupil.epoch() - 1);
            pupil.into_history(self.busy.as_secs_f64())
        };
        Ok(self.pupils.into_iter().zip(losses).map(history).collect())
    }
}
