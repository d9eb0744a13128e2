//! Trains a model's members, each on its own rows. On a CPU, threads take whole members.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use rushlight_autograd::Precision;
use rushlight_data::Target;
use rushlight_engine::Backend;

use crate::budget;
use crate::epochs::{self, Course, Monitor};
use crate::scorer::{Rows, Scorer};
use crate::{
    Event, Examples, History, Network, Predictions, Profile, Result, Scores, Settings, Stage,
};

/// Hears what the member with this index is doing.
pub type Report<'a> = dyn FnMut(usize, Event<Scores>) + Send + 'a;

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
    /// A member's result depends on its own network, rows and index, and without a deadline on nothing else.
    pub fn train(
        &self,
        backend: &Backend,
        (networks, shares): (&[Network], &[Share]),
        settings: &Settings,
        profile: &mut Profile,
        report: &mut Report,
    ) -> Vec<Result<Trained>> {
        let lanes =
            if backend.device().is_cpu() { backend.threads().min(networks.len()) } else { 1 };
        let backend = &backend.with_threads(backend.threads() / lanes);
        let report = &Mutex::new(report);
        let lane = |first: usize, mut profile: Option<&mut Profile>| {
            let member = |index: usize| {
                let (now, waiting) = (Instant::now(), (networks.len() - index).div_ceil(lanes));
                let deadline = settings
                    .deadline
                    .map(|x| now + x.saturating_duration_since(now) / waiting as u32);
                let monitor = Scoring {
                    scorer: None,
                    index,
                    deadline,
                    profile: profile.as_deref_mut(),
                    report,
                };
                (
                    index,
                    self.train_one(
                        backend,
                        &networks[index],
                        &shares[index],
                        settings.of_member(index),
                        monitor,
                    ),
                )
            };
            (first..networks.len()).step_by(lanes).map(member).collect::<Vec<_>>()
        };
        let mut trained: Vec<_> = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..lanes).map(|first| scope.spawn(move || lane(first, None))).collect();
            // The first lane's time stands for all of them.
            let own = lane(0, Some(&mut *profile));
            own.into_iter()
                .chain(others.into_iter().flat_map(|x| x.join().expect("a lane does not panic")))
                .collect()
        });
        profile.lap(Stage::Update);
        trained.sort_by_key(|member| member.0);
        trained.into_iter().map(|member| member.1).collect()
    }

    fn train_one<'a>(
        &'a self,
        backend: &Backend,
        network: &Network,
        share @ Share { training, validation }: &'a Share,
        settings: Settings,
        mut monitor: Scoring<'a, '_, '_>,
    ) -> Result<Trained> {
        let exact = backend.with_precision(Precision::F32);
        let scorer =
            |rows: &'a Rows| Scorer::new(&exact, network.after(rows.scaling), self.target, rows);
        monitor.scorer = validation.as_ref().map(scorer).transpose()?;
        let (settings, rows) = match monitor.deadline {
            Some(deadline) => {
                budget::fitted(backend, (network, self.examples), (&settings, share), deadline)?
            }
            None => (settings, training.clone()),
        };
        let (batch, epochs, steps) = settings.course_for(rows.len());
        let learner = network.learner(backend, self.examples, &settings, (batch, steps))?;
        monitor.lap(Stage::Compiling);

        let (shuffle, patience) = (settings.shuffle.then_some(settings.seed), settings.patience);
        let course = Course { rows, batch, epochs, shuffle, patience, loss_scale: self.loss_scale };
        let history = epochs::train(backend, learner, &network.parameters, course, &mut monitor)?;
        let predictions = monitor.scorer.as_ref().map(Scorer::predict).transpose()?;
        monitor.lap(Stage::Validation);
        Ok(Trained { history, predictions })
    }
}

struct Scoring<'a, 'b, 'c> {
    scorer: Option<Scorer<'a>>,
    index: usize,
    deadline: Option<Instant>,
    profile: Option<&'a mut Profile>,
    report: &'a Mutex<&'b mut Report<'c>>,
}

impl Monitor for Scoring<'_, '_, '_> {
    type Validation = Scores;

    fn validate(&mut self) -> Result<Option<(Scores, f64)>> {
        let scores = self.scorer.as_ref().map(Scorer::score).transpose()?;
        Ok(scores.map(|scores| (scores, scores.loss())))
    }

    fn lap(&mut self, stage: Stage) {
        self.profile.iter_mut().for_each(|profile| profile.lap(stage));
    }

    fn report(&mut self, event: Event<Scores>) -> ControlFlow<()> {
        (self.report.lock().unwrap_or_else(PoisonError::into_inner))(self.index, event);
        match self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    }
}
