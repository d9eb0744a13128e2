//! Trains a model's members, each on its own rows. On a CPU, threads take whole members.

use std::ops::ControlFlow;
use std::sync::{Mutex, PoisonError};

use rushlight_autograd::Precision;
use rushlight_data::Target;
use rushlight_engine::Backend;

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
    /// A member's result depends on its own network, rows and index, and on nothing else.
    pub fn train(
        &self,
        backend: &Backend,
        (networks, shares): (&[Network], &[Share]),
        settings: &Settings,
        profile: &mut Profile,
        report: &mut Report,
    ) -> Result<Vec<Trained>> {
        let lanes =
            if backend.device().is_cpu() { backend.threads().min(networks.len()) } else { 1 };
        let backend = &backend.with_threads(backend.threads() / lanes);
        let report = &Mutex::new(report);
        let lane = |first: usize, mut profile: Option<&mut Profile>| -> Result<Vec<_>> {
            let member = |index: usize| {
                let seed = settings.seed.wrapping_add((index as u64) << 32);
                let monitor =
                    Scoring { scorer: None, index, profile: profile.as_deref_mut(), report };
                let settings = Settings { seed, ..settings.clone() };
                Ok((
                    index,
                    self.train_one(backend, &networks[index], &shares[index], &settings, monitor)?,
                ))
            };
            (first..networks.len()).step_by(lanes).map(member).collect()
        };
        let by_lane: Result<Vec<_>> = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..lanes).map(|first| scope.spawn(move || lane(first, None))).collect();
            // The first lane's time stands for all of them.
            let own = lane(0, Some(&mut *profile));
            [own]
                .into_iter()
                .chain(others.into_iter().map(|x| x.join().expect("a lane does not panic")))
                .collect()
        });
        profile.lap(Stage::Update);
        let mut trained: Vec<_> = by_lane?.into_iter().flatten().collect();
        trained.sort_by_key(|member| member.0);
        Ok(trained.into_iter().map(|member| member.1).collect())
    }

    fn train_one<'a>(
        &'a self,
        backend: &Backend,
        network: &Network,
        Share { training, validation }: &'a Share,
        settings: &Settings,
        mut monitor: Scoring<'a, '_, '_>,
    ) -> Result<Trained> {
        let (batch, epochs, steps) = settings.course_for(training.len());
        let learner = network.learner(backend, self.examples, settings, (batch, steps))?;
        let exact = backend.with_precision(Precision::F32);
        let scorer =
            |rows: &'a Rows| Scorer::new(&exact, network.after(rows.scaling), self.target, rows);
        monitor.scorer = validation.as_ref().map(scorer).transpose()?;
        monitor.lap(Stage::Compiling);

        let (shuffle, patience) = (settings.shuffle.then_some(settings.seed), settings.patience);
        let course = Course {
            rows: training.clone(),
            batch,
            epochs,
            shuffle,
            patience,
            loss_scale: self.loss_scale,
        };
        let history = epochs::train(backend, learner, &network.parameters, course, &mut monitor)?;
        let predictions = monitor.scorer.as_ref().map(Scorer::predict).transpose()?;
        monitor.lap(Stage::Validation);
        Ok(Trained { history, predictions })
    }
}

struct Scoring<'a, 'b, 'c> {
    scorer: Option<Scorer<'a>>,
    index: usize,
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
        ControlFlow::Continue(())
    }
}
