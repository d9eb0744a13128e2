//! Trains a model's members side by side, each on its own rows.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rushlight_autograd::Precision;
use rushlight_data::Target;
use rushlight_engine::{Backend, Step};

use crate::budget;
use crate::compiling::beside;
use crate::epochs::{self, Monitor, REPORT_INTERVAL, Validated};
use crate::pupil::{Course, Pupil};
use crate::scorer::{Rows, Scorer};
use crate::{
    Error, Event, Examples, History, Keeper, Learner, Network, Predictions, Profile, Result,
    Scores, Settings, Stage, weight_bytes,
};

/// More members than this, or more bytes of their weights, gain nothing from training at once, and
/// take turns to save memory.
const LARGEST_CLASS: usize = 64;
const CLASS_WEIGHT_BYTES: f64 = 256e6;

/// Hears what the members are doing.
pub type Report<'a> = dyn FnMut(Event<Scores>) + 'a;

/// What all members share.
pub struct Lessons<'a> {
    pub examples: &'a Examples,
    pub target: &'a Target,
    /// About the largest loss that the targets could explain.
    pub loss_scale: f32,
    pub interrupt: &'a AtomicBool,
}

/// Those who follow the members' training.
pub struct Watchers<'a, 'b> {
    pub profile: &'a mut Profile,
    pub report: &'a mut Report<'b>,
    pub keeper: Option<&'a mut Keeper>,
}

/// One member's rows.
pub struct Share {
    pub training: Vec<u32>,
    pub validation: Option<Rows>,
}

pub struct Trained {
    pub history: History<Scores>,
    /// On its validation rows, with the weights that it kept.
    pub predictions: Option<Predictions>,
}

impl Lessons<'_> {
    /// A member's result depends on its own network, rows and index, and without a deadline on no
    /// other's. Only in a sweep can one fail alone.
    pub fn train(
        &self,
        backend: &Backend,
        (networks, shares): (&[Network], &[Share]),
        settings: &Settings,
        watchers: &mut Watchers,
    ) -> Result<Vec<Result<Trained>>> {
        let fitting = (CLASS_WEIGHT_BYTES / weight_bytes(&networks[0].widths)) as usize;
        let (all, size) = (networks.len(), fitting.clamp(1, LARGEST_CLASS));
        let mut trained = Vec::new();
        for class in networks.chunks(size).zip(shares.chunks(size)) {
            let (now, first) = (Instant::now(), trained.len());
            let part = class.0.len() as f64 / (all - first) as f64;
            let deadline =
                settings.deadline.map(|x| now + x.saturating_duration_since(now).mul_f64(part));
            let settings = Settings { deadline, ..settings.clone() };
            trained.extend(self.train_class(backend, (first, class), &settings, watchers)?);
        }
        Ok(trained)
    }

    /// Of the members from the `first` on.
    fn train_class(
        &self,
        backend: &Backend,
        (first, (networks, shares)): (usize, (&[Network], &[Share])),
        settings: &Settings,
        watchers: &mut Watchers,
    ) -> Result<Vec<Result<Trained>>> {
        let plan =
            |(index, share): (_, &Share)| (settings.of_member(index), share.training.clone());
        let mut plans: Vec<_> = (first..).zip(shares).map(plan).collect();
        let keeper = watchers.keeper.as_deref();
        let earlier: Vec<_> =
            (first..).map_while(|index| keeper?.earlier_progress(index)).collect();
        let learner = || {
            match settings.deadline {
                Some(deadline) if earlier.is_empty() => {
                    budget::shorten(
                        &mut plans,
                        backend,
                        (networks, shares),
                        self.examples,
                        deadline,
                    )?;
                }
                Some(_) => plans.iter_mut().zip(earlier).for_each(|(plan, x)| {
                    budget::cut(plan, (x.planned_rows, x.batch, x.planned_epochs));
                }),
                None => {}
            }
            let members = networks.iter().zip(&plans).map(|(x, (own, rows))| (x, own, rows.len()));
            Learner::new(backend, self.examples, members)
        };
        let scorer = || {
            let rows = shares.iter().map(|share| share.validation.as_ref()).collect();
            Scorer::new(&backend.with_precision(Precision::F32), networks, self.target, rows)
        };
        let (scorer, mut learner) = beside(backend, scorer, learner)?;
        watchers.profile.lap(Stage::Compiling);

        let mut pupils: Vec<_> =
            networks.iter().zip(plans).map(|(x, plan)| self.pupil(x, plan)).collect();
        if let Some(keeper) = keeper {
            keeper.restore(first, &mut pupils, &mut learner.steps)?;
        }
        let mut monitor = Scoring { scorer, settings, first, interrupt: self.interrupt, watchers };
        let histories = epochs::train(backend, learner, pupils, &mut monitor)?;
        let wanted: Vec<_> = histories.iter().map(Result::is_ok).collect();
        let results = histories.into_iter().zip(monitor.scorer.predict(&wanted)?);
        monitor.lap(Stage::Validation);
        Ok(results.map(|(history, x)| Ok(Trained { history: history?, predictions: x? })).collect())
    }

    fn pupil(&self, network: &Network, (settings, rows): (Settings, Vec<u32>)) -> Pupil<Scores> {
        let (batch, epochs, _) = settings.course_for(rows.len());
        let (shuffle, patience) = (settings.shuffle.then_some(settings.seed), settings.patience);
        let course = Course { rows, batch, epochs, shuffle, patience, loss_scale: self.loss_scale };
        Pupil::new(course, network.parameters.all())
    }
}

struct Scoring<'a, 'b, 'c> {
    scorer: Scorer<'a>,
    settings: &'a Settings,
    /// The index of the first member.
    first: usize,
    interrupt: &'a AtomicBool,
    watchers: &'a mut Watchers<'b, 'c>,
}

impl Monitor for Scoring<'_, '_, '_> {
    type Validation = Scores;

    fn validate(&mut self, wanted: &[bool]) -> Result<Vec<Validated<Scores>>> {
        let with_loss = |scores: Result<Option<Scores>>| Ok(scores?.map(|x| (x, x.loss())));
        Ok(self.scorer.score(wanted)?.into_iter().map(with_loss).collect())
    }

    fn lap(&mut self, stage: Stage) {
        self.watchers.profile.lap(stage);
    }

    fn report(&mut self, event: Event<Scores>) -> ControlFlow<()> {
        (self.watchers.report)(event);
        match self.settings.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn pause(&mut self, pupils: &[Pupil<Scores>], steps: &[Step]) -> Result<()> {
        let is_interrupted = self.interrupt.load(Ordering::Relaxed);
        if let Some(keeper) = &mut self.watchers.keeper {
            keeper.check()?;
            let is_due = keeper.is_due() && !is_interrupted;
            if is_due || is_interrupted || !pupils.iter().any(Pupil::is_learning) {
                keeper.note(self.first, pupils, steps)?;
                if is_due {
                    keeper.save()?;
                }
                self.lap(Stage::Saving);
            }
        }
        if is_interrupted { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn interval(&self) -> Duration {
        self.watchers
            .keeper
            .iter()
            .filter_map(|keeper| keeper.every)
            .fold(REPORT_INTERVAL, Duration::min)
    }

    fn bears_failures(&self) -> bool {
        self.settings.is_sweep
    }
}
