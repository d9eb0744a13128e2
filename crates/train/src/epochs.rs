//! The loop over epochs, for the command line and the library alike. Members go through it side by side,
//! and so do ranks: whatever decides the loop's next turn is first pooled among them.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use rushlight_engine::{Backend, Order, Step};
use serde::{Deserialize, Serialize};

use crate::pupil::{Course, Pupil};
use crate::ranks::{Division, Message};
use crate::{Event, History, Learner, Result, Stage};

/// How often a long epoch reports. Where an epoch is cut does not change its result.
pub const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// The result of validation with its loss, if there are rows to validate on.
pub type Validated<V> = Result<Option<(V, f64)>>;

/// What happens between epochs.
pub trait Monitor {
    type Validation: Clone + Message;

    /// One result for each member. Those that are not `wanted` need not be validated.
    fn validate(&mut self, wanted: &[bool]) -> Result<Vec<Validated<Self::Validation>>>;

    /// The time since the last call went on this stage.
    fn lap(&mut self, _: Stage) {}

    /// A break at the end of an epoch ends the run.
    fn report(&mut self, event: Event<Self::Validation>) -> ControlFlow<()>;

    /// Sees the members at a place from which they could go on, and last when they have all stopped.
    fn pause(&mut self, _: &[Pupil<Self::Validation>], _: &[Step], _is_last: bool) -> Result<()> {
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
    (backend, division): (&Backend, Division),
    learner: Learner,
    pupils: Vec<Pupil<M::Validation>>,
    monitor: &mut M,
) -> Result<Vec<Result<History<M::Validation>>>> {
    let done = division.pooled(pupils.iter().map(|pupil| pupil.progress.rows_trained()).collect());
    if let Some(&Course { ref rows, epochs, batch, .. }) = pupils.first().map(|x| &x.course) {
        let done = done.into_iter().sum();
        let _ = monitor.report(Event::Started { rows: rows.len(), epochs, batch, done });
    }
    let finished = pupils.iter().filter_map(|pupil| pupil.progress.epochs.last());
    let (start, earlier_seconds) =
        (Instant::now(), finished.map(|x| x.seconds).fold(0.0, f64::max));
    let mut class =
        Class { backend, division, learner, pupils, monitor, start, earlier_seconds, stretch: 1 };
    let mut is_learning = class.is_learning();
    while is_learning {
        if !class.take_steps()? {
            class.end_epoch()?;
        }
        if let Some(failed) = class.pupils.iter().position(Pupil::has_failed)
            && !class.monitor.bears_failures()
        {
            class.pupils.remove(failed).into_history()?;
        }
        is_learning = class.is_learning();
        if is_learning {
            class.monitor.pause(&class.pupils, &class.learner.steps, false)?;
        }
    }
    class.finish()
}

/// What one member did in a stretch of steps.
#[derive(Serialize, Deserialize)]
struct Stride {
    epoch: usize,
    rows: usize,
    total_loss: f64,
    /// The steps that would have filled the time between reports.
    fitting: usize,
}

/// This rank's members of those that train side by side.
struct Class<'a, M: Monitor> {
    backend: &'a Backend,
    division: Division,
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
    fn is_learning(&self) -> bool {
        self.division.ranks.any(self.pupils.iter().any(Pupil::is_learning))
    }

    /// Returns whether the epoch had any left.
    fn take_steps(&mut self) -> Result<bool> {
        let orders =
            self.pupils.iter_mut().map(|pupil| pupil.next_rows(self.stretch, self.backend));
        let orders = orders.collect::<Result<Vec<_>>>()?;
        self.monitor.lap(Stage::Preparing);

        let start = Instant::now();
        let losses = self.learner.learn(&orders)?;
        let elapsed = start.elapsed();
        let times = self.monitor.interval().div_duration_f64(elapsed);
        let members = self.pupils.iter_mut().zip(&orders).zip(losses);
        let strides = members.filter_map(|((pupil, order), losses)| {
            let (epoch, taken) = (pupil.epoch(), order.as_ref().map(Order::count)?);
            let total = pupil.advance(taken, &losses, elapsed.as_secs_f64());
            let (rows, total_loss) = total.map_or((0, 0.0), |total| (taken, total));
            Some(Stride {
                epoch,
                rows,
                total_loss,
                fitting: (losses.len() as f64 * times) as usize,
            })
        });
        let strides = self.division.pooled(strides.collect());
        let Some(&Stride { epoch, fitting, .. }) = strides.first() else { return Ok(false) };
        self.stretch = self.stretch.max(fitting);

        let rows = strides.iter().map(|stride| stride.rows).sum();
        let loss = strides.iter().map(|stride| stride.total_loss).sum::<f64>() / rows as f64;
        let _ = self.monitor.report(Event::Advanced { epoch, rows, loss });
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
        let epochs = self.division.pooled(epochs);
        self.monitor.lap(Stage::Validation);
        let is_over =
            !epochs.is_empty() && self.monitor.report(Event::Finished(&epochs)).is_break();
        if self.division.ranks.any(is_over) {
            self.pupils.iter_mut().try_for_each(Pupil::stop)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Result<History<M::Validation>>>> {
        // One more step shows whether the last update ran away. Its own update is undone.
        let orders = self.pupils.iter().map(|pupil| pupil.last_trial(self.backend));
        let losses = self.learner.learn(&orders.collect::<Result<Vec<_>>>()?)?;
        self.pupils.iter_mut().zip(losses).for_each(|(x, losses)| x.check(&losses, x.epoch() - 1));
        self.monitor.pause(&self.pupils, &self.learner.steps, true)?;
        Ok(self.pupils.into_iter().map(Pupil::into_history).collect())
    }
}
