//! A file that a command writes, which replaces an old one only when it is whole.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use rushlight_train::{Error, Staged};

use crate::signals;

pub struct Output<'a> {
    path: &'a Path,
    sink: Sink,
    interrupt: Arc<AtomicBool>,
}

enum Sink {
    Staged(Staged),
    /// Such as a pipe, which cannot be replaced.
    Device(File),
}

impl<'a> Output<'a> {
    /// Refuses to overwrite one of the `inputs`, or the model in one that is a run folder.
    pub fn create(path: &'a Path, inputs: &[&PathBuf]) -> Result<Self> {
        let is_same = |other: PathBuf| {
            other.is_file() && other.canonicalize().ok() == path.canonicalize().ok()
        };
        let mut inputs =
            inputs.iter().flat_map(|&input| [input.clone(), input.join("model.safetensors")]);
        ensure!(!inputs.any(is_same), "{}: that would overwrite an input", path.display());
        let sink = match path.exists() && !path.is_file() {
            true => File::create(path).map(Sink::Device),
            false => Staged::new(path).map(Sink::Staged),
        };
        let interrupt = Arc::default();
        // A signal would otherwise leave the unfinished file behind.
        signals::pass_to(&interrupt)?;
        Ok(Self { path, sink: sink.with_context(|| failure(path))?, interrupt })
    }

    pub fn write(&self, write: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        ensure!(!self.interrupt.load(Ordering::Relaxed), Error::Interrupted);
        let file = match &self.sink {
            Sink::Staged(staged) => staged.file(),
            Sink::Device(file) => file,
        };
        write(file).with_context(|| failure(self.path))
    }

    pub fn commit(self) -> Result<()> {
        match self.sink {
            Sink::Staged(staged) => staged.commit().with_context(|| failure(self.path)),
            Sink::Device(_) => Ok(()),
        }
    }
}

fn failure(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
