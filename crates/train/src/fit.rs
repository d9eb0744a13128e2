//! A run of the command line, from labelled rows to a model.

use std::ops::ControlFlow;
use std::path::PathBuf;

use rushlight_autograd::Precision;
use rushlight_data::{Encoding, Labelled, Target};
use rushlight_engine::{Backend, Order};

use crate::epochs::{self, Course, Monitor};
use crate::model::Scorer;
use crate::split::split;
use crate::{
    Demand, Event, Examples, History, Model, Network, Objective, Profile, Result, Scores, Settings,
    Stage, load_weights,
};

/// A profile times steps for about this long at once, so that starting them counts for little.
const PROFILED_SECONDS: f64 = 2e-3;
const MOST_PROFILED_STEPS: usize = 128;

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

/// A finished run.
#[derive(Debug)]
pub struct Fitted {
    /// With the weights of the kept epoch.
    pub model: Model,
    /// How it went.
    pub history: History<Scores>,
}

impl Job {
    /// What training asks of a device.
    pub fn demand(&self) -> Demand {
        let Self { encoding, data, validation, settings, .. } = self;
        let rows = ((1.0 - validation.share()) * data.rows.len() as f64).ceil() as usize;
        let (batch, _, steps) = settings.course_for(rows);
        let widths = settings.widths(encoding.width(), encoding.target.width());
        Demand::of_training(&widths, &data.features, batch, steps)
    }
}

impl Validation {
    fn share(&self) -> f64 {
        if let Self::Share(share) = *self { share } else { 0.0 }
    }
}

/// Trains a network. Validation is in f32, whatever the precision of training.
pub fn fit(
    backend: &Backend,
    job: Job,
    profile: &mut Profile,
    report: &mut dyn FnMut(Event<Scores>),
) -> Result<Fitted> {
    let Job { encoding, data, validation, init, settings } = job;
    let network = Network::new(&settings, encoding.width(), encoding.target.width())?;
    init.map(|path| load_weights(&network.parameters, path)).transpose()?;
    let model = Model { encoding, network };
    let (rows, held_out) = split(&data, &model.encoding.target, validation.share(), settings.seed);
    let (batch, epochs, steps) = settings.course_for(rows.len());
    let (targets, objective, loss_scale) = training_targets(&model.encoding.target, &data.targets);
    profile.lap(Stage::Preparing);

    let examples = Examples::upload(backend, data.features, targets, objective)?;
    profile.lap(Stage::Copying);

    let learner = model.network.learner(backend, &examples, &settings, (batch, steps))?;
    let exact = backend.with_precision(Precision::F32);
    let scorer = match validation {
        Validation::Rows(other) => Some(Scorer::of_all(&exact, &model, other)?),
        Validation::Share(_) if held_out.is_empty() => None,
        Validation::Share(_) => {
            let inputs = (examples.x.clone(), examples.scaling);
            Some(Scorer::new(&exact, &model, inputs, &data.targets, held_out)?)
        }
    };
    profile.lap(Stage::Compiling);

    let profiled_rows = profile.divides_steps.then(|| rows.clone());
    let (shuffle, patience) = (settings.shuffle.then_some(settings.seed), settings.patience);
    let course = Course { rows, batch, epochs, shuffle, patience, loss_scale };
    let (parameters, mut monitor) =
        (&model.network.parameters, Scoring { scorer, profile, report });
    let history = epochs::train(backend, learner, parameters, course, &mut monitor)?;
    profile.lap(Stage::Validation);

    if let Some(rows) = profiled_rows {
        let at_once = (PROFILED_SECONDS * history.rows_per_second) as usize / batch;
        let sample = rows.into_iter().cycle().take(batch * at_once.clamp(1, MOST_PROFILED_STEPS));
        let order = Order::new(sample.collect(), backend)?;
        // A network of its own, so that these steps leave the trained one alone.
        let twin = Network::new(&settings, model.encoding.width(), model.encoding.target.width())?;
        let whole = twin.learner(backend, &examples, &settings, (batch, steps))?;
        let graph = (twin.loss(&examples, &settings, batch)?, &twin.parameters.trainable()[..]);
        profile.divide_steps(backend, (&examples, &order), graph, whole)?;
    }
    Ok(Fitted { model, history })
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

struct Scoring<'a, 'b> {
    scorer: Option<Scorer<'a>>,
    profile: &'b mut Profile,
    report: &'b mut dyn FnMut(Event<Scores>),
}

impl Monitor for Scoring<'_, '_> {
    type Validation = Scores;

    fn validate(&mut self) -> Result<Option<(Scores, f64)>> {
        let scores = self.scorer.as_ref().map(Scorer::score).transpose()?;
        Ok(scores.map(|scores| (scores, scores.loss())))
    }

    fn lap(&mut self, stage: Stage) {
        self.profile.lap(stage);
    }

    fn report(&mut self, event: Event<Scores>) -> ControlFlow<()> {
        (self.report)(event);
        ControlFlow::Continue(())
    }
}
