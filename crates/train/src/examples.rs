//! Training data on a device.

use candle_core::Tensor as Data;
use rushlight_data::{Features, Scaling, Values};
use rushlight_engine::{Backend, Step};

use crate::{Learner, Result};

/// What the targets are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// A class index for each row.
    Classes,
    /// A number for each output.
    Numbers,
}

/// Rows and their targets, as the inputs `x` and `y`.
pub struct Examples {
    pub(crate) x: Data,
    /// What `x` still needs.
    pub(crate) scaling: Scaling,
    pub(crate) y: Data,
    /// The input `weight`, whose mean is 1, if rows differ in it.
    pub(crate) weights: Option<Data>,
    pub(crate) objective: Objective,
}

impl Examples {
    /// Moves them to the backend's device, if they fit.
    pub fn upload(
        backend: &Backend,
        features: Features,
        targets: Vec<f32>,
        objective: Objective,
    ) -> Result<Self> {
        let (rows, scaling) = (features.rows, features.scaling);
        let shape = match objective {
            Objective::Classes => vec![rows],
            Objective::Numbers => vec![rows, targets.len() / rows],
        };
        let x = upload(features, backend)?;
        let y = Data::from_vec(targets, shape, x.device())?;
        Ok(Self { x, scaling, y, weights: None, objective })
    }

    pub(crate) fn learner(&self, steps: Vec<Step>) -> Learner {
        let weights = self.weights.as_ref().map(|weights| ("weight", weights));
        let data = [("x", &self.x), ("y", &self.y)].into_iter().chain(weights);
        Learner { steps, data: data.map(|(name, values)| (name.into(), values.clone())).collect() }
    }
}

/// The values of `features` as a matrix, on the device if they fit, and still to be scaled.
pub fn upload(features: Features, backend: &Backend) -> Result<Data> {
    fn of<T: candle_core::WithDType>(
        values: Vec<T>,
        rows: usize,
        backend: &Backend,
    ) -> Result<Data> {
        let (width, home) = (values.len() / rows, backend.home_for(size_of_val(&values[..])));
        Ok(Data::from_vec(values, (rows, width), home)?)
    }
    match features.values {
        Values::U8(values) => of(values, features.rows, backend),
        Values::F32(values) => of(values, features.rows, backend),
        Values::F64(values) => of(values, features.rows, backend),
    }
}
