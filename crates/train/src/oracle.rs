//! A saved model at work.

use std::sync::{Mutex, PoisonError};

use candle_core::{DType, Tensor as Data};
use rushlight_data::{Features, Labelled, Samples, Scaling, Values};
use rushlight_engine::{Backend, Order};

use crate::examples::upload;
use crate::judges::{Judges, Question};
use crate::predictor::{MODEST_BATCH, batch_for};
use crate::scorer::Rows;
use crate::{Error, Model, Predictions, Result, Tally};

/// A [`Model`] on a device. Any number of threads can ask it at once.
pub struct Oracle {
    model: Model,
    backend: Backend,
    /// Those that no thread is using, each with its batch and scaling.
    idle: Mutex<Vec<((usize, Scaling), Judges)>>,
}

/// What a model says of one row.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// In the target's units.
    Number(f64),
    /// One of the labels.
    Class {
        /// The likeliest.
        label: String,
        /// Of each of [`Oracle::labels`].
        probabilities: Vec<f64>,
    },
}

impl Oracle {
    pub(crate) fn new(model: Model, backend: &Backend) -> Self {
        Self { model, backend: backend.clone(), idle: Mutex::default() }
    }

    /// The classes, or none if it predicts a number.
    pub fn labels(&self) -> &[String] {
        self.model.encoding.target.labels()
    }

    /// For a model of a table. Each of the `rows` has a cell for each of the `columns`, spelled as in a file.
    pub fn predict<Cell: AsRef<str>>(
        &self,
        columns: &[impl AsRef<str>],
        rows: &[impl AsRef<[Cell]>],
    ) -> Result<Vec<Answer>> {
        if rows.is_empty() { Ok(vec![]) } else { self.answers(Samples::of_cells(columns, rows)?) }
    }

    /// For a model of an array, such as images. `x` has a row for each, not yet scaled.
    pub fn predict_array(&self, x: &Data) -> Result<Vec<Answer>> {
        let flat = x.flatten_all()?;
        let values = match x.dtype() {
            DType::U8 => Values::U8(flat.to_vec1()?),
            DType::F32 => Values::F32(flat.to_vec1()?),
            _ => Values::F64(flat.to_dtype(DType::F64)?.to_vec1()?),
        };
        self.answers(Samples::of_array(x.dims(), values)?)
    }

    fn answers(&self, samples: Samples) -> Result<Vec<Answer>> {
        Ok(match self.predictions(self.model.encoding.features(samples, &mut vec![])?)? {
            Predictions::Numbers(numbers) => numbers.into_iter().map(Answer::Number).collect(),
            Predictions::Classes { classes, log_probabilities } => {
                let answer = |row: &[f64]| Answer::Class {
                    label: self.labels()[Predictions::likeliest(row)].clone(),
                    probabilities: row.iter().map(|log| log.exp()).collect(),
                };
                log_probabilities.chunks_exact(classes).map(answer).collect()
            }
        })
    }

    /// For features that the model's encoding has made.
    #[doc(hidden)]
    pub fn predictions(&self, features: Features) -> Result<Predictions> {
        let (scaling, order) = (features.scaling, Order::sequential(features.rows, &self.backend)?);
        self.ask((&upload(features, &self.backend)?, &order), scaling)
    }

    /// Adds the rows that have a target to a `tally`.
    #[doc(hidden)]
    pub fn score(&self, data: Labelled, tally: &mut Tally) -> Result<()> {
        let (rows, before) = (Rows::upload(&self.backend, data)?, tally.rows());
        let predictions = self.ask(rows.question(), rows.scaling);
        tally.add(&predictions.map_err(|error: Error| error.after_rows(before))?, &rows.targets);
        Ok(())
    }

    /// For inputs that still need `scaling`.
    pub(crate) fn ask(&self, question: Question, scaling: Scaling) -> Result<Predictions> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let batch = batch_for(question.1.count(), MODEST_BATCH);
        // On a GPU, spare rows cost far less than new kernels.
        let suits = |(size, own)| {
            own == scaling && (size == batch || (size > batch && self.backend.device().is_cuda()))
        };
        let found = idle().extract_if(.., |(key, _)| suits(*key)).next();
        let compile = || Judges::compile(&self.backend, self.model.panel(), scaling, batch);
        let (key, mut judges) =
            found.map_or_else(|| compile().map(|x| ((batch, scaling), x)), Ok)?;
        let outputs = judges.answer(&[Some(question)])?.remove(0).expect("it was asked");
        idle().push((key, judges));
        Predictions::new(&outputs, &self.model.encoding.target)
    }
}
