//! The folder in which a run is saved.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use twox_hash::XxHash3_64;

use crate::checkpoint::FILE_NAME as CHECKPOINT;
use crate::files::{remove_if_there, remove_unfinished};
use crate::model_file::FILE_NAME as MODEL;
use crate::{Checkpoint, Epoch, Error, Fitted, History, Identity, Result, Scores, Staged};

const METRICS: &str = "metrics.csv";
const REPORT: &str = "report.html";
const RECORD: &str = "run.json";
const FILES: [&str; 5] = [CHECKPOINT, MODEL, METRICS, REPORT, RECORD];
const LOCK: &str = ".lock";

/// A folder that is known to be writable, and that no other run has. One that was made for a run that
/// leaves nothing is removed again.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    is_new: bool,
    /// The system lets go of it however the process ends.
    _lock: File,
}

/// What may be done with a run that a folder holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Claim {
    /// Replace it.
    pub force: bool,
    /// Go on with it.
    pub resume: bool,
}

/// How far a folder's run has come.
pub enum Past {
    /// It must start afresh.
    Nothing,
    /// It can go on from here.
    Unfinished(Box<Checkpoint>),
    /// It ended with this summary.
    Finished(Value),
}

/// What a finished run was.
#[derive(Serialize, Deserialize)]
struct Record {
    identity: Identity,
    /// Ties this to the model beside it.
    model_digest: String,
    summary: Value,
}

impl RunFolder {
    /// The names of the files that hold a run's weights.
    pub const WEIGHTS: [&str; 2] = [MODEL, CHECKPOINT];

    /// Makes `parent/name-N`, with the first N that is free.
    pub fn numbered(parent: &Path, name: &str) -> Result<Self> {
        fs::create_dir_all(parent).map_err(|error| unwritable(parent, error))?;
        let mut number = 1;
        loop {
            let path = parent.join(format!("{name}-{number}"));
            match fs::create_dir(&path) {
                Ok(()) => return Self::take(path, true),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(unwritable(&path, error)),
            }
        }
    }

    /// The last `parent/name-N` that holds this run, or else a new one. If there is none, but another
    /// run there is unfinished, the difference is an error.
    pub fn numbered_for(parent: &Path, name: &str, identity: &Identity) -> Result<Self> {
        let number = |path: &Path| {
            path.file_name()?.to_str()?.strip_prefix(name)?.strip_prefix('-')?.parse::<u64>().ok()
        };
        let paths = fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<_> = paths.filter_map(|path| Some((number(&path)?, path))).collect();
        paths.sort();
        let mut refusal = None;
        for (_, path) in paths.into_iter().rev() {
            match resumable(&path, identity) {
                Ok(Past::Nothing) => {}
                Ok(_) => return Self::take(path, false),
                Err(error) if path.join(CHECKPOINT).exists() => _ = refusal.get_or_insert(error),
                Err(_) => {}
            }
        }
        refusal.map_or_else(|| Self::numbered(parent, name), Err)
    }

    /// Uses `path`. A finished run there stays until the new one is saved.
    pub fn at(path: &Path, Claim { force, resume }: Claim) -> Result<Self> {
        let is_new = !path.exists();
        fs::create_dir_all(path).map_err(|error| unwritable(path, error))?;
        let folder = Self::take(path.to_owned(), is_new)?;
        match FILES.into_iter().find(|x| path.join(x).exists()) {
            _ if force || resume => Ok(folder),
            Some(CHECKPOINT) => Err(Error::file(
                path,
                "it holds an unfinished run; give --resume to go on, or --force to replace it",
            )),
            Some(_) => Err(Error::file(path, "it holds a run already; give --force to replace it")),
            None => Ok(folder),
        }
    }

    fn take(path: PathBuf, is_new: bool) -> Result<Self> {
        let lock = File::options().create(true).append(true).open(path.join(LOCK));
        let lock = lock.map_err(|error| unwritable(&path, error))?;
        // Some network file systems have no locks, which is no reason not to train.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::file(&path, "another run is using it"));
        }
        let folder = Self { path, is_new, _lock: lock };
        let trial = || Staged::holding(&folder.path.join(MODEL), b"trial");
        remove_unfinished(&folder.path, &FILES)
            .and_then(|()| trial())
            .map_err(|error| unwritable(&folder.path, error))?;
        Ok(folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What the run with this identity starts from.
    pub fn past(&self, identity: &Identity, Claim { force, resume }: Claim) -> Result<Past> {
        if !resume {
            return Ok(Past::Nothing);
        }
        match resumable(&self.path, identity) {
            Err(_) if force && !self.path.join(CHECKPOINT).exists() => Ok(Past::Nothing),
            Err(Error::File { path, reason }) => Err(Error::file(
                &path,
                format!("{reason}; to replace it, give --force without --resume"),
            )),
            past => past,
        }
    }

    /// Writes the model, its metrics, a `report` and a record with the run's `summary`. None replaces an
    /// old file until all are on disk, and the checkpoint goes last.
    pub fn save(
        &self,
        fitted: &Fitted,
        report: &str,
        (identity, summary): (Identity, Value),
    ) -> Result<()> {
        let (model, metrics) = (fitted.model.to_bytes()?, metrics_csv(&fitted.histories));
        let record = Record { identity, model_digest: digest(&model), summary };
        let record = serde_json::to_vec_pretty(&record).expect("a record is plain data");
        let paths = [RECORD, METRICS, REPORT, MODEL].map(|name| self.path.join(name));
        let write = || {
            let files = paths.iter().zip([&record, metrics.as_bytes(), report.as_bytes(), &model]);
            let staged = files.map(|(path, bytes)| Staged::holding(path, bytes));
            staged.collect::<io::Result<Vec<_>>>()?.into_iter().try_for_each(Staged::commit)?;
            remove_if_there(&self.path.join(CHECKPOINT))
        };
        write().map_err(|error| Error::file(&self.path, format!("cannot save the run: {error}")))
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.path.join(LOCK));
        if self.is_new {
            // This fails, as it should, on a folder with anything in it.
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// Fails if `folder` holds another run than this one.
fn resumable(folder: &Path, identity: &Identity) -> Result<Past> {
    let check = |earlier| match identity.difference(earlier) {
        Some(difference) => {
            Err(Error::file(folder, format!("cannot resume its run: {difference}")))
        }
        None => Ok(()),
    };
    if folder.join(CHECKPOINT).exists() {
        let checkpoint = Checkpoint::read(&folder.join(CHECKPOINT))?;
        check(&checkpoint.description.identity)?;
        return Ok(Past::Unfinished(Box::new(checkpoint)));
    }
    let record =
        fs::read(folder.join(RECORD)).ok().and_then(|x| serde_json::from_slice::<Record>(&x).ok());
    let Some(Record { identity, model_digest, summary }) = record else {
        let unknown = "it holds a model, but no record of its run";
        return if folder.join(MODEL).exists() {
            Err(Error::file(folder, unknown))
        } else {
            Ok(Past::Nothing)
        };
    };
    check(&identity)?;
    let is_saved = fs::read(folder.join(MODEL)).is_ok_and(|model| digest(&model) == model_digest);
    Ok(if is_saved { Past::Finished(summary) } else { Past::Nothing })
}

fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", XxHash3_64::oneshot(bytes))
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::file(path, format!("cannot write a run here: {error}"))
}

fn metrics_csv(histories: &[History<Scores>]) -> String {
    let scores = |epoch: &Epoch<Scores>| epoch.validation.map(|x| x.named()).unwrap_or_default();
    let epochs =
        || (1..).zip(histories).flat_map(|(member, x)| x.epochs.iter().map(move |x| (member, x)));
    // A small fold may lack a score that the others have.
    let named = epochs().map(|(_, epoch)| scores(epoch)).max_by_key(Vec::len).unwrap_or_default();
    let mut csv = "epoch,steps,seconds,loss".to_owned();
    csv.extend(named.iter().map(|(name, _)| format!(",validation_{name}")));
    csv += ",member";
    for (member, epoch @ Epoch { number, steps, seconds, loss, .. }) in epochs() {
        let scores = scores(epoch);
        csv += &format!("\n{number},{steps},{seconds:.4},{loss}");
        csv.extend(
            (0..named.len())
                .map(|at| scores.get(at).map_or(",".to_owned(), |x| format!(",{}", x.1))),
        );
        csv += &format!(",{member}");
    }
    csv + "\n"
}
