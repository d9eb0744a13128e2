//! `rushlight train`.

mod arguments;
mod job;
mod together;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rushlight_autograd::Precision;
use rushlight_engine::Backend;
use rushlight_train::{
    Checkpoint, Claim, Error, Hardware, Identity, Job, Keeper, Past, Profile, Ranks, RunFolder,
    Stage, fit,
};

use crate::flags::BackendFlags;
use crate::profile::Times;
use crate::summary::Summary;
use crate::{progress, run_report, signals, terminal};
pub use arguments::Arguments;
use arguments::HeldOut;
use job::prepare;
use together::{locate, together};

pub fn run(arguments: Arguments, json: bool) -> Result<()> {
    let clocks = (Instant::now(), Profile::start(arguments.profile));
    let work = |ranks| train(&arguments, ranks, clocks, json);
    if arguments.alone { work(Ranks::ALONE) } else { together(work) }
}

/// Every rank reads the data and trains. The leader alone has the folder, and chooses the device.
fn train(
    arguments: &Arguments,
    ranks: Ranks,
    (start, mut profile): (Instant, Profile),
    json: bool,
) -> Result<()> {
    let validates_on_nothing = matches!(arguments.validation, Some(HeldOut::Share(0.0)));
    ensure!(
        arguments.sweep.is_none() || !validates_on_nothing,
        "--sweep needs validation rows to choose by"
    );
    let flags = arguments.backend.among(ranks);
    flags.check()?;
    profile.lap(Stage::Starting);
    let source = locate(&arguments.data, ranks)?;
    let (runs, name) = (Path::new("runs"), &run_name(&arguments.data));
    let claim = Claim { force: arguments.force, resume: arguments.resume };
    let mut folder = match &arguments.out {
        _ if !ranks.leads() => None,
        Some(path) => Some(RunFolder::at(path, claim)?),
        None => (!claim.resume).then(|| RunFolder::numbered(runs, name)).transpose()?,
    };
    let (mut job, test) =
        terminal::noting(|notes| prepare(arguments, (&source, ranks), &mut profile, notes))?;
    let identity = identity(&job, arguments, ranks)?;
    if folder.is_none() && ranks.leads() {
        folder = Some(RunFolder::numbered_for(runs, name, &identity)?);
    }
    let shown = folder.as_ref().map(|x| x.path().display().to_string()).unwrap_or_default();
    let past = folder.as_ref().map_or(Ok(Past::Nothing), |x| x.past(&identity, claim))?;
    let is_finished = ranks.leaders(Some(matches!(past, Past::Finished(_))));
    let checkpoint = match past {
        Past::Nothing if is_finished => return Ok(()),
        Past::Nothing => None,
        Past::Unfinished(checkpoint) => Some(*checkpoint),
        Past::Finished(summary) if json => return Ok(terminal::json(&summary)?),
        Past::Finished(_) => {
            return Ok(terminal::result(&format!("the run in {shown} is finished"))?);
        }
    };
    let checkpoint = Checkpoint::of_leader(checkpoint, ranks)?;
    profile.lap(Stage::Preparing);

    let spent = checkpoint.as_ref().map(Checkpoint::time_spent).unwrap_or_default();
    job.settings.deadline =
        arguments.time_limit.and_then(|limit| start.checked_add(limit.saturating_sub(spent)));
    if let Some(checkpoint) = &checkpoint {
        terminal::note(&format!("resuming {shown} after {} epochs", checkpoint.epochs()));
    }
    let backend = open(&flags, &job, checkpoint.as_ref(), ranks)?;
    let (hardware, every) = (Hardware::of(&backend), arguments.checkpoint_every);
    let run = (identity.clone(), hardware.clone());
    let mut keeper = Keeper::new(folder.as_ref(), run, checkpoint, (start, every));
    signals::pass_to(&keeper.interrupt)?;
    profile.lap(Stage::Starting);
    let mut progress = progress::Training::new(&backend, ranks.count, job.settings.members);
    let fitted = fit((&backend, ranks), job, &mut keeper, &mut profile, &mut |x| progress.show(x));
    drop(progress);
    let Some((fitted, folder)) = fitted.map_err(|error| advised(error, &shown))?.zip(folder) else {
        return Ok(());
    };
    if !validates_on_nothing && fitted.verdict.is_none() {
        terminal::note("there were too few rows to set any aside for validation");
    }

    // A test part that cannot be scored must not cost the model.
    let exact = backend.with_precision(Precision::F32);
    let test = test.map(|test| fitted.model.evaluate(&exact, test)).transpose();
    profile.lap(Stage::Validation);
    let scores = test.as_ref().ok().copied().flatten();
    let summary =
        Summary::new(folder.path(), (hardware, ranks.count), &fitted, scores, start.elapsed());
    let record = (identity, serde_json::to_value(&summary)?);
    folder.save(&fitted, run_report::page(&fitted)?.html(), record)?;
    profile.lap(Stage::Saving);
    test?;
    let (seconds, profile) =
        (start.elapsed().as_secs_f64(), arguments.profile.then(|| Times::of(&profile)));
    let summary = Summary { seconds, profile, ..summary };
    Ok(if json { terminal::json(&summary) } else { summary.print() }?)
}

/// Fails on a rank whose data or flags are not the leader's.
fn identity(job: &Job, arguments: &Arguments, ranks: Ranks) -> Result<Identity> {
    let mut identity = Identity::of(job)?;
    identity.add("--time-limit", arguments.time_limit);
    match identity.difference(&ranks.leaders(Some(identity.clone()))) {
        Some(difference) => bail!("its run is not the one that rank 0 has: {difference}"),
        None => Ok(identity),
    }
}

/// The others take the leader's kind of device, precision and executor, on which the layout of what
/// they exchange depends.
fn open(
    flags: &BackendFlags,
    job: &Job,
    checkpoint: Option<&Checkpoint>,
    ranks: Ranks,
) -> Result<Backend> {
    let chosen = match checkpoint {
        _ if !ranks.leads() => None,
        Some(checkpoint) => Some(
            flags
                .reopen(checkpoint.hardware())
                .context("cannot go on where the run was; --device moves it")?,
        ),
        None => Some(flags.for_training(flags.open_for(job.demand())?)),
    };
    let hardware = ranks.leaders(chosen.as_ref().map(Hardware::of));
    let backend = chosen.map_or_else(|| flags.reopen(&hardware), Ok)?;
    let [own, leaders] = [Hardware::of(&backend), hardware].map(|x| {
        let kind = x.device.split(':').next().unwrap_or_default();
        format!("{kind} in {} with the {} executor", x.precision, x.executor)
    });
    ensure!(own == leaders, "it is on {own}, but rank 0 is on {leaders}");
    Ok(backend)
}

/// With the flags that help.
fn advised(error: Error, folder: &str) -> anyhow::Error {
    match error {
        Error::Diverged { .. } => anyhow!("{error} (--lr), or --clip"),
        Error::Interrupted => {
            terminal::note(&format!("saved a checkpoint in {folder}; add --resume to go on"));
            error.into()
        }
        other => other.into(),
    }
}

fn run_name(data: &Path) -> String {
    data.file_prefix()
        .filter(|&name| name != "-")
        .map_or("run".into(), |name| name.to_string_lossy().into_owned())
}
