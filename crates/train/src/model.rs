//! A trained model: a network, and the encoding that feeds it.

use rushlight_data::{Encoding, Features, Labelled};
use rushlight_engine::{Backend, Order};
use rushlight_nn::{Activation, Mlp};

use crate::learner::Inputs;
use crate::predictor::Predictor;
use crate::{Predictions, Result, Scores};

/// All that prediction needs.
#[derive(Debug)]
pub struct Model {
    pub(crate) encoding: Encoding,
    pub(crate) network: Mlp,
    pub(crate) hidden: Vec<usize>,
    pub(crate) activation: Activation,
}

impl Model {
    /// How samples become this model's inputs and targets.
    pub fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    /// The answer for every row.
    pub fn predict(&self, backend: &Backend, features: Features) -> Result<Predictions> {
        let order = Order::sequential(features.rows, backend)?;
        Predictor::new(backend, self, &Inputs::new(features, backend)?, order)?.predict()
    }

    /// The scores on the rows that have a target.
    pub fn evaluate(&self, backend: &Backend, data: Labelled) -> Result<Scores> {
        Scorer::of_all(backend, self, data)?.score()
    }
}

/// Scores a model on the same rows, as often as its weights change.
pub struct Scorer {
    predictor: Predictor,
    targets: Vec<f64>,
}

impl Scorer {
    pub fn new(
        backend: &Backend,
        model: &Model,
        inputs: &Inputs,
        targets: &[f64],
        rows: Vec<u32>,
    ) -> Result<Self> {
        let targets = rows.iter().map(|&row| targets[row as usize]).collect();
        Ok(Self {
            predictor: Predictor::new(backend, model, inputs, Order::new(rows, backend)?)?,
            targets,
        })
    }

    pub fn of_all(backend: &Backend, model: &Model, data: Labelled) -> Result<Self> {
        Self::new(backend, model, &Inputs::new(data.features, backend)?, &data.targets, data.rows)
    }

    pub fn score(&mut self) -> Result<Scores> {
        Ok(Scores::new(&self.predictor.predict()?, &self.targets))
    }
}
