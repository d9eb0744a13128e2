//! The training loop, its metrics and its files. This crate prints nothing.

#![forbid(unsafe_code)]

mod error;
mod fit;
mod learner;
mod metrics;
mod model;
mod model_file;
mod predictor;
mod run_folder;
mod settings;
mod split;

pub use error::{Error, Result};
pub use fit::{Epoch, Event, Fitted, Job, Validation, fit};
pub use learner::{Learner, Objective};
pub use metrics::Scores;
pub use model::Model;
pub use predictor::Predictions;
pub use run_folder::RunFolder;
pub use settings::{OptimizerKind, Settings};
