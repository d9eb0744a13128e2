//! A file that a command writes, which replaces an old one only when it is whole.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use rushlight_train::{Error, RunFolder, Staged};

use crate::signals;

/// Paths that stand for a file that the process was given, which may hold more than its output.
const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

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
    /// Refuses to overwrite one of the `inputs`, or the weights in one that is a run folder.
    pub fn create(path: &'a Path, inputs: &[&PathBuf]) -> Result<Self> {
        let is_same = |other: PathBuf| {
            other.is_file() && other.canonicalize().ok() == path.canonicalize().ok()
        };
        let weights = inputs.iter().flat_map(|input| RunFolder::WEIGHTS.map(|x| input.join(x)));
        let mut inputs = inputs.iter().map(|&input| input.clone()).chain(weights);
        ensure!(!inputs.any(is_same), "{}: that would overwrite an input", path.display());
        let (is_open_already, interrupt) =
            (DESCRIPTORS.iter().any(|x| path.starts_with(x)), Arc::default());
        let sink = if is_open_already || (path.exists() && !path.is_file()) {
            File::options().append(true).open(path).map(Sink::Device)
        } else {
            // A signal would otherwise leave the unfinished file behind.
            signals::pass_to(&interrupt)?;
            Staged::new(path).map(Sink::Staged)
        };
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

pub fn failure(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
