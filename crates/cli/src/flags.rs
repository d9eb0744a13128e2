//! The flags that several commands share, and the checks on their values.

use std::mem::discriminant;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rushlight_autograd::Precision;
use rushlight_engine::{Backend, DeviceChoice, Executor, Result, cores, devices};
use rushlight_nn::Activation;
use rushlight_train::{Demand, Distance, Hardware, OptimizerKind, Ranks, Settings};

use crate::terminal;

const EXECUTORS: [(&str, Executor); 2] = [("fused", Executor::Fused), ("candle", Executor::Candle)];

#[derive(Args)]
#[command(next_help_heading = "Device")]
pub struct BackendFlags {
    /// auto, cpu, cuda[:N] or metal[:N]
    #[arg(long, global = true, default_value = "auto")]
    device: DeviceChoice,
    /// The most CPU threads to use [default: every core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// What matrix products round to [default: f32, and tf32 for training on CUDA]
    #[arg(long, global = true, value_parser = one_of([("f32", Precision::F32), ("tf32", Precision::Tf32), ("bf16", Precision::Bf16)]))]
    pub precision: Option<Precision>,
    /// [default: fused, where the device has it]
    #[arg(long, global = true, value_parser = one_of(EXECUTORS))]
    executor: Option<Executor>,
    #[arg(skip = Ranks::ALONE)]
    ranks: Ranks,
}

impl BackendFlags {
    /// For one of several ranks, which takes the GPU of its local rank and its share of the cores.
    pub fn among(&self, ranks: Ranks) -> Self {
        let share =
            || NonZeroUsize::new(cores() / ranks.sharing_cores).unwrap_or(NonZeroUsize::MIN);
        Self { threads: self.threads.or((ranks.sharing_cores > 1).then(share)), ranks, ..*self }
    }

    /// Under `auto`, a GPU if there is one.
    pub fn open(&self) -> Result<Backend> {
        self.open_as(self.device)
    }

    /// Comes before any data is read: limits the threads, and opens a named device, which may be missing.
    pub fn check(&self) -> Result<()> {
        if let Some(threads) = self.threads {
            // This fails only if the pool that reads data has started, and then it is too late.
            let _ = rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global();
        }
        if self.device == DeviceChoice::Auto { Ok(()) } else { self.open().map(drop) }
    }

    /// Under `auto`, the device that is estimated to be quicker, with a note that says why.
    pub fn open_for(&self, demand: Demand) -> Result<Backend> {
        if self.device != DeviceChoice::Auto {
            return self.open();
        }
        let cpu = self.open_as(DeviceChoice::Cpu)?;
        let (on_cpu, on_gpu) =
            (demand.cpu_seconds(cpu.threads() * self.ranks.count), demand.gpu_seconds());
        // Even asking whether there is a GPU takes longer than a small job.
        let backend = if on_cpu <= on_gpu { cpu } else { self.open()? };
        let is_missing = on_cpu > on_gpu && backend.device().is_cpu();
        terminal::note(&format!(
            "chose {}: the estimates are {on_cpu:.2} s on the CPU, and {on_gpu:.2} s on a GPU with its \
             start-up and copies{}",
            backend.device_name(),
            if is_missing { ", but `rushlight devices` lists no CUDA device" } else { "" }
        ));
        Ok(backend)
    }

    /// What a run was on `earlier`, but for the flags that are given. Another kind of device has its own defaults.
    pub fn reopen(&self, earlier: &Hardware) -> anyhow::Result<Backend> {
        let device: DeviceChoice = earlier.device.parse().map_err(anyhow::Error::msg)?;
        if self.device != DeviceChoice::Auto && discriminant(&self.device) != discriminant(&device)
        {
            return Ok(self.for_training(self.open()?));
        }
        let precision = Precision::ALL.into_iter().find(|x| x.to_string() == earlier.precision);
        let executor = EXECUTORS.into_iter().find(|x| x.0 == earlier.executor).map(|x| x.1);
        let flags = Self {
            precision: self.precision.or(precision),
            executor: self.executor.or(executor),
            ..*self
        };
        Ok(flags.open_as(if self.device == DeviceChoice::Auto { device } else { self.device })?)
    }

    /// Under `auto`, every device. They are as for training.
    pub fn open_each(&self) -> Result<Vec<Backend>> {
        let choices = match self.device {
            DeviceChoice::Auto => {
                devices().iter().filter(|x| x.available).flat_map(|x| x.device.parse()).collect()
            }
            named => vec![named],
        };
        choices.into_iter().map(|choice| Ok(self.for_training(self.open_as(choice)?))).collect()
    }

    /// `backend` in the precision that training has by default.
    pub fn for_training(&self, backend: Backend) -> Backend {
        let has_tf32 = backend.device().is_cuda() && backend.executor() == Executor::Fused;
        if has_tf32 && self.precision.is_none() {
            backend.with_precision(Precision::Tf32)
        } else {
            backend
        }
    }

    fn open_as(&self, device: DeviceChoice) -> Result<Backend> {
        let backend = Backend::new(device.shifted(self.ranks.local_rank))?;
        let backend = backend.with_precision(self.precision.unwrap_or_default());
        let backend = backend.with_executor(self.executor.unwrap_or(backend.executor()))?;
        Ok(self.threads.map_or(backend.clone(), |threads| backend.with_threads(threads.get())))
    }
}

/// What a step does, apart from its sizes.
#[derive(Args)]
#[command(next_help_heading = "Learning")]
pub struct StepFlags {
    /// The function between layers [default: the recipe's]
    #[arg(long, value_parser = one_of(Activation::ALL.iter().map(|&x| (x.name(), x))))]
    activation: Option<Activation>,
    /// The share of hidden units to drop in training [default: the recipe's]
    #[arg(long, value_name = "P", value_parser = share)]
    dropout: Option<f64>,
    /// The rule that moves the weights
    #[arg(long, default_value = "adamw", value_parser = one_of(OPTIMIZERS))]
    optimizer: OptimizerKind,
    /// The learning rate at its peak [default: 0.02 for sgd, nesterov and muon, and otherwise 0.002]
    #[arg(long, value_name = "X", value_parser = non_negative)]
    lr: Option<f64>,
    /// [default: 0.9 for sgd and nesterov, 0.95 for muon, 0 for rmsprop; for adam and adamw, the first beta]
    #[arg(long, value_name = "X", value_parser = share)]
    momentum: Option<f64>,
    /// [default: 0.01 for adamw, 0.1 for muon, and otherwise 0]
    #[arg(long, value_name = "X", value_parser = non_negative)]
    weight_decay: Option<f64>,
    /// Scale the gradients down to at most this global norm
    #[arg(long, value_name = "X", value_parser = non_negative)]
    clip: Option<f64>,
    /// The share of each class label to spread over all classes
    #[arg(long, value_name = "P", default_value = "0", value_parser = share)]
    label_smoothing: f64,
    /// Fixes the start, the validation rows, the order and the dropout masks
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
}

const OPTIMIZERS: [(&str, OptimizerKind); 6] = [
    ("adamw", OptimizerKind::AdamW),
    ("adam", OptimizerKind::Adam),
    ("sgd", OptimizerKind::Sgd),
    ("nesterov", OptimizerKind::Nesterov),
    ("rmsprop", OptimizerKind::RmsProp),
    ("muon", OptimizerKind::Muon),
];

/// The losses for numbers.
pub const DISTANCES: [(&str, Distance); 3] =
    [("mse", Distance::Squared), ("mae", Distance::Absolute), ("huber", Distance::Huber)];

impl StepFlags {
    /// These, and otherwise the `usual` settings, whose rate and decay are for their own optimiser.
    pub fn settings(&self, usual: Settings) -> Settings {
        let Self {
            activation,
            dropout,
            optimizer,
            lr,
            momentum,
            weight_decay,
            clip,
            label_smoothing,
            seed,
        } = *self;
        let is_usual = |_: &f64| optimizer == usual.optimizer;
        Settings {
            activation: activation.unwrap_or(usual.activation),
            dropout: dropout.unwrap_or(usual.dropout),
            optimizer,
            rate: lr.or(usual.rate.filter(is_usual)),
            momentum,
            weight_decay: weight_decay.or(usual.weight_decay.filter(is_usual)),
            clip,
            label_smoothing,
            seed,
            ..usual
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

/// Seconds, unless it ends with `m` or `h`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let mut units = [("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)].into_iter();
    let seconds =
        units.find_map(|(unit, size)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * size));
    seconds
        .and_then(|x| Duration::try_from_secs_f64(x).ok())
        .ok_or("expected a number of seconds, or a time such as 5m")
}
