//! `rushlight train`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::Args;
use rushlight_autograd::Precision;
use rushlight_data::{Encoding, Labelled, Source};
use rushlight_train::{
    Distance, Error, Job, Model, Profile, RunFolder, Schedule, Scores, Settings, Stage, Validation,
    fit,
};
use serde::Serialize;

use crate::flags::{BackendFlags, DISTANCES, StepFlags, Widths, one_of, share};
use crate::profile::Times;
use crate::table_flags::{ColumnFlags, TextFlags};
use crate::{inspect, progress, terminal};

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
    /// The kind of model: Linear and activation layers
    #[arg(long, default_value = "plain", value_parser = ["plain"])]
    recipe: String,
    /// The widths of the hidden layers; "" for none
    #[arg(long, value_name = "WIDTHS", default_value = "256,128")]
    hidden: Widths,
    /// [default: fitted to the number of rows]
    #[arg(long, value_name = "N")]
    epochs: Option<NonZeroUsize>,
    /// The rows of each step [default: fitted to the number of rows]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// How the learning rate changes
    #[arg(long, default_value = "cosine", value_parser = one_of(SCHEDULES))]
    schedule: Schedule,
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
    /// The rows that choose the best epoch; 0 trains on all and keeps the last
    #[arg(long, value_name = "SHARE|FILE", default_value = "0.1", value_parser = held_out)]
    validation: HeldOut,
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

#[derive(Serialize)]
struct Summary {
    run: String,
    device: String,
    precision: String,
    executor: String,
    epochs: usize,
    kept_epoch: usize,
    steps: u64,
    seconds: f64,
    rows_per_second: f64,
    validation: Option<Scores>,
    test: Option<Scores>,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Times>,
}

pub fn run(arguments: Arguments, json: bool) -> Result<()> {
    let (start, mut profile) = (Instant::now(), Profile::start(arguments.profile));
    arguments.backend.check()?;
    profile.lap(Stage::Starting);
    let source = progress::locate(&arguments.data)?;
    let folder = match &arguments.out {
        Some(path) => RunFolder::at(path, arguments.force)?,
        None => RunFolder::numbered(Path::new("runs"), &run_name(&arguments.data))?,
    };
    let (job, test) = terminal::noting(|notes| prepare(&arguments, &source, &mut profile, notes))?;
    let backend = arguments.backend.for_training(arguments.backend.open_for(job.demand())?);
    profile.lap(Stage::Starting);

    let wants_validation = !matches!(job.validation, Validation::Share(0.0));
    let mut progress = progress::Training::new(&backend);
    let fitted =
        fit(&backend, job, &mut profile, &mut |event| progress.show(event)).map_err(|error| {
            match error {
                Error::Diverged { .. } => anyhow!("{error} (--lr), or --clip"),
                other => other.into(),
            }
        })?;
    drop(progress);
    if wants_validation && fitted.history.kept.validation.is_none() {
        terminal::note("there were too few rows to set any aside for validation");
    }
    folder.save(&fitted)?;
    profile.lap(Stage::Saving);
    let test =
        test.map(|test| fitted.model.evaluate(&backend.with_precision(Precision::F32), test));
    profile.lap(Stage::Validation);

    let summary = Summary {
        run: folder.path().display().to_string(),
        device: backend.device_name(),
        precision: backend.precision().to_string(),
        executor: backend.executor().to_string(),
        epochs: fitted.history.epochs.len(),
        kept_epoch: fitted.history.kept.number,
        steps: fitted.history.epochs.last().map_or(0, |epoch| epoch.steps),
        seconds: start.elapsed().as_secs_f64(),
        rows_per_second: fitted.history.rows_per_second,
        validation: fitted.history.kept.validation,
        test: test.transpose()?,
        profile: arguments.profile.then(|| Times::of(&profile)),
    };
    Ok(if json { terminal::json(&summary) } else { summary.print() }?)
}

/// Reads all the data, the test part too, so that no fault in it waits for the end of training.
fn prepare(
    arguments: &Arguments,
    source: &Source,
    profile: &mut Profile,
    notes: &mut Vec<String>,
) -> Result<(Job, Option<Labelled>)> {
    let (reading, mut choices) = (arguments.text.reading(), arguments.columns.choices(source));
    choices.keep_numbers |= arguments.init.is_some();
    // Weights fit only the inputs that they were trained on.
    let inherited = arguments.init.as_deref().filter(|_| !choices.unscaled).map(Model::encoding_in);
    let inherited = inherited.transpose()?.flatten();
    let samples = source
        .train(&inherited.as_ref().map_or(reading.clone(), |x| x.reading(reading.clone())))?;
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
        HeldOut::Share(share) => Validation::Share(*share),
        HeldOut::File(path) => Validation::Rows(labelled(
            progress::locate(path)?.test_or_all(&encoding.reading(reading))?,
        )?),
    };
    profile.lap(Stage::Reading);
    let settings = Settings {
        hidden: arguments.hidden.0.clone(),
        schedule: arguments.schedule,
        warm_up: arguments.warmup,
        distance: arguments.loss,
        patience: arguments.patience.map(NonZeroUsize::get),
        epochs: arguments.epochs.map(NonZeroUsize::get),
        batch: arguments.batch.map(NonZeroUsize::get),
        shuffle: !arguments.no_shuffle,
        ..arguments.step.settings()
    };
    Ok((Job { encoding, data, validation, init: arguments.init.clone(), settings }, test))
}

fn run_name(data: &Path) -> String {
    data.file_prefix()
        .filter(|&name| name != "-")
        .map_or("run".into(), |name| name.to_string_lossy().into_owned())
}

impl Summary {
    fn print(&self) -> std::io::Result<()> {
        for (part, scores) in [("validation", &self.validation), ("test", &self.test)] {
            if let Some(scores) = scores {
                terminal::result(&format!("{part}: {}", terminal::scores(scores)))?;
            }
        }
        let Self { run, epochs, kept_epoch, seconds, .. } = self;
        terminal::result(&format!(
            "saved epoch {kept_epoch} of {epochs} in {run}, after {seconds:.2} s"
        ))?;
        self.profile.as_ref().map_or(Ok(()), Times::print)
    }
}
