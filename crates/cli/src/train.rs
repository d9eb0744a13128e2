//! `rushlight train`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use rushlight_autograd::Precision;
use rushlight_data::{Encoding, Labelled, Source};
use rushlight_engine::Backend;
use rushlight_train::{
    Claim, Distance, Error, Fitted, Hardware, Identity, Job, Keeper, Model, Outline, Past, Profile,
    Recipe, RunFolder, Schedule, Settings, Stage, Validation, fit,
};

use crate::flags::{BackendFlags, DISTANCES, StepFlags, Widths, duration, one_of, share};
use crate::profile::Times;
use crate::summary::Summary;
use crate::table_flags::{ColumnFlags, TextFlags};
use crate::{inspect, progress, run_report, signals, terminal};

const RECIPES: [(&str, Recipe); 2] = [("plain", Recipe::Plain), ("table", Recipe::Table)];
const SCHEDULES: [(&str, Schedule); 4] = [
    ("constant", Schedule::Constant),
    ("cosine", Schedule::Cosine),
    ("one-cycle", Schedule::OneCycle),
    ("step", Schedule::Step),
];

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// digits, penguins, diabetes, mnist, fashion-mnist, a text, Parquet or .npz file, a folder of IDX files, or - for standard input
    data: PathBuf,
    /// The run folder [default: a new one under runs/]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace a run that the folder holds
    #[arg(long)]
    force: bool,
    /// Go on with the run that these arguments started, on its device unless another is given
    #[arg(long)]
    resume: bool,
    /// How often to save a checkpoint. Ctrl-C saves one too [default: 30s, or more if that would cost 2% of the time]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    checkpoint_every: Option<Duration>,
    /// The kind of model [default: table for tables, and plain for arrays and with --no-scale]
    #[arg(long, value_parser = one_of(RECIPES))]
    recipe: Option<Recipe>,
    /// The networks of a cross-validated ensemble [default: the recipe's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    members: Option<u16>,
    /// Train this many drawn rates, decays and dropouts, show a leaderboard, and keep the best
    #[arg(long, value_name = "N", conflicts_with_all = ["members", "init"], value_parser = clap::value_parser!(u16).range(2..=1024))]
    sweep: Option<u16>,
    /// Shorten the run to end within this time, such as 30s, 5m or 2h
    #[arg(long, value_name = "TIME", value_parser = duration)]
    time_limit: Option<Duration>,
    /// The widths of the hidden layers; "" for none [default: the recipe's]
    #[arg(long, value_name = "WIDTHS")]
    hidden: Option<Widths>,
    /// [default: fitted to the number of rows]
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroUsize>,
    /// The rows of each step [default: fitted to the number of rows]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// How the learning rate changes [default: the recipe's]
    #[arg(long, value_parser = one_of(SCHEDULES))]
    schedule: Option<Schedule>,
    /// Raise the learning rate from near 0 over this many first steps
    #[arg(long, value_name = "STEPS", default_value = "0")]
    warmup: u64,
    /// The loss for a target that is a number
    #[arg(long, default_value = "mse", value_parser = one_of(DISTANCES))]
    loss: Distance,
    /// Stop after this many epochs without a better validation loss
    #[arg(long, value_name = "N")]
    patience: Option<NonZeroUsize>,
    /// Take the rows in their own order
    #[arg(long)]
    no_shuffle: bool,
    /// The rows that choose the best epoch; 0 trains on all and keeps the last [default: a fold for each member, or 0.1]
    #[arg(long, value_name = "SHARE|FILE", value_parser = held_out)]
    validation: Option<HeldOut>,
    /// Start from these safetensors weights
    #[arg(long, value_name = "FILE")]
    init: Option<PathBuf>,
    /// Show where the time went, and the most that a faster device could gain
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    columns: ColumnFlags,
    #[command(flatten)]
    text: TextFlags,
    #[command(flatten)]
    step: StepFlags,
    #[command(flatten)]
    backend: BackendFlags,
}

#[derive(Clone)]
enum HeldOut {
    Share(f64),
    File(PathBuf),
}

fn held_out(text: &str) -> Result<HeldOut, &'static str> {
    match text.parse::<f64>() {
        Ok(_) => share(text).map(HeldOut::Share),
        Err(_) => Ok(HeldOut::File(text.into())),
    }
}

pub fn run(arguments: Arguments, json: bool) -> Result<()> {
    let (start, mut profile) = (Instant::now(), Profile::start(arguments.profile));
    let validates_on_nothing = matches!(arguments.validation, Some(HeldOut::Share(0.0)));
    ensure!(
        arguments.sweep.is_none() || !validates_on_nothing,
        "--sweep needs validation rows to choose by"
    );
    arguments.backend.check()?;
    profile.lap(Stage::Starting);
    let source = progress::locate(&arguments.data)?;
    let (runs, name) = (Path::new("runs"), &run_name(&arguments.data));
    let claim = Claim { force: arguments.force, resume: arguments.resume };
    let folder = match &arguments.out {
        Some(path) => Some(RunFolder::at(path, claim)?),
        None => (!claim.resume).then(|| RunFolder::numbered(runs, name)).transpose()?,
    };
    let (mut job, test) =
        terminal::noting(|notes| prepare(&arguments, &source, &mut profile, notes))?;
    let mut identity = Identity::of(&job)?;
    identity.add("--time-limit", arguments.time_limit);
    let folder = folder.map_or_else(|| RunFolder::numbered_for(runs, name, &identity), Ok)?;
    let checkpoint = match folder.past(&identity, claim)? {
        Past::Nothing => None,
        Past::Unfinished(checkpoint) => Some(*checkpoint),
        Past::Finished(summary) if json => return Ok(terminal::json(&summary)?),
        Past::Finished(_) => {
            return Ok(terminal::result(&format!(
                "the run in {} is finished",
                folder.path().display()
            ))?);
        }
    };
    profile.lap(Stage::Preparing);

    let spent = checkpoint
        .as_ref()
        .and_then(|x| Duration::try_from_secs_f64(x.seconds()).ok())
        .unwrap_or_default();
    job.settings.deadline =
        arguments.time_limit.and_then(|limit| start.checked_add(limit.saturating_sub(spent)));
    let backend = match &checkpoint {
        Some(checkpoint) => {
            terminal::note(&format!(
                "resuming {} after {} epochs",
                folder.path().display(),
                checkpoint.epochs()
            ));
            arguments.backend.reopen(checkpoint.hardware())?
        }
        None => arguments.backend.for_training(arguments.backend.open_for(job.demand())?),
    };
    let run = (identity.clone(), Hardware::of(&backend));
    let mut keeper = Keeper::new(&folder, run, checkpoint, (start, arguments.checkpoint_every))?;
    profile.lap(Stage::Starting);
    let fitted =
        fit_with_progress(&backend, job, &mut keeper, &mut profile).inspect_err(|error| {
            if let Some(Error::Interrupted) = error.downcast_ref() {
                terminal::note(&format!(
                    "saved a checkpoint in {}; add --resume to go on",
                    folder.path().display()
                ));
            }
        })?;
    if !validates_on_nothing && fitted.verdict.is_none() {
        terminal::note("there were too few rows to set any aside for validation");
    }

    // A test part that cannot be scored must not cost the model.
    let exact = backend.with_precision(Precision::F32);
    let test = test.map(|test| fitted.model.evaluate(&exact, test)).transpose();
    profile.lap(Stage::Validation);
    let summary = Summary::new(
        folder.path(),
        &backend,
        &fitted,
        test.as_ref().ok().copied().flatten(),
        start.elapsed(),
    );
    folder.save(
        &fitted,
        run_report::page(&fitted)?.html(),
        (identity, serde_json::to_value(&summary)?),
    )?;
    profile.lap(Stage::Saving);
    test?;
    let (seconds, profile) =
        (start.elapsed().as_secs_f64(), arguments.profile.then(|| Times::of(&profile)));
    let summary = Summary { seconds, profile, ..summary };
    Ok(if json { terminal::json(&summary) } else { summary.print() }?)
}

fn fit_with_progress(
    backend: &Backend,
    job: Job,
    keeper: &mut Keeper,
    profile: &mut Profile,
) -> Result<Fitted> {
    let mut progress = progress::Training::new(backend, job.settings.members);
    signals::pass_to(&keeper.interrupt)?;
    fit(backend, job, keeper, profile, &mut |event| progress.show(event)).map_err(|error| {
        match error {
            Error::Diverged { .. } => anyhow!("{error} (--lr), or --clip"),
            other => other.into(),
        }
    })
}

/// Reads all the data, the test part too, so that no fault in it waits for the end of training.
fn prepare(
    arguments: &Arguments,
    source: &Source,
    profile: &mut Profile,
    notes: &mut Vec<String>,
) -> Result<(Job, Option<Labelled>)> {
    let (reading, mut choices) = (arguments.text.reading(), arguments.columns.choices(source));
    let earlier = arguments.init.as_deref().map(Model::outline).transpose()?.flatten();
    // Weights fit only the inputs that they were trained on.
    let inherited = earlier.as_ref().filter(|_| !choices.unscaled).map(|x| x.encoding.clone());
    let samples = source
        .train(&inherited.as_ref().map_or(reading.clone(), |x| x.reading(reading.clone())))?;
    let is_free_table = samples.table().is_some() && !choices.unscaled && arguments.init.is_none();
    let usual_recipe = if is_free_table { Recipe::Table } else { Recipe::Plain };
    let recipe = arguments.recipe.or(earlier.as_ref().map(Outline::recipe)).unwrap_or(usual_recipe);
    choices.keep_numbers |= arguments.init.is_some();
    choices.mark_missing = recipe == Recipe::Table;
    let (encoding, data) = match inherited {
        Some(encoding) => {
            let target = encoding.target.name();
            notes.push(format!("reading the data as the --init model does, to predict `{target}`"));
            let data = encoding.labelled(samples, notes)?;
            (encoding, data)
        }
        None => Encoding::fit(samples, &choices, notes)?,
    };
    notes.extend(inspect::columns_in_brief(&encoding));
    let mut labelled = |samples| encoding.labelled(samples, notes);
    let test = source.test()?.filter(|test| test.has_labels()).map(&mut labelled).transpose()?;
    let validation = match &arguments.validation {
        None => Validation::Folds,
        Some(HeldOut::Share(share)) => Validation::Share(*share),
        Some(HeldOut::File(path)) => Validation::Rows(labelled(
            progress::locate(path)?.test_or_all(&encoding.reading(reading))?,
        )?),
    };
    profile.lap(Stage::Reading);
    let usual = Settings::usual(recipe, data.rows.len());
    let usual = earlier.map_or(usual.clone(), |earlier| earlier.shape(usual));
    let settings = Settings {
        recipe,
        members: arguments.members.or(arguments.sweep).map_or(usual.members, usize::from),
        is_sweep: arguments.sweep.is_some(),
        hidden: arguments.hidden.as_ref().map_or(&usual.hidden, |widths| &widths.0).clone(),
        schedule: arguments.schedule.unwrap_or(usual.schedule),
        warm_up: arguments.warmup,
        distance: arguments.loss,
        patience: arguments.patience.map(NonZeroUsize::get),
        epochs: arguments.epochs.map(NonZeroUsize::get).or(usual.epochs),
        batch: arguments.batch.map(NonZeroUsize::get).or(usual.batch),
        shuffle: !arguments.no_shuffle,
        ..arguments.step.settings(usual)
    };
    Ok((Job { encoding, data, validation, init: arguments.init.clone(), settings }, test))
}

fn run_name(data: &Path) -> String {
    data.file_prefix()
        .filter(|&name| name != "-")
        .map_or("run".into(), |name| name.to_string_lossy().into_owned())
}
