//! A run of the command line, from labelled rows to a model.

use std::ops::ControlFlow;
use std::path::PathBuf;

use rushlight_autograd::Precision;
use rushlight_data::{Encoding, Labelled, Target};
use rushlight_engine::Backend;

use crate::epochs::{self, Course, Monitor};
use crate::model::Scorer;
use crate::split::split;
use crate::{Event, History, Model, Network, Objective, Result, Scores, Settings, load_weights};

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

/// Trains a network. Validation is in f32, whatever the precision of training.
pub fn fit(backend: &Backend, job: Job, report: &mut dyn FnMut(Event<Scores>)) -> Result<Fitted> {
    let Job { encoding, data, validation, init, settings } = job;
    let network = Network::new(&settings, encoding.width(), encoding.target.width())?;
    init.map(|path| load_weights(&network.parameters, path)).transpose()?;
    let model = Model { encoding, network };

    let share = if let Validation::Share(share) = validation { share } else { 0.0 };
    let (rows, held_out) = split(&data, &model.encoding.target, share, settings.seed);
    let batch = settings.batch_for(rows.len());
    let epochs = settings.epochs_for(rows.len().div_ceil(batch));
    let steps = (epochs as u64).saturating_mul(rows.len().div_ceil(batch) as u64);
    let (targets, objective, loss_scale) = training_targets(&model.encoding.target, &data.targets);
    let scaling = data.features.scaling;
    let learner = model.network.learner(
        backend,
        (data.features, targets, objective),
        &settings,
        (batch, steps),
    )?;

    let exact = backend.with_precision(Precision::F32);
    let scorer = match validation {
        Validation::Rows(other) => Some(Scorer::of_all(&exact, &model, other)?),
        Validation::Share(_) if held_out.is_empty() => None,
        Validation::Share(_) => {
            let inputs = (learner.data[0].1.clone(), scaling);
            Some(Scorer::new(&exact, &model, inputs, &data.targets, held_out)?)
        }
    };
    let (shuffle, patience) = (settings.shuffle.then_some(settings.seed), settings.patience);
    let course = Course { rows, batch, epochs, shuffle, patience, loss_scale };
    let parameters = &model.network.parameters;
    let history =
        epochs::train(backend, learner, parameters, course, &mut Scoring { scorer, report })?;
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
    report: &'b mut dyn FnMut(Event<Scores>),
}

impl Monitor for Scoring<'_, '_> {
    type Validation = Scores;

    fn validate(&mut self) -> Result<Option<(Scores, f64)>> {
        let scores = self.scorer.as_ref().map(Scorer::score).transpose()?;
        Ok(scores.map(|scores| (scores, scores.loss())))
    }

    fn report(&mut self, event: Event<Scores>) -> ControlFlow<()> {
        (self.report)(event);
        ControlFlow::Continue(())
    }
}
