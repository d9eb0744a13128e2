//! A run of the command line, from labelled rows to a model.

use std::path::PathBuf;
use std::time::Instant;

use candle_core::Tensor as Data;
use rushlight_data::{Encoding, Labelled, Outcome, Target};
use rushlight_engine::Backend;

use crate::baselines::Linear;
use crate::compiling::beside;
use crate::front::{Front, MOST_RAMPS};
use crate::learner::cycled;
use crate::members::{Lessons, Report, Share, Watchers};
use crate::ranks::Division;
use crate::scorer::Rows;
use crate::split::{folds, split};
use crate::sweep::{self, Entry};
use crate::verdict::{Trial, Verdict};
use crate::{
    Demand, Error, Examples, History, Keeper, Learner, Model, Network, Objective, Profile, Ranks,
    Recipe, Result, Scores, Settings, Stage, load_weights,
};

/// A profile times steps for about this long at once, so that starting them counts for little.
const PROFILED_SECONDS: f64 = 2e-3;
const MOST_PROFILED_STEPS: usize = 128;
/// The share of the rows by which a lone member's best epoch is chosen.
const USUAL_SHARE: f64 = 0.1;
/// Choosing among members needs more.
const SWEEP_SHARE: f64 = 0.2;
/// Of the time before a deadline, the shares by which the members and then the baselines are
/// trained. The rest is for scoring and saving.
const TIME_SHARES: [f64; 2] = [0.8, 0.87];

/// What to learn from, and how.
#[derive(Debug)]
pub struct Job {
    /// The encoding that made the data.
    pub encoding: Encoding,
    /// The rows to learn from.
    pub data: Labelled,
    /// The rows by which the best epoch is chosen.
    pub validation: Validation,
    /// A model or a safetensors file of weights to start from.
    pub init: Option<PathBuf>,
    /// The networks and their training.
    pub settings: Settings,
}

/// Where the validation rows come from.
#[derive(Debug)]
pub enum Validation {
    /// Each member leaves out a part of its own, and a lone one a tenth.
    Folds,
    /// This share of the data. With none, the last epoch is kept.
    Share(f64),
    /// Other data.
    Rows(Labelled),
}

/// A finished run.
#[derive(Debug)]
pub struct Fitted {
    /// With the weights of each member's kept epoch.
    pub model: Model,
    /// How each member's training went.
    pub histories: Vec<History<Scores>>,
    /// How good it is, if there were rows to validate on.
    pub verdict: Option<Verdict>,
    /// Of a sweep, with the best first.
    pub leaderboard: Vec<Entry>,
}

impl Job {
    /// What training asks of a device.
    pub fn demand(&self) -> Demand {
        let Self { encoding, data, settings, .. } = self;
        let (batch, _, steps) = settings.course_for(data.rows.len());
        let ramps = if settings.recipe == Recipe::Table { MOST_RAMPS } else { 0 };
        let widths = settings.widths(encoding.width() + ramps, encoding.target.width());
        Demand::of_training(&widths, &data.features, batch, steps).times(settings.members)
    }
}

/// Trains a model, which only the leader of the `ranks` gets. Validation is in f32, whatever the precision
/// of training.
pub fn fit(
    (backend, ranks): (&Backend, Ranks),
    job: Job,
    keeper: &mut Keeper,
    profile: &mut Profile,
    report: &mut Report,
) -> Result<Option<Fitted>> {
    let Job { encoding, data, validation, init, settings } = job;
    let earlier = init.as_deref().map(Model::outline).transpose()?.flatten();
    let mut model = Model::new(encoding, &settings, |parameters| match earlier {
        Some(outline) => Front::new(parameters, data.features.width(), outline.ramps.unwrap_or(0)),
        None => Front::fit(parameters, &data.features),
    })?;
    init.map(|path| load_weights(&model.parameters, path)).transpose()?;
    keeper.keep_front(&model.parameters)?;
    let target = &model.encoding.target.clone();
    let is_cross_validated =
        matches!(validation, Validation::Folds) && settings.members > 1 && !settings.is_sweep;
    let share_of = |share| vec![split(&data, target, share, settings.seed); settings.members];
    let splits = match validation {
        Validation::Folds if is_cross_validated => {
            folds(&data, target, settings.members, settings.seed)
        }
        Validation::Folds => share_of(if settings.is_sweep { SWEEP_SHARE } else { USUAL_SHARE }),
        Validation::Share(share) => share_of(share),
        Validation::Rows(_) => share_of(0.0),
    };
    let (targets, objective, loss_scale) = training_targets(target, &data.targets);
    let weights = relative_weights(&data);
    let loss_scale = loss_scale * weights.iter().flatten().copied().fold(1.0, f32::max);
    profile.lap(Stage::Preparing);

    let examples = Examples::upload(backend, data.features, targets, objective)?;
    let weights = weights.map(|x| Data::from_vec(x, (data.targets.len(), 1), examples.x.device()));
    let examples = &Examples { weights: weights.transpose()?, ..examples };
    let others = match validation {
        Validation::Rows(others) => Some(Rows::upload(backend, others)?),
        _ => None,
    };
    let share = |(training, held_out)| -> Result<_> {
        let validation =
            Rows::among(backend, examples, &data.targets, held_out)?.or(others.clone());
        Ok(Share { training, validation })
    };
    let shares = splits.into_iter().map(share).collect::<Result<Vec<_>>>()?;
    profile.lap(Stage::Copying);

    let (interrupt, division) = (&keeper.interrupt.clone(), Division::new(ranks, settings.members));
    let lessons = Lessons { examples, target, loss_scale, interrupt, division };
    let now = Instant::now();
    let by_share =
        |share| Some(now + settings.deadline?.saturating_duration_since(now).mul_f64(share));
    let [for_members, deadline] = TIME_SHARES.map(by_share);
    let hurried = Settings { deadline: for_members, ..settings.clone() };
    let judged = &shares[..if is_cross_validated { shares.len() } else { 1 }];
    let wants_baseline =
        settings.recipe == Recipe::Table && judged.iter().any(|x| x.validation.is_some());
    let mut watchers = Watchers { profile, report, keeper: Some(keeper) };
    let outcome = beside(
        backend,
        || lessons.train(backend, (&model.members, &shares), &hurried, &mut watchers),
        || match wants_baseline && ranks.leads() {
            true => Linear::train(backend, &lessons, judged, &model.encoding, deadline),
            false => Ok(None),
        },
    );
    if let Err(Error::Interrupted) = outcome {
        keeper.save()?;
    }
    keeper.wait()?;
    let (results, linear) = outcome?;
    if !ranks.leads() {
        return Ok(None);
    }
    let (leaderboard, trained) = if settings.is_sweep {
        let (leaderboard, best) = sweep::ranked(&settings, results)?;
        model = model.only(leaderboard[0].member - 1, &settings)?;
        (leaderboard, vec![best])
    } else {
        (vec![], results.into_iter().collect::<Result<_, _>>()?)
    };
    let (histories, predictions): (Vec<_>, _) =
        trained.into_iter().map(|x| (x.history, x.predictions)).unzip();
    let trial = Trial { backend, model: &model, shares: judged, targets: &data.targets, linear };
    let verdict = trial.verdict(predictions)?;
    profile.lap(Stage::Validation);

    if profile.divides_steps {
        let (first, rows) = (&model.members[0], &shares[0].training);
        divide_steps(
            backend,
            (first, examples, rows),
            &settings,
            histories[0].rows_per_second,
            profile,
        )?;
    }
    // That suits one member. Averaging softens the probabilities too, so the model needs less.
    model.temperature = verdict.as_ref().map_or(1.0, |verdict| verdict.temperature.sqrt());
    Ok(Some(Fitted { model, histories, verdict, leaderboard }))
}

fn divide_steps(
    backend: &Backend,
    (network, examples, rows): (&Network, &Examples, &[u32]),
    settings: &Settings,
    rows_per_second: f64,
    profile: &mut Profile,
) -> Result<()> {
    let batch = settings.course_for(rows.len()).0;
    let at_once =
        ((PROFILED_SECONDS * rows_per_second) as usize / batch).clamp(1, MOST_PROFILED_STEPS);
    let order = cycled(rows, (batch, at_once), backend)?;
    // A network of its own, so that these steps leave the trained one alone.
    let twin = network.twin(settings)?;
    let whole = Learner::new(backend, examples, [(&twin, settings, rows.len())])?;
    let graph = (twin.loss(examples, settings, batch)?, &twin.parameters.trainable()[..]);
    profile.divide_steps(backend, (examples, &order), graph, whole)
}

/// The targets as the loss takes them, and about the largest loss that they could explain.
fn training_targets(target: &Target, outcomes: &[Outcome]) -> (Vec<f32>, Objective, f32) {
    match target {
        Target::Classes { .. } => {
            (outcomes.iter().map(|class| class.value as f32).collect(), Objective::Classes, 1.0)
        }
        Target::Number { scaling, .. } => {
            let scaled: Vec<_> = outcomes.iter().map(|x| scaling.apply(x.value)).collect();
            let largest = scaled.iter().map(|value| value * value).fold(1.0, f32::max);
            (scaled, Objective::Numbers, largest)
        }
    }
}

/// Each row's weight over the mean, unless all are the same.
fn relative_weights(Labelled { targets, rows, .. }: &Labelled) -> Option<Vec<f32>> {
    let weights = rows.iter().map(|&row| targets[row as usize].weight);
    let mean = weights.clone().sum::<f64>() / rows.len() as f64;
    let differ = weights.clone().zip(weights.skip(1)).any(|(a, b)| a != b);
    let relative = |x: &Outcome| if x.value.is_nan() { 0.0 } else { (x.weight / mean) as f32 };
    differ.then(|| targets.iter().map(relative).collect())
}
