//! What can go wrong in building or evaluating a graph.

use std::panic::Location;
use std::sync::Arc;

/// The result of a call that looks at a graph.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A fault in a graph, or in evaluating it.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An op was given tensors that it cannot work on.
    #[error("{op} at {location}: {reason}")]
    Invalid {
        /// The op's name.
        op: &'static str,
        /// The shapes involved, and what was expected of them.
        reason: String,
        /// The line that called the op.
        location: &'static Location<'static>,
    },
    /// A graph was evaluated without a value for one of its inputs.
    #[error("the input `{0}` has no value: compile a step and feed it data")]
    UnfedInput(String),
    /// candle failed.
    #[error(transparent)]
    Candle(Arc<candle_core::Error>),
}

impl Error {
    /// A misuse of `op`, blamed on the calling line.
    #[track_caller]
    pub fn invalid(op: &'static str, reason: String) -> Self {
        let location = Location::caller();
        Self::Invalid { op, reason, location }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::Candle(Arc::new(error))
    }
}
