//! The training loop, its metrics and its files. This crate prints nothing.

#![forbid(unsafe_code)]

mod baselines;
mod budget;
mod compiling;
mod demand;
mod epochs;
mod error;
mod examples;
mod fit;
mod front;
mod history;
mod importance;
mod judges;
mod learner;
mod members;
mod metrics;
mod model;
mod model_file;
mod network;
mod predictions;
mod predictor;
mod profile;
mod pupil;
mod run_folder;
mod scorer;
mod settings;
mod split;
mod sweep;
mod tally;
mod trainer;
mod verdict;
mod weights;

pub use demand::Demand;
pub use error::{Error, Result};
pub use examples::{Examples, Objective};
pub use fit::{Fitted, Job, Validation, fit};
pub use history::{Epoch, Event, History};
pub use importance::Importance;
pub use learner::Learner;
pub use metrics::Scores;
pub use model::Model;
pub use model_file::Outline;
pub use network::{Network, training_flops, weight_bytes};
pub use predictions::Predictions;
pub use predictor::Predictor;
pub use profile::{Profile, Stage};
pub use run_folder::RunFolder;
pub use settings::{Distance, OptimizerKind, Recipe, Schedule, Settings};
pub use sweep::Entry;
pub use trainer::Trainer;
pub use verdict::Verdict;
#[doc(hidden)]
pub use weights::stage;
pub use weights::{load_weights, save_weights};
