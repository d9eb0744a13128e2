//! The choices that shape a run, and their defaults.

use rushlight_nn::{Activation, Schedule};

/// A small data set gets more epochs, up to about this many steps.
const STEPS_WANTED: usize = 3000;
const FEWEST_EPOCHS: usize = 12;
const MOST_EPOCHS: usize = 200;

/// An optimiser, by name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OptimizerKind {
    /// [`rushlight_nn::AdamW`].
    AdamW,
    /// [`rushlight_nn::Sgd`].
    Sgd {
        /// The share of the velocity that each step keeps.
        momentum: f64,
    },
}

/// How to build and train a network of Linear and activation layers.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The widths between the input and the output.
    pub hidden: Vec<usize>,
    /// The function between layers.
    pub activation: Activation,
    /// The share of hidden units dropped in training.
    pub dropout: f64,
    /// The optimiser.
    pub optimizer: OptimizerKind,
    /// The learning rate at the start; by default, the optimiser's usual one.
    pub rate: Option<f64>,
    /// By default, the optimiser's usual one.
    pub weight_decay: Option<f64>,
    /// How the rate changes.
    pub schedule: Schedule,
    /// By default, fitted to the number of rows.
    pub epochs: Option<usize>,
    /// By default, fitted to the number of rows.
    pub batch: Option<usize>,
    /// Fixes the start, the validation rows, the order and the masks.
    pub seed: u64,
    /// Whether each epoch takes the rows in a new order.
    pub shuffle: bool,
}

impl Settings {
    pub(crate) fn rate(&self) -> f64 {
        self.rate.unwrap_or(if self.optimizer == OptimizerKind::AdamW { 2e-3 } else { 2e-2 })
    }

    pub(crate) fn batch_for(&self, rows: usize) -> usize {
        self.batch.unwrap_or((rows / 64).next_power_of_two().clamp(32, 128)).clamp(1, rows)
    }

    pub(crate) fn epochs_for(&self, steps_per_epoch: usize) -> usize {
        self.epochs
            .unwrap_or(STEPS_WANTED.div_ceil(steps_per_epoch).clamp(FEWEST_EPOCHS, MOST_EPOCHS))
    }
}
