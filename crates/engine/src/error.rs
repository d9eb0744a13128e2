//! What can go wrong in compiling or running a step.

/// The result of a call to the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a step, its data or its device.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The graph holds a bad op.
    #[error(transparent)]
    Graph(#[from] rushlight_autograd::Error),
    /// The outputs and updates do not make a step, or the data does not fit its inputs.
    #[error("{0}")]
    Mismatch(String),
    /// The device that was asked for cannot be had.
    #[error("cannot use {device}: {reason}")]
    Unavailable {
        /// The device's name.
        device: String,
        /// Why, and what to do about it.
        reason: String,
    },
    /// The work does not fit in memory.
    #[error(
        "this needs {:.2} GB of memory on {device}, and {:.2} GB is free: \
         make the model or the batch smaller",
        *needed as f64 / 1e9,
        *free as f64 / 1e9
    )]
    OutOfMemory {
        /// The device's name.
        device: String,
        /// In bytes.
        needed: usize,
        /// In bytes.
        free: usize,
    },
    /// The device or one of its libraries failed.
    #[error("{0}")]
    Device(String),
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Graph(error.into())
    }
}
