//! Scores a model on the same rows, as often as its weights change.

use candle_core::Tensor as Data;
use rushlight_data::{Labelled, Scaling, Target};
use rushlight_engine::{Backend, Order};

use crate::ensemble::Ensemble;
use crate::examples::upload;
use crate::{Examples, Predictions, Predictor, Result, Scores};

/// Some labelled rows of data that is on a device.
#[derive(Clone)]
pub struct Rows {
    inputs: Data,
    /// What the inputs still need.
    pub scaling: Scaling,
    rows: Vec<u32>,
    order: Order,
    /// Of these rows alone.
    pub targets: Vec<f64>,
}

impl Rows {
    /// `None` if there are none. `targets` has those of all the examples.
    pub fn among(
        backend: &Backend,
        examples: &Examples,
        targets: &[f64],
        rows: Vec<u32>,
    ) -> Result<Option<Self>> {
        let inputs = (examples.x.clone(), examples.scaling);
        (!rows.is_empty()).then(|| Self::new(backend, inputs, targets, rows)).transpose()
    }

    pub fn upload(
        backend: &Backend,
        Labelled { features, targets, rows }: Labelled,
    ) -> Result<Self> {
        let scaling = features.scaling;
        Self::new(backend, (upload(features, backend)?, scaling), &targets, rows)
    }

    fn new(
        backend: &Backend,
        (inputs, scaling): (Data, Scaling),
        targets: &[f64],
        rows: Vec<u32>,
    ) -> Result<Self> {
        let targets = rows.iter().map(|&row| targets[row as usize]).collect();
        Ok(Self { inputs, scaling, order: Order::new(rows.clone(), backend)?, rows, targets })
    }

    /// The inputs and targets of up to so many of them, on the host.
    pub fn some(&self, most: usize) -> Result<(Vec<Vec<f32>>, Vec<f64>)> {
        let step = self.rows.len().div_ceil(most);
        let rows = Data::from_iter(self.rows.iter().copied().step_by(step), self.inputs.device())?;
        let inputs = self.inputs.index_select(&rows, 0)?.to_vec2()?;
        Ok((inputs, self.targets.iter().copied().step_by(step).collect()))
    }
}

pub struct Scorer<'a> {
    predictor: Predictor<Ensemble>,
    target: &'a Target,
    rows: &'a Rows,
}

impl<'a> Scorer<'a> {
    /// Compiles its step at once.
    pub fn new(
        backend: &Backend,
        model: Ensemble,
        target: &'a Target,
        rows: &'a Rows,
    ) -> Result<Self> {
        let predictor = Predictor::quick_to_start(backend, model);
        predictor.with_step(&rows.inputs, &rows.order, |_| Ok(()))?;
        Ok(Self { predictor, target, rows })
    }

    pub fn predict(&self) -> Result<Predictions> {
        Predictions::new(
            &self.predictor.predict_rows(&self.rows.inputs, &self.rows.order)?,
            self.target,
        )
    }

    pub fn score(&self) -> Result<Scores> {
        Ok(Scores::new(&self.predict()?, &self.rows.targets))
    }
}
