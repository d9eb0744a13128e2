//! Trains a model's members side by side, each on its own rows.

use std::ops::ControlFlow;
use std::time::Instant;

use rushlight_autograd::Precision;
use rushlight_data::Target;
use rushlight_engine::Backend;

use crate::budget;
use crate::compiling::beside;
use crate::epochs::{self, Monitor, Validated};
use crate::pupil::{Course, Pupil};
use crate::scorer::{Rows, Scorer};
use crate::{
    Event, Examples, History, Learner, Network, Predictions, Profile, Result, Scores, Settings,
    Stage, weight_bytes,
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
        profile: &mut Profile,
        report: &mut Report,
    ) -> Result<Vec<Result<Trained>>> {
        let fitting = (CLASS_WEIGHT_BYTES / weight_bytes(&networks[0].widths)) as usize;
        let (all, size) = (networks.len(), fitting.clamp(1, LARGEST_CLASS));
        let mut trained = Vec::new();
        for (networks, shares) in networks.chunks(size).zip(shares.chunks(size)) {
            let (now, first) = (Instant::now(), trained.len());
            let part = networks.len() as f64 / (all - first) as f64;
            let deadline =
                settings.deadline.map(|x| now + x.saturating_duration_since(now).mul_f64(part));
            let plan =
                |(index, share): (_, &Share)| (settings.of_member(index), share.training.clone());
            let mut plans: Vec<_> = (first..).zip(shares).map(plan).collect();
            let learner = || {
                if let Some(deadline) = deadline {
                    budget::shorten(
                        &mut plans,
                        backend,
                        (networks, shares),
                        self.examples,
                        deadline,
                    )?;
                }
                let members =
                    networks.iter().zip(&plans).map(|(x, (own, rows))| (x, own, rows.len()));
                Learner::new(backend, self.examples, members)
            };
            let scorer = || {
                let rows = shares.iter().map(|share| share.validation.as_ref()).collect();
                Scorer::new(
                    &backend.with_precision(Precision::F32),
                    (networks, None),
                    self.target,
                    rows,
                )
            };
            let (scorer, learner) = beside(backend, scorer, learner)?;
            profile.lap(Stage::Compiling);
            let (is_sweep, profile, report) = (settings.is_sweep, &mut *profile, &mut *report);
            let monitor = Scoring { scorer, deadline, is_sweep, profile, report };
            trained.extend(self.train_class(backend, (networks, plans), learner, monitor)?);
        }
        Ok(trained)
    }

    fn train_class(
        &self,
        backend: &Backend,
        (networks, plans): (&[Network], Vec<(Settings, Vec<u32>)>),
        learner: Learner,
        mut monitor: Scoring,
    ) -> Result<Vec<Result<Trained>>> {
        let pupil = |(network, (settings, rows)): (&Network, (Settings, Vec<u32>))| {
            let (batch, epochs, _) = settings.course_for(rows.len());
            let (shuffle, patience) =
                (settings.shuffle.then_some(settings.seed), settings.patience);
            let course =
                Course { rows, batch, epochs, shuffle, patience, loss_scale: self.loss_scale };
            Pupil::new(course, network.parameters.all())
        };
        let pupils = networks.iter().zip(plans).map(pupil).collect();
        let histories = epochs::train(backend, learner, pupils, &mut monitor)?;
        let wanted: Vec<_> = histories.iter().map(Result::is_ok).collect();
        let results = histories.into_iter().zip(monitor.scorer.predict(&wanted)?);
        monitor.lap(Stage::Validation);
        Ok(results.map(|(history, x)| Ok(Trained { history: history?, predictions: x? })).collect())
    }
}

struct Scoring<'a, 'b> {
    scorer: Scorer<'a>,
    deadline: Option<Instant>,
    is_sweep: bool,
    profile: &'a mut Profile,
    report: &'a mut Report<'b>,
}

impl Monitor for Scoring<'_, '_> {
    type Validation = Scores;

    fn validate(&mut self, wanted: &[bool]) -> Result<Vec<Validated<Scores>>> {
        let with_loss = |scores: Result<Option<Scores>>| Ok(scores?.map(|x| (x, x.loss())));
        Ok(self.scorer.score(wanted)?.into_iter().map(with_loss).collect())
    }

    fn lap(&mut self, stage: Stage) {
        self.profile.lap(stage);
    }

    fn report(&mut self, event: Event<Scores>) -> ControlFlow<()> {
        (self.report)(event);
        match self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }

    fn bears_failures(&self) -> bool {
        self.is_sweep
    }
}
