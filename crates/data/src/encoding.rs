//! The decisions that turn samples into a model's inputs and targets.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::arrays::{Arrays, Portion};
use crate::column::Column;
use crate::error::{Blame, Result};
use crate::feature::Feature;
use crate::samples::{Array, Content, Samples, Values};
use crate::schema::Schema;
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
    pub(crate) inputs: Inputs,
    /// What is predicted.
    pub target: Target,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inputs {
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
        let Samples { origin, content, room } = samples;
        match content {
            Content::Table(table) => {
                let (schema, target, whole) =
                    Schema::fit((&table, room), choices, notes).blame(&origin)?;
                let (encoding, mut data) = (Self { inputs: Inputs::Table(schema), target }, None);
                encoding
                    .label_all(notes, |_, take| take(whole), |x| Ok(_ = data.insert(x)))
                    .blame(origin)?;
                Ok((encoding, data.expect("a row has a target")))
            }
            Content::Arrays(arrays) => {
                let mut whole = None;
                let keep = |array, labels| Ok(_ = whole.insert((array, labels)));
                arrays.scan(Portion { rows: usize::MAX, room }, true, keep).blame(&origin)?;
                let (array, labels) = whole.expect("an array has a row");
                let encoding =
                    Self::fit_array(&array, labels.as_ref(), choices, notes).blame(&origin)?;
                let content = Content::Arrays(Arrays::Loaded(array, labels).into());
                let data = encoding.labelled(Samples { origin, content, room }, notes)?;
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
        let finite = |x: f64| (x, f64::from(x.is_finite()));
        let of_band = |columns: Range<usize>| {
            let (start, count) = (columns.start, columns.len());
            let row =
                |row: usize| (row * width + start..).take(count).map(|at| finite(values.get(at)));
            Scaling::fit_each((0..array.rows()).map(row), count)
        };
        let inputs = match values {
            _ if choices.unscaled => Inputs::Pixels { shape, scaling: Scaling::NONE },
            Values::U8(bytes) => Inputs::Pixels { shape, scaling: Scaling::fit_bytes(bytes) },
            _ if array.is_images() => Inputs::Pixels {
                shape,
                scaling: Scaling::fit(
                    (0..values.len()).map(|at| values.get(at)).filter(|x| x.is_finite()),
                ),
            },
            _ => {
                let each = width.div_ceil(rayon::current_num_threads());
                let starts = (0..width).into_par_iter().step_by(each);
                Inputs::Columns(
                    starts.flat_map_iter(|at| of_band(at..width.min(at + each))).collect(),
                )
            }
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

    /// What the inputs mean, as bytes that differ if that does: for each of a table's columns that has some,
    /// or for all of an array.
    pub fn meanings(&self) -> Vec<Vec<u8>> {
        let of_scalings = |all: &[Scaling]| {
            all.iter().flat_map(|x| [x.centre, x.scale]).flat_map(f64::to_le_bytes).collect()
        };
        let of_feature = |(_, feature): (_, &Feature)| match feature {
            Feature::Number { scaling, .. } | Feature::Moment { scaling, .. } => {
                of_scalings(&[*scaling])
            }
            Feature::Category { levels } => levels.join("\0").into_bytes(),
            Feature::Boolean => vec![],
        };
        match &self.inputs {
            Inputs::Table(schema) => schema.features().map(of_feature).collect(),
            Inputs::Columns(scalings) => vec![of_scalings(scalings)],
            Inputs::Pixels { scaling, .. } => vec![of_scalings(&[*scaling])],
        }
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

    /// Whether one that was read from a file can be used.
    pub fn is_sound(&self) -> bool {
        let has_outputs = match &self.target {
            Target::Classes { labels, .. } => labels.len() > 1,
            Target::Number { .. } => true,
        };
        has_outputs && self.width() > 0 && self.schema().is_none_or(Schema::is_sound)
    }
}

pub const NO_LABELS: &str = "its rows have no labels: `x`, `x_train` or `x_test` needs the `y` with the same \
    ending, and an IDX file of images needs one with `labels` in its name";
