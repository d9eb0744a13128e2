//! Trains a model's members side by side, each on its own rows.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rushlight_autograd::Precision;
use rushlight_data::Target;
use rushlight_engine::{Backend, Step};
use serde::{Deserialize, Serialize};

use crate::budget::{self, Plan};
use crate::compiling::beside;
use crate::epochs::{self, Monitor, REPORT_INTERVAL, Validated};
use crate::pupil::{Course, Pupil};
use crate::ranks::{Division, Parcel};
use crate::scorer::{Rows, Scorer};
use crate::{
    Error, Event, Examples, History, Keeper, Learner, Network, Predictions, Profile, Result,
    Scores, Settings, Stage, weight_bytes,
};

/// More members than this, or more bytes of their weights, gain nothing from training at once on one
/// rank, and take turns to save memory.
const LARGEST_CLASS: usize = 64;
const CLASS_WEIGHT_BYTES: f64 = 256e6;

/// Hears what the members are doing.
pub type Report<'a> = dyn FnMut(Event<Scores>) + 'a;

/// What all members share.
#[derive(Clone, Copy)]
pub struct Lessons<'a> {
    pub examples: &'a Examples,
    pub target: &'a Target,
    /// About the largest loss that the targets could explain.
    pub loss_scale: f32,
    pub interrupt: &'a AtomicBool,
    pub division: Division,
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

impl Share {
    fn validation_rows(&self) -> usize {
        self.validation.as_ref().map_or(0, |rows| rows.targets.len())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Trained {
    pub history: History<Scores>,
    /// On its validation rows, with the weights that it kept.
    pub predictions: Option<Predictions>,
}

/// Where a member's loss ran away.
#[derive(Serialize, Deserialize)]
pub struct Divergence {
    epoch: usize,
    step: u64,
}

impl From<Divergence> for Error {
    fn from(Divergence { epoch, step }: Divergence) -> Self {
        Self::Diverged { epoch, step }
    }
}

/// How a member's training ended.
pub type Ending = Result<Trained, Divergence>;

impl Lessons<'_> {
    /// A member's result depends on its own network, rows and index, and without a deadline on no
    /// other's, nor on the ranks that share out members. Only in a sweep can one fail alone.
    ///
    /// The leader gets every member's ending and weights.
    pub fn train(
        &self,
        backend: &Backend,
        members @ (networks, _): (&[Network], &[Share]),
        settings: &Settings,
        watchers: &mut Watchers,
    ) -> Result<Vec<Ending>> {
        let fitting = (CLASS_WEIGHT_BYTES / weight_bytes(&networks[0].widths)) as usize;
        let (all, ranks) = (networks.len(), self.division.by_members());
        let at_once = fitting.clamp(1, LARGEST_CLASS).min(all);
        let (backend, size) = (&backend.planning_for(at_once), at_once * ranks.count);
        let mut endings = Vec::new();
        for class in (0..all).step_by(size).map(|first| first..all.min(first + size)) {
            let (now, part) = (Instant::now(), class.len() as f64 / (all - class.start) as f64);
            let deadline =
                settings.deadline.map(|x| now + x.saturating_duration_since(now).mul_f64(part));
            let settings = Settings { deadline, ..settings.clone() };
            let own = self.train_class(backend, (class.clone(), members), &settings, watchers)?;
            endings.extend(self.hand_in(own, networks, class)?);
        }
        Ok(endings)
    }

    /// Trains this rank's part of the `class`.
    fn train_class(
        &self,
        backend: &Backend,
        (class, (networks, shares)): (Range<usize>, (&[Network], &[Share])),
        settings: &Settings,
        watchers: &mut Watchers,
    ) -> Result<Vec<Ending>> {
        let (division, keeper) = (self.division, watchers.keeper.as_deref());
        let most_validated = shares.iter().map(Share::validation_rows).max().unwrap_or(0);
        let own = division.by_members().part_of(class.clone());
        let (first, networks, shares) = (own.start, &networks[own.clone()], &shares[own]);
        let plan =
            |(index, share): (_, &Share)| (settings.of_member(index), share.training.clone());
        let mut plans: Vec<_> = (first..).zip(shares).map(plan).collect();
        let learner = || {
            if let Some(deadline) = settings.deadline {
                let earlier = |index| keeper?.earlier_progress(index);
                let trial = || {
                    let on = (backend, division);
                    budget::affordable_steps(on, (networks, &plans), self.examples, deadline)
                };
                let steps = earlier(class.end - 1).map_or_else(trial, |_| Ok(0.0))?;
                for ((index, plan), share) in (first..).zip(&mut plans).zip(shares) {
                    match earlier(index) {
                        Some(x) => budget::cut(plan, (x.planned_rows, x.batch, x.planned_epochs)),
                        None => budget::shorten(plan, share.validation_rows(), steps),
                    }
                }
            }
            let members = networks.iter().zip(&plans).map(|(x, (own, rows))| (x, own, rows.len()));
            Learner::shared(backend, self.examples, members, division.by_rows())
        };
        let scorer = || {
            let rows = shares.iter().map(|share| share.validation.as_ref()).collect();
            let exact = backend.with_precision(Precision::F32);
            Scorer::new(&exact, (networks, self.target), (rows, most_validated), division.by_rows())
        };
        let (scorer, mut learner) = beside(backend, scorer, learner)?;
        watchers.profile.lap(Stage::Compiling);

        let mut pupils: Vec<_> =
            networks.iter().zip(plans).map(|(x, plan)| self.pupil(x, plan)).collect();
        if let Some(keeper) = &mut watchers.keeper {
            keeper.restore((class, first), &mut pupils, &mut learner.steps)?;
        }
        let mut monitor = Scoring { scorer, lessons: self, settings, first, watchers };
        let histories = epochs::train((backend, division), learner, pupils, &mut monitor)?;
        let wanted: Vec<_> = histories.iter().map(Result::is_ok).collect();
        let results = histories.into_iter().zip(monitor.scorer.predict(&wanted)?);
        monitor.lap(Stage::Validation);
        let ending = |(history, predictions): (_, Result<_>)| match history {
            Err(Error::Diverged { epoch, step }) => Ok(Err(Divergence { epoch, step })),
            history => Ok(Ok(Trained { history: history?, predictions: predictions? })),
        };
        results.map(ending).collect()
    }

    /// Brings the endings and weights of a `class` to the leader, from each rank's `own` part of it.
    fn hand_in(
        &self,
        own: Vec<Ending>,
        networks: &[Network],
        class: Range<usize>,
    ) -> Result<Vec<Ending>> {
        let ranks = self.division.by_members();
        let weights = |network: &Network| -> Result<Vec<_>> {
            let away = network.parameters.all().into_iter().filter(|_| !ranks.leads());
            away.map(|x| Ok(Parcel(x.value()?))).collect()
        };
        let weights = networks[ranks.part_of(class.clone())].iter().map(weights);
        for (network, weights) in
            networks[class].iter().zip(ranks.gathered(weights.collect::<Result<_>>()?))
        {
            network
                .parameters
                .all()
                .iter()
                .zip(weights)
                .try_for_each(|(x, value)| x.set(value.0))?;
        }
        Ok(ranks.gathered(own))
    }

    fn pupil(&self, network: &Network, (settings, rows): Plan) -> Pupil<Scores> {
        let (batch, epochs, _) = settings.course_for(rows.len());
        let (shuffle, patience) = (settings.shuffle.then_some(settings.seed), settings.patience);
        let course = Course { rows, batch, epochs, shuffle, patience, loss_scale: self.loss_scale };
        Pupil::new(course, network.parameters.all())
    }
}

struct Scoring<'a, 'b, 'c> {
    scorer: Scorer<'a>,
    lessons: &'a Lessons<'a>,
    settings: &'a Settings,
    /// The index of this rank's first member.
    first: usize,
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

    fn pause(&mut self, pupils: &[Pupil<Scores>], steps: &[Step], is_last: bool) -> Result<()> {
        let Lessons { interrupt, division, .. } = *self.lessons;
        let is_interrupted = division.ranks.any(interrupt.load(Ordering::Relaxed));
        if let Some(keeper) = &mut self.watchers.keeper {
            keeper.check()?;
            let is_due = division.ranks.any(keeper.is_due()) && !is_interrupted;
            if is_due || is_interrupted || is_last {
                keeper.note((division, self.first), pupils, steps)?;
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
