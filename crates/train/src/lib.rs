//! The training loop, its metrics and its files. This crate prints nothing.

#![forbid(unsafe_code)]

mod epochs;
mod error;
mod fit;
mod metrics;
mod model;
mod model_file;
mod network;
mod predictions;
mod predictor;
mod run_folder;
mod settings;
mod split;
mod trainer;
mod weights;

pub use epochs::{Epoch, Event, History, Learner};
pub use error::{Error, Result};
pub use fit::{Fitted, Job, Validation, fit};
pub use metrics::Scores;
pub use model::Model;
pub use network::{Network, Objective};
pub use predictions::Predictions;
pub use predictor::Predictor;
pub use run_folder::RunFolder;
pub use settings::{Distance, OptimizerKind, Schedule, Settings};
pub use trainer::Trainer;
pub use weights::{load_weights, save_weights};
