//! The command line's network, and the training step that `train` runs and `bench train` times.

use candle_core::Tensor as Data;
use rushlight_autograd::Tensor;
use rushlight_data::{Features, Scaling, Values};
use rushlight_engine::{Backend, Step, check_host_memory};
use rushlight_nn::loss::{self, CrossEntropy};
use rushlight_nn::{Activation, Mlp, Module, Optimizer, Parameters, Pass, setting};

use crate::{Distance, Learner, Result, Settings};

/// The weights, the best ones so far, and the copies made in loading and saving them.
const HOST_COPIES_OF_WEIGHTS: usize = 4;

/// What the targets are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// A class index for each row.
    Classes,
    /// A number for each output.
    Numbers,
}

/// Linear and activation layers.
#[derive(Clone, Debug)]
pub struct Network {
    mlp: Mlp,
    pub(crate) parameters: Parameters,
    pub(crate) hidden: Vec<usize>,
    pub(crate) activation: Activation,
}

impl Network {
    /// A new network for `settings`, unless it is too large for memory.
    pub fn new(settings: &Settings, inputs: usize, outputs: usize) -> Result<Self> {
        let Settings { ref hidden, activation, dropout, seed, .. } = *settings;
        let widths = [&[inputs], &hidden[..], &[outputs]].concat();
        check_host_memory((weight_bytes(&widths) * HOST_COPIES_OF_WEIGHTS as f64) as usize)?;
        let parameters = Parameters::new(seed);
        let mlp = Mlp::new(&parameters, &widths, activation)?.with_dropout(dropout);
        Ok(Self { mlp, parameters, hidden: hidden.clone(), activation })
    }

    /// Compiles the step of a run of `steps` batches of `batch` rows.
    pub fn learner(
        &self,
        backend: &Backend,
        (features, targets, objective): (Features, Vec<f32>, Objective),
        settings: &Settings,
        (batch, steps): (usize, u64),
    ) -> Result<Learner> {
        let (model, x) = (self.after(features.scaling), upload(features, backend)?);
        let output = model.forward(&Tensor::input("x", &[batch, x.dim(1)?]), &mut Pass::training());
        output.check()?;
        let y = Tensor::input(
            "y",
            if objective == Objective::Classes { &output.shape()[..1] } else { output.shape() },
        );
        let loss = match (objective, settings.distance) {
            (Objective::Classes, _) => {
                CrossEntropy { smoothing: settings.label_smoothing, ..Default::default() }
                    .of(&output, &y)
            }
            (_, Distance::Squared) => loss::mse(&output, &y),
            (_, Distance::Absolute) => loss::mae(&output, &y),
            (_, Distance::Huber) => loss::huber(&output, &y, 1.0),
        };
        let updates = settings.optimizer(steps).minimize(&loss, &self.parameters)?;
        let step = Step::compile(backend, &[loss], &updates)?.with_seed(settings.seed);
        let y =
            Data::from_vec(targets, [&x.dims()[..1], &y.shape()[1..]].concat(), backend.device())?;
        Ok(Learner { step, data: vec![("x".to_owned(), x), ("y".to_owned(), y)] })
    }

    /// This network, on inputs that still need `scaling`.
    pub(crate) fn after(&self, scaling: Scaling) -> Scaled {
        Scaled { scaling, mlp: self.mlp.clone() }
    }
}

pub struct Scaled {
    scaling: Scaling,
    mlp: Mlp,
}

impl Module for Scaled {
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        match self.scaling {
            Scaling::NONE => self.mlp.forward(x, pass),
            Scaling { centre, scale } => {
                self.mlp.forward(&(x * setting(1.0 / scale) + setting(-centre / scale)), pass)
            }
        }
    }
}

/// As a float, so that absurd widths do not overflow it.
pub fn weight_bytes(widths: &[usize]) -> f64 {
    widths
        .windows(2)
        .map(|ends| (ends[0] as f64 + 1.0) * ends[1] as f64 * size_of::<f32>() as f64)
        .sum()
}

/// The values of `features` as a matrix on the device, still to be scaled.
pub fn upload(features: Features, backend: &Backend) -> Result<Data> {
    fn of<T: candle_core::WithDType>(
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
    match features.values {
        Values::U8(values) => of(values, features.rows, backend),
        Values::F32(values) => of(values, features.rows, backend),
        Values::F64(values) => of(values, features.rows, backend),
    }
}
