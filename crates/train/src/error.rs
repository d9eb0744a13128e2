//! What can go wrong in training, saving and loading.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of training, saving or loading.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A run or a model that failed, and why.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A step could not be compiled or run.
    #[error(transparent)]
    Engine(#[from] rushlight_engine::Error),
    /// Data cannot be used.
    #[error(transparent)]
    Data(#[from] rushlight_data::Error),
    /// A model cannot be put in another format.
    #[error("cannot export the model: {0}")]
    Unexportable(String),
    /// A file could not be read or written, or is not what it should be.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong.
        reason: String,
    },
    /// The loss ran away.
    #[error("training diverged in epoch {epoch}, by step {step}: try a smaller learning rate")]
    Diverged {
        /// From 1.
        epoch: usize,
        /// From 1, over the whole run.
        step: u64,
    },
    /// The loss was not finite before any update.
    #[error(
        "the first loss is not finite: look for NaN, huge values, or a label or index out of range"
    )]
    BadStart,
    /// The run was asked to stop, and has a checkpoint.
    #[error("the run was interrupted")]
    Interrupted,
    /// The processes that a launcher started cannot work together.
    #[error("this process was started as one of {count} ranks, but {reason}")]
    Ranks {
        /// How many there are.
        count: usize,
        /// What is wrong, and what to do about it.
        reason: &'static str,
    },
    /// The model's output for a row is not finite.
    #[error(
        "the model's output for row {0} is not finite: its values are far beyond those of training"
    )]
    Overflow(usize),
}

impl Error {
    /// The same error, of rows that came after so many others.
    pub fn after_rows(self, before: usize) -> Self {
        if let Self::Overflow(row) = self { Self::Overflow(before + row) } else { self }
    }

    pub(crate) fn file(path: &Path, reason: impl Display) -> Self {
        Self::File { path: path.to_owned(), reason: reason.to_string() }
    }
}

impl From<rushlight_autograd::Error> for Error {
    fn from(error: rushlight_autograd::Error) -> Self {
        Self::Engine(error.into())
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Engine(error.into())
    }
}
