//! The training loop, its metrics and its files. This crate prints nothing.

#![forbid(unsafe_code)]

mod demand;
mod epochs;
mod error;
mod examples;
mod fit;
mod metrics;
mod model;
mod model_file;
mod network;
mod predictions;
mod predictor;
mod profile;
mod run_folder;
mod settings;
mod split;
mod trainer;
mod weights;

pub use demand::Demand;
pub use epochs::{Epoch, Event, History, Learner};
pub use error::{Error, Result};
pub use examples::{Examples, Objective};
pub use fit::{Fitted, Job, Validation, fit};
pub use metrics::Scores;
pub use model::Model;
pub use network::{Network, training_flops, weight_bytes};
pub use predictions::Predictions;
pub use predictor::Predictor;
pub use profile::{Profile, Stage};
pub use run_folder::RunFolder;
pub use settings::{Distance, OptimizerKind, Schedule, Settings};
pub use trainer::Trainer;
pub use weights::{load_weights, save_weights};
