//! The choices that shape a run of the command line, and their defaults.

use std::time::Instant;

use rushlight_autograd::Tensor;
use rushlight_nn::{Activation, Adam, AdamW, Gradient, Muon, Optimizer, RmsProp, Sgd, schedule};

/// A small data set gets more epochs, up to about this many steps.
const STEPS_WANTED: usize = 3000;
const FEWEST_EPOCHS: usize = 10;
const MOST_EPOCHS: usize = 200;
/// The rows below which the `table` recipe is more careful, and above which it takes fewer epochs.
const SMALL_TABLE: usize = 1000;
const LARGE_TABLE: usize = 15_000;
const TABLE_EPOCHS: usize = 70;

/// A kind of model, with its usual settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recipe {
    /// Linear and activation layers.
    Plain,
    /// A cross-validated ensemble of those, on robustly scaled and piecewise-linear inputs.
    Table,
}

/// An optimiser of [`rushlight_nn`], by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of the optimisers")]
pub enum OptimizerKind {
    AdamW,
    Adam,
    Sgd,
    Nesterov,
    RmsProp,
    Muon,
}

/// A [`schedule`] over the whole run, by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of the schedules")]
pub enum Schedule {
    Constant,
    Cosine,
    OneCycle,
    /// A tenth as much after each third of the run.
    Step,
}

/// The loss for a target that is a number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Distance {
    /// The mean squared error.
    #[default]
    Squared,
    /// The mean absolute error.
    Absolute,
    /// Squared within 1, and absolute beyond.
    Huber,
}

/// How to build and train a network of Linear and activation layers.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The kind of model.
    pub recipe: Recipe,
    /// The networks whose answers are averaged: at least one.
    pub members: usize,
    /// Whether they have drawn settings instead, and only the best is kept.
    pub is_sweep: bool,
    /// When the run must be over.
    pub deadline: Option<Instant>,
    /// The widths between the input and the output.
    pub hidden: Vec<usize>,
    /// The function between layers.
    pub activation: Activation,
    /// The share of hidden units dropped in training.
    pub dropout: f64,
    /// The share of each class label that is spread over all classes.
    pub label_smoothing: f64,
    /// The loss for numbers.
    pub distance: Distance,
    /// The optimiser.
    pub optimizer: OptimizerKind,
    /// The learning rate at its peak; by default, the optimiser's usual one.
    pub rate: Option<f64>,
    /// By default, the optimiser's usual one.
    pub momentum: Option<f64>,
    /// By default, the optimiser's usual one.
    pub weight_decay: Option<f64>,
    /// A limit on the global norm of the gradients.
    pub clip: Option<f64>,
    /// The share of the run over which the weights are averaged, if they are.
    pub averaging: Option<f64>,
    /// How the rate changes.
    pub schedule: Schedule,
    /// The first steps, over which the rate also rises from near 0.
    pub warm_up: u64,
    /// By default, fitted to the number of rows.
    pub epochs: Option<usize>,
    /// The epochs without a better validation loss after which to stop.
    pub patience: Option<usize>,
    /// By default, fitted to the number of rows.
    pub batch: Option<usize>,
    /// Fixes the start, the validation rows, the order and the masks.
    pub seed: u64,
    /// Whether each epoch takes the rows in a new order.
    pub shuffle: bool,
}

/// A linear model, trained by AdamW at a constant rate.
impl Default for Settings {
    fn default() -> Self {
        Self {
            recipe: Recipe::Plain,
            members: 1,
            is_sweep: false,
            deadline: None,
            hidden: Vec::new(),
            activation: Activation::Relu,
            dropout: 0.0,
            label_smoothing: 0.0,
            distance: Distance::default(),
            optimizer: OptimizerKind::AdamW,
            rate: None,
            momentum: None,
            weight_decay: None,
            clip: None,
            averaging: None,
            schedule: Schedule::Constant,
            warm_up: 0,
            epochs: None,
            patience: None,
            batch: None,
            seed: 0,
            shuffle: true,
        }
    }
}

impl Settings {
    /// Those of a recipe, for so many rows.
    pub fn usual(recipe: Recipe, rows: usize) -> Self {
        let plain = Self { hidden: vec![256, 128], schedule: Schedule::Cosine, ..Self::default() };
        if recipe == Recipe::Plain {
            return plain;
        }
        // A small table is soon learnt by heart, so it gets a smoother network and gentler steps.
        let (activation, dropout, rate) = match rows {
            ..SMALL_TABLE => (Activation::Selu, 0.25, 3e-3),
            _ => (Activation::Relu, 0.15, 7e-3),
        };
        let epochs = TABLE_EPOCHS as f64 * (LARGE_TABLE as f64 / rows as f64).min(1.0).sqrt();
        Self {
            recipe,
            members: 6,
            hidden: vec![256; 3],
            activation,
            dropout,
            batch: Some((rows / 32).next_power_of_two().clamp(32, 256)),
            epochs: Some((epochs as usize).max(FEWEST_EPOCHS)),
            schedule: Schedule::OneCycle,
            averaging: Some(0.03),
            rate: Some(rate),
            weight_decay: Some(0.1),
            ..plain
        }
    }

    /// Those of the member with this index, which has its own order and masks.
    pub(crate) fn of_member(&self, index: usize) -> Self {
        let own = if self.is_sweep { crate::sweep::drawn(self, index) } else { self.clone() };
        Self { seed: self.seed.wrapping_add((index as u64) << 32), ..own }
    }

    /// Enough to bring a linear model near its best on so many rows.
    pub(crate) fn for_linear_baseline(rows: usize) -> Self {
        const BATCH: usize = 128;
        let epochs = 1000_usize.div_ceil(rows.div_ceil(BATCH)).min(100);
        let (batch, epochs, rate) = (Some(BATCH), Some(epochs), Some(0.05));
        Self {
            batch,
            epochs,
            rate,
            weight_decay: Some(0.0),
            schedule: Schedule::Cosine,
            ..Self::default()
        }
    }

    pub(crate) fn widths(&self, inputs: usize, outputs: usize) -> Vec<usize> {
        [&[inputs], &self.hidden[..], &[outputs]].concat()
    }

    /// The batch, the epochs and all the steps of a run on so many rows.
    pub(crate) fn course_for(&self, rows: usize) -> (usize, usize, u64) {
        let batch =
            self.batch.unwrap_or((rows / 64).next_power_of_two().clamp(32, 128)).clamp(1, rows);
        let steps = rows.div_ceil(batch);
        let epochs =
            self.epochs.unwrap_or(STEPS_WANTED.div_ceil(steps).clamp(FEWEST_EPOCHS, MOST_EPOCHS));
        (batch, epochs, (epochs as u64).saturating_mul(steps as u64))
    }

    /// The optimiser of a run of `steps`.
    pub(crate) fn optimizer(&self, steps: u64) -> impl Optimizer {
        let unclipped =
            move |gradients: &[Gradient]| self.rule(self.rate(steps)).updates(gradients);
        move |gradients: &[Gradient]| match self.clip {
            Some(limit) => unclipped.clipped(limit).updates(gradients),
            None => unclipped(gradients),
        }
    }

    fn rule(&self, rate: Tensor) -> Box<dyn Optimizer> {
        let momentum = |usual| self.momentum.unwrap_or(usual);
        let weight_decay = self.decay();
        match self.optimizer {
            OptimizerKind::AdamW => {
                let usual = AdamW::new(rate);
                let second = if self.recipe == Recipe::Table { 0.95 } else { usual.betas.1 };
                let betas = (momentum(usual.betas.0), second);
                Box::new(AdamW { betas, weight_decay, ..usual })
            }
            OptimizerKind::Adam => {
                let usual = Adam::new(rate);
                Box::new(Adam {
                    betas: (momentum(usual.betas.0), usual.betas.1),
                    weight_decay,
                    ..usual
                })
            }
            OptimizerKind::Sgd | OptimizerKind::Nesterov => {
                let nesterov = self.optimizer == OptimizerKind::Nesterov;
                Box::new(Sgd { rate, momentum: momentum(0.9), nesterov, weight_decay })
            }
            OptimizerKind::RmsProp => {
                Box::new(RmsProp { momentum: momentum(0.0), weight_decay, ..RmsProp::new(rate) })
            }
            OptimizerKind::Muon => {
                let usual = Muon::new(rate);
                Box::new(Muon { momentum: momentum(usual.momentum), weight_decay, ..usual })
            }
        }
    }

    pub(crate) fn peak_rate(&self) -> f64 {
        self.rate.unwrap_or(match self.optimizer {
            OptimizerKind::Sgd | OptimizerKind::Nesterov | OptimizerKind::Muon => 2e-2,
            OptimizerKind::AdamW | OptimizerKind::Adam | OptimizerKind::RmsProp => 2e-3,
        })
    }

    pub(crate) fn decay(&self) -> f64 {
        self.weight_decay.unwrap_or(match self.optimizer {
            OptimizerKind::AdamW => AdamW::new(0.0).weight_decay,
            OptimizerKind::Muon => Muon::new(0.0).weight_decay,
            _ => 0.0,
        })
    }

    fn rate(&self, steps: u64) -> Tensor {
        let peak = self.peak_rate();
        let rate = match self.schedule {
            Schedule::Constant => schedule::constant(peak),
            Schedule::Cosine => schedule::cosine(peak, steps),
            Schedule::OneCycle => schedule::one_cycle(peak, steps),
            Schedule::Step => schedule::step_decay(peak, steps.div_ceil(3), 0.1),
        };
        if self.warm_up > 0 { rate * schedule::warm_up(self.warm_up) } else { rate }
    }
}
