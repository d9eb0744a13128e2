//! The flags that several commands share, and the checks on their values.

use std::num::NonZeroUsize;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use rushlight_autograd::Precision;
use rushlight_engine::{Backend, BackendOptions, DeviceChoice, Executor, Purpose};
use rushlight_nn::{Activation, Schedule};
use rushlight_train::{OptimizerKind, Settings};

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct BackendFlags {
    /// auto, cpu, cuda[:N] or metal[:N]
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
    /// The most CPU threads to use [default: every core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// What matrix products round to [default: f32, and tf32 for training on CUDA]
    #[arg(long, value_parser = one_of([("f32", Precision::F32), ("tf32", Precision::Tf32), ("bf16", Precision::Bf16)]))]
    precision: Option<Precision>,
    /// [default: fused, where the device has it]
    #[arg(long, value_parser = one_of([("fused", Executor::Fused), ("candle", Executor::Candle)]))]
    executor: Option<Executor>,
}

impl BackendFlags {
    pub fn open(&self, purpose: Purpose) -> rushlight_engine::Result<Backend> {
        let Self { device, threads, precision, executor } = *self;
        Backend::new(BackendOptions { device, executor, precision, threads }, purpose)
    }
}

/// What a step does, apart from its sizes.
#[derive(Args)]
#[command(next_help_heading = "Learning")]
pub struct StepFlags {
    /// The function between layers
    #[arg(long, default_value = "relu", value_parser = one_of(Activation::ALL.map(|x| (x.name(), x))))]
    activation: Activation,
    /// The share of hidden units to drop in training
    #[arg(long, value_name = "P", default_value = "0", value_parser = share)]
    dropout: f64,
    /// The rule that moves the weights
    #[arg(long, default_value = "adamw")]
    optimizer: OptimizerName,
    /// The learning rate at the start [default: 0.002 for adamw, 0.02 for sgd]
    #[arg(long, value_name = "X", value_parser = non_negative)]
    lr: Option<f64>,
    /// The momentum of sgd
    #[arg(long, value_name = "X", default_value = "0.9", value_parser = share)]
    momentum: f64,
    /// [default: 0.01 for adamw, 0 for sgd]
    #[arg(long, value_name = "X", value_parser = non_negative)]
    weight_decay: Option<f64>,
    /// Fixes the start, the validation rows, the order and the dropout masks
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
}

#[derive(Clone, Copy, ValueEnum)]
enum OptimizerName {
    Adamw,
    Sgd,
}

impl StepFlags {
    /// Settings with no hidden layer and a constant rate.
    pub fn settings(&self) -> Settings {
        Settings {
            hidden: Vec::new(),
            activation: self.activation,
            dropout: self.dropout,
            optimizer: match self.optimizer {
                OptimizerName::Adamw => OptimizerKind::AdamW,
                OptimizerName::Sgd => OptimizerKind::Sgd { momentum: self.momentum },
            },
            rate: self.lr,
            weight_decay: self.weight_decay,
            schedule: Schedule::Constant,
            epochs: None,
            batch: None,
            seed: self.seed,
            shuffle: true,
        }
    }
}

/// A flag whose values are these names.
pub fn one_of<T: Clone + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (&'static str, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices: Vec<_> = choices.into_iter().collect();
    PossibleValuesParser::new(choices.iter().map(|choice| choice.0)).map(move |name| {
        choices.iter().find(|choice| choice.0 == name).expect("clap has checked the name").1.clone()
    })
}

/// Widths, such as `256,128`, or none at all.
#[derive(Clone)]
pub struct Widths(pub Vec<usize>);

impl std::str::FromStr for Widths {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let widths =
            text.split_terminator(',').map(|width| width.trim().parse().map(NonZeroUsize::get));
        widths
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|_| "expected widths of at least 1, such as 256,128")
    }
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|x| (0.0..1.0).contains(x))
        .ok_or("expected a number from 0 up to, but not including, 1")
}

pub fn non_negative(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|x| (0.0..=f64::from(f32::MAX)).contains(x))
        .ok_or("expected a finite number, 0 or more")
}
