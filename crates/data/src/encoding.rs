//! The decisions that turn samples into a model's inputs and targets.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::column::Column;
use crate::error::{Blame, Result, quoted};
use crate::habits::Evidence;
use crate::samples::{Array, Content, Samples, Values};
use crate::schema::{Encoded, Schema};
use crate::weights::Weights;
use crate::{ColumnInfo, Reading, Scaling, Target, Task};

/// What the user has decided. Columns go by name or, failing that, by position from 1.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The column to predict, which is otherwise the last.
    pub target: Option<String>,
    /// The kind of prediction, which is otherwise guessed.
    pub task: Option<Task>,
    /// The column that says how much each row counts.
    pub weight: Option<String>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// Columns to use as they are, whatever looks wrong with them.
    pub keep: Vec<String>,
    /// Whether to keep every column of numbers, as weights made elsewhere need.
    pub keep_numbers: bool,
    /// Whether a column of numbers with missing cells gets a second input that marks them.
    pub mark_missing: bool,
    /// Columns to read as categories, whatever they hold.
    pub categorical: Vec<String>,
    /// Columns to read as numbers.
    pub numeric: Vec<String>,
    /// Further spellings of a missing value.
    pub markers: Vec<String>,
    /// Whether to feed numbers as they are.
    pub unscaled: bool,
}

/// All that is decided from the training data, and never guessed again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Encoding {
    inputs: Inputs,
    /// What is predicted.
    pub target: Target,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Inputs {
    Table(Schema),
    /// An array whose columns each have their own scaling.
    Columns(Vec<Scaling>),
    /// An array with one scaling for all of it.
    Pixels {
        shape: Vec<usize>,
        scaling: Scaling,
    },
}

/// A model's inputs, a row for each sample.
#[derive(Debug)]
pub struct Features {
    /// The number of rows.
    pub rows: usize,
    /// In row-major order.
    pub values: Values,
    /// What is still to be done to them. Bytes stay bytes, a quarter of the size.
    pub scaling: Scaling,
}

impl Features {
    /// The inputs of a row.
    pub fn width(&self) -> usize {
        self.values.len() / self.rows
    }

    /// One input of one row, scaled.
    pub fn get(&self, row: usize, input: usize) -> f32 {
        self.scaling.apply(self.values.get(row * self.width() + input))
    }
}

/// Inputs with what should be predicted from them.
#[derive(Debug)]
pub struct Labelled {
    /// The inputs of every row.
    pub features: Features,
    /// Of every row.
    pub targets: Vec<Outcome>,
    /// The rows that have a target and some weight: at least one.
    pub rows: Vec<u32>,
}

/// What should be predicted for one row.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// The class index, or the number in its own units, or NaN.
    pub value: f64,
    /// How much the row counts: 1, unless a column says otherwise.
    pub weight: f64,
}

impl Encoding {
    /// Decides how to read `samples`, says what it decided in `notes`, and reads them so.
    pub fn fit(
        samples: Samples,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Labelled)> {
        match &samples.content {
            Content::Table(table) => {
                let (schema, target, encoded) =
                    Schema::fit(table, choices, notes).blame(&samples.origin)?;
                let encoding = Self { inputs: Inputs::Table(schema), target };
                let data = encoding.label(encoded.into(), notes).blame(&samples.origin)?;
                Ok((encoding, data))
            }
            Content::Array(array, labels) => {
                let encoding = Self::fit_array(array, labels.as_ref(), choices, notes)
                    .blame(&samples.origin)?;
                let data = encoding.labelled(samples, notes)?;
                Ok((encoding, data))
            }
        }
    }

    fn fit_array(
        array: &Array,
        labels: Option<&Column>,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let Choices { target, weight, drop, keep, categorical, numeric, markers, .. } = choices;
        if target.is_some()
            || weight.is_some()
            || [drop, keep, categorical, numeric, markers].iter().any(|x| !x.is_empty())
        {
            return Err(
                "the flags that choose columns are for tables, and this is an array".to_owned()
            );
        }
        let target = Target::of_array(labels.ok_or(NO_LABELS)?, choices, array.is_images(), notes)?;
        let (shape, width, values) = (array.shape[1..].to_vec(), array.width(), &array.values);
        let every = |first, step| {
            (first..array.rows() * width)
                .step_by(step)
                .map(|at| values.get(at))
                .filter(|x| x.is_finite())
        };
        let inputs = match values {
            _ if choices.unscaled => Inputs::Pixels { shape, scaling: Scaling::NONE },
            Values::U8(bytes) => Inputs::Pixels { shape, scaling: Scaling::fit_bytes(bytes) },
            _ if array.is_images() => Inputs::Pixels { shape, scaling: Scaling::fit(every(0, 1)) },
            _ => Inputs::Columns(
                (0..width).map(|column| Scaling::fit(every(column, width))).collect(),
            ),
        };
        match &inputs {
            Inputs::Columns(scalings) if scalings.iter().all(|x| x.is_finite()) => {
                Ok(Self { inputs, target })
            }
            Inputs::Pixels { scaling, .. } if scaling.is_finite() => Ok(Self { inputs, target }),
            _ => Err("x holds numbers too large to train on".to_owned()),
        }
    }

    /// `reading`, made to expect text like the training data.
    pub fn reading(&self, reading: Reading) -> Reading {
        Reading { precedent: self.schema().map(Schema::precedent), ..reading }
    }

    /// Those of the training data, if that was a table.
    pub fn columns(&self) -> Vec<&ColumnInfo> {
        self.schema().into_iter().flat_map(Schema::columns).collect()
    }

    /// The name and the inputs of each column that has some, if the training data was a table.
    pub fn inputs_by_column(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        self.schema().into_iter().flat_map(Schema::inputs_by_column)
    }

    fn schema(&self) -> Option<&Schema> {
        if let Inputs::Table(schema) = &self.inputs { Some(schema) } else { None }
    }

    /// The number of inputs.
    pub fn width(&self) -> usize {
        match &self.inputs {
            Inputs::Table(schema) => schema.width(),
            Inputs::Columns(scalings) => scalings.len(),
            Inputs::Pixels { shape, .. } => {
                shape.iter().fold(1, |count, &size| count.saturating_mul(size))
            }
        }
    }

    /// The inputs of `samples`, which need no target.
    pub fn features(&self, samples: Samples, notes: &mut Vec<String>) -> Result<Features> {
        Ok(self.encode(samples.content, false, notes).blame(samples.origin)?.features)
    }

    fn encode(
        &self,
        content: Content,
        wants_target: bool,
        notes: &mut Vec<String>,
    ) -> Result<Unlabelled, String> {
        let of_array = |features, target| Unlabelled {
            features,
            target,
            weights: None,
            evidence: Evidence::default(),
        };
        match (&self.inputs, content) {
            (Inputs::Table(schema), Content::Table(table)) => {
                let encoded = schema.encode(&table, wants_target)?;
                notes.extend(schema.notes(&encoded));
                Ok(encoded.into())
            }
            (Inputs::Table(_), _) => {
                Err("the model was trained on a table, and this is an array".to_owned())
            }
            (_, Content::Table(_)) => {
                Err("the model was trained on an array, and this is a table".to_owned())
            }
            (Inputs::Pixels { shape, .. }, Content::Array(array, _))
                if shape.len() + 1 == array.shape.len() && *shape != array.shape[1..] =>
            {
                Err(format!(
                    "the model takes rows of {shape:?}, and these are {:?}",
                    &array.shape[1..]
                ))
            }
            (Inputs::Columns(scalings), Content::Array(array, labels)) => {
                Ok(of_array(self.encode_array(scalings, array, notes)?, labels))
            }
            (&Inputs::Pixels { scaling, .. }, Content::Array(array, labels)) => {
                Ok(of_array(self.encode_array(&[scaling], array, notes)?, labels))
            }
        }
    }

    /// The inputs and targets of `samples`.
    pub fn labelled(&self, samples: Samples, notes: &mut Vec<String>) -> Result<Labelled> {
        let encoded = self.encode(samples.content, true, notes);
        encoded.and_then(|encoded| self.label(encoded, notes)).blame(samples.origin)
    }

    fn label(
        &self,
        Unlabelled { features, target, weights, evidence }: Unlabelled,
        notes: &mut Vec<String>,
    ) -> Result<Labelled, String> {
        let values = self.target.read(&target.ok_or(NO_LABELS)?, &evidence)?;
        let count = u32::try_from(values.len()).map_err(|_| "it has over 2^32 rows")?;
        let targets = match &weights {
            Some(weights) => weights.weigh(values)?,
            None => values.into_iter().map(|value| Outcome { value, weight: 1.0 }).collect(),
        };
        let counts = |Outcome { value, weight }| !value.is_nan() && weight > 0.0;
        let rows: Vec<_> = (0..count).filter(|&row| counts(targets[row as usize])).collect();
        let name = quoted(self.target.name());
        let (and_weight, or_weight) =
            weights.map_or(("", ""), |_| (" and a weight", " or no weight"));
        match targets.len() - rows.len() {
            0 => {}
            _ if rows.is_empty() => {
                return Err(format!("no row has a value of {name}{and_weight}"));
            }
            skipped => notes.push(format!(
                "{skipped} of {count} rows have no {name}{or_weight}, and are skipped"
            )),
        }
        Ok(Labelled { features, targets, rows })
    }

    /// `scalings` repeat along the elements.
    fn encode_array(
        &self,
        scalings: &[Scaling],
        array: Array,
        notes: &mut Vec<String>,
    ) -> Result<Features, String> {
        let (rows, width) = (array.rows(), array.width());
        if width != self.width() {
            return Err(format!(
                "the model takes {} values a row, and this has {width}",
                self.width()
            ));
        }
        if let (Values::U8(_), &[scaling]) = (&array.values, scalings) {
            return Ok(Features { rows, values: array.values, scaling });
        }
        let mut missing = 0;
        let scale = |(at, scaling): (usize, &Scaling)| {
            let value = array.values.get(at);
            missing += usize::from(value.is_nan());
            let scaled = Some(scaling.apply(value)).filter(|scaled| scaled.is_finite());
            scaled.ok_or_else(|| {
                format!("x[{}, {}] is {value:e}, which is too large", at / width, at % width)
            })
        };
        let values =
            (0..rows * width).zip(scalings.iter().cycle()).map(scale).collect::<Result<_, _>>()?;
        if missing > 0 {
            notes.push(format!("{missing} values of x are NaN, and read as the centre"));
        }
        Ok(Features { rows, values: Values::F32(values), scaling: Scaling::NONE })
    }
}

/// Inputs, and the target's cells before they are read.
struct Unlabelled {
    features: Features,
    target: Option<Column>,
    weights: Option<Weights>,
    evidence: Evidence,
}

impl From<Encoded> for Unlabelled {
    fn from(Encoded { rows, inputs, target, weights, evidence, .. }: Encoded) -> Self {
        let features = Features { rows, values: Values::F32(inputs), scaling: Scaling::NONE };
        Self { features, target, weights, evidence }
    }
}

const NO_LABELS: &str = "its rows have no labels: `x`, `x_train` or `x_test` needs the `y` with the same \
    ending, and an IDX file of images needs one with `labels` in its name";
