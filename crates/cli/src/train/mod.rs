//! `rushlight train`.

mod arguments;
mod job;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use rushlight_autograd::Precision;
use rushlight_engine::Backend;
use rushlight_train::{
    Checkpoint, Claim, Error, Fitted, Hardware, Identity, Job, Keeper, Past, Profile, RunFolder,
    Stage, fit,
};

use crate::profile::Times;
use crate::summary::Summary;
use crate::{progress, run_report, signals, terminal};
pub use arguments::Arguments;
use arguments::HeldOut;
use job::prepare;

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
    let shown = folder.path().display();
    let checkpoint = match folder.past(&identity, claim)? {
        Past::Nothing => None,
        Past::Unfinished(checkpoint) => Some(*checkpoint),
        Past::Finished(summary) if json => return Ok(terminal::json(&summary)?),
        Past::Finished(_) => {
            return Ok(terminal::result(&format!("the run in {shown} is finished"))?);
        }
    };
    profile.lap(Stage::Preparing);

    let spent = checkpoint.as_ref().map(Checkpoint::time_spent).unwrap_or_default();
    job.settings.deadline =
        arguments.time_limit.and_then(|limit| start.checked_add(limit.saturating_sub(spent)));
    let backend = match &checkpoint {
        Some(checkpoint) => {
            terminal::note(&format!("resuming {shown} after {} epochs", checkpoint.epochs()));
            arguments.backend.reopen(checkpoint.hardware())?
        }
        None => arguments.backend.for_training(arguments.backend.open_for(job.demand())?),
    };
    let run = (identity.clone(), Hardware::of(&backend));
    let mut keeper = Keeper::new(&folder, run, checkpoint, (start, arguments.checkpoint_every))?;
    signals::pass_to(&keeper.interrupt)?;
    profile.lap(Stage::Starting);
    let fitted = fit_with_progress(&backend, job, &mut keeper, &mut profile);
    let fitted = fitted.map_err(|error| advised(error, folder.path()))?;
    if !validates_on_nothing && fitted.verdict.is_none() {
        terminal::note("there were too few rows to set any aside for validation");
    }

    // A test part that cannot be scored must not cost the model.
    let exact = backend.with_precision(Precision::F32);
    let test = test.map(|test| fitted.model.evaluate(&exact, test)).transpose();
    profile.lap(Stage::Validation);
    let scores = test.as_ref().ok().copied().flatten();
    let summary = Summary::new(folder.path(), &backend, &fitted, scores, start.elapsed());
    let record = (identity, serde_json::to_value(&summary)?);
    folder.save(&fitted, run_report::page(&fitted)?.html(), record)?;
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
) -> Result<Fitted, Error> {
    let mut progress = progress::Training::new(backend, job.settings.members);
    fit(backend, job, keeper, profile, &mut |event| progress.show(event))
}

/// With the flags that help.
fn advised(error: Error, folder: &Path) -> anyhow::Error {
    match error {
        Error::Diverged { .. } => anyhow!("{error} (--lr), or --clip"),
        Error::Interrupted => {
            terminal::note(&format!(
                "saved a checkpoint in {}; add --resume to go on",
                folder.display()
            ));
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
