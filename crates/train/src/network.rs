//! The command line's network, and the training step that `train` runs and `bench train` times.

use candle_core::Tensor as Data;
use rushlight_autograd::ranks::sum_over_ranks;
use rushlight_autograd::{Tensor, grad};
use rushlight_data::Scaling;
use rushlight_engine::{Updates, check_host_memory};
use rushlight_nn::loss::{self, CrossEntropy};
use rushlight_nn::{Activation, Average, Mlp, Module, Optimizer, Parameters, Pass, setting};

use crate::front::Front;
use crate::weights::copy_weights;
use crate::{Distance, Examples, Objective, Result, Settings};

/// The weights, the best ones so far, and the copies made in loading and saving them.
pub const HOST_COPIES_OF_WEIGHTS: usize = 4;

/// Linear and activation layers, perhaps after a fixed front.
#[derive(Clone, Debug)]
pub struct Network {
    front: Option<Front>,
    mlp: Mlp,
    /// Those that training changes.
    pub(crate) parameters: Parameters,
    pub(crate) widths: Vec<usize>,
    pub(crate) activation: Activation,
}

impl Network {
    /// A new network with no front, unless it is too large for memory.
    pub fn new(settings: &Settings, inputs: usize, outputs: usize) -> Result<Self> {
        let widths = settings.widths(inputs, outputs);
        check_host_memory((weight_bytes(&widths) * HOST_COPIES_OF_WEIGHTS as f64) as usize)?;
        Self::within(Parameters::new(settings.seed), settings, None, &widths)
    }

    pub(crate) fn within(
        parameters: Parameters,
        settings: &Settings,
        front: Option<Front>,
        widths: &[usize],
    ) -> Result<Self> {
        let Settings { activation, dropout, .. } = *settings;
        let mlp = Mlp::new(&parameters, widths, activation)?.with_dropout(dropout);
        Ok(Self { front, mlp, parameters, widths: widths.to_vec(), activation })
    }

    /// One of the same shape, with weights of its own.
    pub(crate) fn twin(&self, settings: &Settings) -> Result<Self> {
        Self::within(Parameters::new(settings.seed), settings, self.front.clone(), &self.widths)
    }

    /// The loss and the updates of each step of a run on so many `rows`, with each batch in so many
    /// `shares`: one for each rank.
    pub(crate) fn training_step(
        &self,
        examples: &Examples,
        settings: &Settings,
        (rows, shares): (usize, usize),
    ) -> Result<(Vec<Tensor>, Updates)> {
        let (batch, _, steps) = settings.course_for(rows);
        let descend = |trained: &Self, optimizer: &dyn Optimizer| -> Result<_> {
            let variables = trained.parameters.trainable();
            let loss = trained.loss(examples, settings, batch.div_ceil(shares))?;
            let parts = [grad(&loss, variables.iter().map(|x| &**x))?, vec![loss]].concat();
            let mut sums = if shares > 1 { sum_over_ranks(&parts) } else { parts };
            let loss = sums.split_off(variables.len());
            Ok((loss, optimizer.updates(&variables.into_iter().zip(sums).collect::<Vec<_>>())?))
        };
        let optimizer = settings.optimizer(steps);
        let Some(horizon) = settings.averaging else { return descend(self, &optimizer) };
        // A twin takes the steps, and this network is its average.
        let twin = self.twin(settings)?;
        copy_weights(&self.parameters, &twin.parameters)?;
        let decay = 1.0 - (horizon * steps as f64).max(1.0).recip();
        let average = Average::exponential(&twin.parameters, decay)?.kept_in(&self.parameters);
        descend(&twin, &optimizer.averaged(&average))
    }

    /// The training loss on a batch of `examples`.
    pub(crate) fn loss(
        &self,
        examples: &Examples,
        settings: &Settings,
        batch: usize,
    ) -> Result<Tensor> {
        let input =
            |name, values: &Data| Tensor::input(name, &[&[batch], &values.dims()[1..]].concat());
        let (x, y) = (input("x", &examples.x), input("y", &examples.y));
        let output = self.after(examples.scaling).forward(&x, &mut Pass::training());
        output.check()?;
        let losses = match (examples.objective, settings.distance) {
            (Objective::Classes, _) => {
                CrossEntropy { smoothing: settings.label_smoothing, ..Default::default() }
                    .of_each_row(&output, &y)
            }
            (_, Distance::Squared) => (output - y).square(),
            (_, Distance::Absolute) => (output - y).abs(),
            (_, Distance::Huber) => loss::huber_of_each(&(output - y), 1.0),
        };
        // Dividing by a batch's own weights would undo them in a small batch.
        Ok(examples.weights.iter().fold(losses, |losses, x| losses * input("weight", x)).mean(..))
    }

    /// This network, on inputs that still need `scaling`.
    pub(crate) fn after(&self, scaling: Scaling) -> impl Module {
        move |x: &Tensor, pass: &mut Pass| {
            let x = match scaling {
                Scaling::NONE => x.clone(),
                Scaling { centre, scale } => x * setting(1.0 / scale) + setting(-centre / scale),
            };
            let x = self.front.as_ref().map_or(x.clone(), |front| front.forward(&x, pass));
            self.mlp.forward(&x, pass)
        }
    }

    /// The width of a row before the front.
    pub(crate) fn inputs(&self) -> usize {
        self.widths[0] - self.front.as_ref().map_or(0, Front::ramps)
    }

    pub(crate) fn outputs(&self) -> usize {
        self.widths[self.widths.len() - 1]
    }
}

/// The bytes of a network of these widths, as a float so that absurd widths do not overflow it.
pub fn weight_bytes(widths: &[usize]) -> f64 {
    widths
        .windows(2)
        .map(|ends| (ends[0] as f64 + 1.0) * ends[1] as f64 * size_of::<f32>() as f64)
        .sum()
}

/// The floating-point operations of the products that train such a network on one row. Each layer
/// has one forward and two backward, but the first needs no gradient for its input.
pub fn training_flops(widths: &[usize]) -> f64 {
    let weights = |ends: &[usize]| ends[0] as f64 * ends[1] as f64;
    2.0 * (3.0 * widths.windows(2).map(weights).sum::<f64>() - weights(widths))
}
