//! A model of the command line: a network, and the encoding that feeds it.

use candle_core::Tensor as Data;
use rushlight_data::{Encoding, Features, Labelled, Scaling};
use rushlight_engine::{Backend, Order};
use rushlight_nn::Activation;

use crate::examples::upload;
use crate::network::Scaled;
use crate::{Demand, Network, Predictions, Predictor, Result, Scores};

/// All that prediction needs.
#[derive(Debug)]
pub struct Model {
    pub(crate) encoding: Encoding,
    pub(crate) network: Network,
}

impl Model {
    /// How samples become this model's inputs and targets.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// What predicting from `features` asks of a device.
    pub fn demand(&self, features: &Features) -> Demand {
        Demand::of_prediction(&self.widths(), features)
    }

    /// Of the network, from its input to its output.
    pub fn widths(&self) -> Vec<usize> {
        [&[self.encoding.width()], &self.network.hidden[..], &[self.encoding.target.width()]]
            .concat()
    }

    /// The function between layers.
    pub fn activation(&self) -> Activation {
        self.network.activation
    }

    /// The answer for every row.
    pub fn predict(&self, backend: &Backend, features: Features) -> Result<Predictions> {
        let predictor = Predictor::quick_to_start(backend, self.network.after(features.scaling));
        Predictions::new(&predictor.predict(&upload(features, backend)?)?, &self.encoding.target)
    }

    /// The scores on the rows that have a target.
    pub fn evaluate(&self, backend: &Backend, data: Labelled) -> Result<Scores> {
        Scorer::of_all(backend, self, data)?.score()
    }
}

/// Scores a model on the same rows, as often as its weights change.
pub struct Scorer<'a> {
    model: &'a Model,
    predictor: Predictor<Scaled>,
    inputs: Data,
    order: Order,
    targets: Vec<f64>,
}

impl<'a> Scorer<'a> {
    /// Compiles its step at once.
    pub fn new(
        backend: &Backend,
        model: &'a Model,
        (inputs, scaling): (Data, Scaling),
        targets: &[f64],
        rows: Vec<u32>,
    ) -> Result<Self> {
        let targets = rows.iter().map(|&row| targets[row as usize]).collect();
        let predictor = Predictor::quick_to_start(backend, model.network.after(scaling));
        let order = Order::new(rows, backend)?;
        predictor.with_step(&inputs, &order, |_| Ok(()))?;
        Ok(Self { model, predictor, inputs, order, targets })
    }

    pub fn of_all(
        backend: &Backend,
        model: &'a Model,
        Labelled { features, targets, rows }: Labelled,
    ) -> Result<Self> {
        let scaling = features.scaling;
        Self::new(backend, model, (upload(features, backend)?, scaling), &targets, rows)
    }

    pub fn score(&self) -> Result<Scores> {
        let outputs = self.predictor.predict_rows(&self.inputs, &self.order)?;
        Ok(Scores::new(&Predictions::new(&outputs, &self.model.encoding.target)?, &self.targets))
    }
}
