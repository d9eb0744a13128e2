//! The training step of a network, which `train` runs and `bench train` times.

use candle_core::Tensor as Data;
use rushlight_autograd::Tensor;
use rushlight_data::{Features, Scaling, Values};
use rushlight_engine::{Backend, Order, Step, check_host_memory};
use rushlight_nn::{AdamW, Mlp, Module, Optimizer, Pass, Sgd, loss};

use crate::{OptimizerKind, Result, Settings};

/// The weights, the best ones so far, and the copies made in loading and saving them.
const HOST_COPIES_OF_WEIGHTS: usize = 4;

/// What training minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// Cross-entropy against a class index for each row.
    Classes,
    /// The mean squared error against a number for each output.
    Numbers,
}

/// Inputs on a device.
#[derive(Debug)]
pub struct Inputs {
    pub values: Data,
    scaling: Scaling,
}

impl Inputs {
    pub fn new(features: Features, backend: &Backend) -> Result<Self> {
        fn upload<T: candle_core::WithDType>(
            values: Vec<T>,
            rows: usize,
            backend: &Backend,
        ) -> Result<Data> {
            if !backend.device().is_cpu() {
                backend.check_memory(size_of_val(&values[..]))?;
            }
            let width = values.len() / rows;
            Ok(Data::from_vec(values, (rows, width), backend.device())?)
        }
        let values = match features.values {
            Values::U8(values) => upload(values, features.rows, backend),
            Values::F32(values) => upload(values, features.rows, backend),
            Values::F64(values) => upload(values, features.rows, backend),
        };
        Ok(Self { values: values?, scaling: features.scaling })
    }

    /// A batch of the input `x`, scaled.
    pub fn batch(&self, rows: usize) -> Tensor {
        let x = Tensor::input("x", &[rows, self.values.dims()[1]]);
        let constant = |value: f64| Tensor::from_slice(&[value as f32], &[]);
        match self.scaling {
            Scaling::NONE => x,
            Scaling { centre, scale } => x * constant(1.0 / scale) + constant(-centre / scale),
        }
    }
}

/// A compiled training step, and the data that it learns from.
pub struct Learner {
    step: Step,
    pub(crate) inputs: Inputs,
    targets: Data,
}

impl Learner {
    /// A new network for `settings`, unless it is too large for memory.
    pub fn network(settings: &Settings, inputs: usize, outputs: usize) -> Result<Mlp> {
        let widths = [&[inputs], &settings.hidden[..], &[outputs]].concat();
        let weights: f64 =
            widths.windows(2).map(|ends| (ends[0] as f64 + 1.0) * ends[1] as f64).sum();
        check_host_memory((weights * (HOST_COPIES_OF_WEIGHTS * size_of::<f32>()) as f64) as usize)?;
        Ok(Mlp::new(&widths, settings.activation, settings.seed)?.with_dropout(settings.dropout))
    }

    /// Compiles the step of a run of `steps` batches of `batch` rows. `targets` has each row's
    /// class index, or its number for each output.
    pub fn new(
        backend: &Backend,
        network: &Mlp,
        (features, targets, objective): (Features, Vec<f32>, Objective),
        settings: &Settings,
        (batch, steps): (usize, u64),
    ) -> Result<Self> {
        let inputs = Inputs::new(features, backend)?;
        let output = network.forward(&inputs.batch(batch), &mut Pass::training());
        output.check()?;
        let y = Tensor::input(
            "y",
            if objective == Objective::Classes { &output.shape()[..1] } else { output.shape() },
        );
        let loss = match objective {
            Objective::Classes => loss::cross_entropy(&output, &y),
            Objective::Numbers => loss::mse(&output, &y),
        };
        let updates = optimizer(settings, steps).minimize(&loss, &network.parameters())?;
        let step = Step::compile(backend, &[loss], &updates)?.with_seed(settings.seed);
        let shape = [&inputs.values.dims()[..1], &y.shape()[1..]].concat();
        Ok(Self { step, inputs, targets: Data::from_vec(targets, shape, backend.device())? })
    }

    /// Trains on `order`'s rows, waits for the device, and returns the loss of each step.
    pub fn learn(&mut self, order: &Order) -> Result<Vec<f32>> {
        let data = [("x", &self.inputs.values), ("y", &self.targets)];
        Ok(self.step.run(&data, order)?[0].to_vec1()?)
    }

    /// The compiled step.
    pub fn step(&self) -> &Step {
        &self.step
    }
}

fn optimizer(settings: &Settings, steps: u64) -> Box<dyn Optimizer> {
    let rate = settings.schedule.rate(settings.rate(), steps);
    match settings.optimizer {
        OptimizerKind::AdamW => {
            let usual = AdamW::new(rate);
            Box::new(AdamW {
                weight_decay: settings.weight_decay.unwrap_or(usual.weight_decay),
                ..usual
            })
        }
        OptimizerKind::Sgd { momentum } => {
            Box::new(Sgd { rate, momentum, weight_decay: settings.weight_decay.unwrap_or(0.0) })
        }
    }
}
