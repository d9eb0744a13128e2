//! The folder in which a run is saved.

use std::fs;
use std::io::{self};
use std::path::{Path, PathBuf};

use crate::model_file::FILE_NAME as MODEL;
use crate::weights::stage;
use crate::{Epoch, Error, Fitted, History, Result, Scores};

const METRICS: &str = "metrics.csv";
const REPORT: &str = "report.html";

/// A folder that is known to be writable. One that was made for a run that fails is removed again.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    is_new: bool,
}

impl RunFolder {
    /// Makes `parent/name-N`, with the first N that is free.
    pub fn numbered(parent: &Path, name: &str) -> Result<Self> {
        fs::create_dir_all(parent).map_err(|error| Error::file(parent, error))?;
        let mut number = 1;
        loop {
            let path = parent.join(format!("{name}-{number}"));
            match fs::create_dir(&path) {
                Ok(()) => return Ok(Self { path, is_new: true }),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                Err(error) => return Err(Error::file(&path, error)),
            }
        }
    }

    /// Uses `path`. If it holds a run, `force` must be set, and that run stays until the new one is saved.
    pub fn at(path: &Path, force: bool) -> Result<Self> {
        if !force && [MODEL, METRICS, REPORT].iter().any(|file| path.join(file).exists()) {
            return Err(Error::file(path, "it holds a run already; give --force to replace it"));
        }
        let folder = Self { path: path.to_owned(), is_new: !path.exists() };
        let writable = fs::create_dir_all(path).and_then(|()| stage(path, b""));
        writable.map_err(|error| Error::file(path, format!("cannot write a run here: {error}")))?;
        Ok(folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the model, its metrics and a `report`. None replaces an old file until all are on disk.
    pub fn save(&self, fitted: &Fitted, report: &str) -> Result<()> {
        let (model, metrics) = (fitted.model.to_bytes()?, metrics_csv(&fitted.histories));
        let write = || -> io::Result<()> {
            for (file, name) in [
                (stage(&self.path, metrics.as_bytes())?, METRICS),
                (stage(&self.path, report.as_bytes())?, REPORT),
                (stage(&self.path, &model)?, MODEL),
            ] {
                file.persist(self.path.join(name))?;
            }
            Ok(())
        };
        write().map_err(|error| Error::file(&self.path, format!("cannot save the run: {error}")))
    }
}

impl Drop for RunFolder {
    fn drop(&mut self) {
        if self.is_new {
            // This fails, as it should, on a folder with anything in it.
            let _ = fs::remove_dir(&self.path);
        }
    }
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
