//! The decisions that turn samples into a model's inputs and targets.

use serde::{Deserialize, Serialize};

use crate::cell::number;
use crate::error::{Blame, Result, quoted};
use crate::feature::Feature;
use crate::samples::{Array, Column, Content, Samples, Table, Values};
use crate::{Reading, Scaling, Target, Task};

/// What the user has decided. Columns go by name or, failing that, by position from 1.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The column to predict, which is otherwise the last.
    pub target: Option<String>,
    /// The kind of prediction, which is otherwise guessed.
    pub task: Option<Task>,
    /// Columns to leave out.
    pub drop: Vec<String>,
    /// Columns to read as categories, whatever they hold.
    pub categorical: Vec<String>,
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
    Table {
        features: Vec<Feature>,
        has_header: bool,
    },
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

/// Inputs with what should be predicted from them.
#[derive(Debug)]
pub struct Labelled {
    /// The inputs of every row.
    pub features: Features,
    /// Each row's class index or number in its own units, or NaN.
    pub targets: Vec<f64>,
    /// The rows that have a target: at least one.
    pub rows: Vec<u32>,
}

impl Encoding {
    /// Decides how to read `samples`, and says what it decided in `notes`.
    pub fn fit(samples: &Samples, choices: &Choices, notes: &mut Vec<String>) -> Result<Self> {
        let fitted = match &samples.content {
            Content::Table(table) => Self::fit_table(table, choices, notes),
            Content::Array(array, labels) => {
                Self::fit_array(array, labels.as_ref(), choices, notes)
            }
        };
        fitted.blame(&samples.origin)
    }

    fn fit_table(
        table: &Table,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        if !table.has_header {
            notes.push(
                "the first line is data, so the columns are named 1, 2, 3 and so on (--header says otherwise)".to_owned(),
            );
        }
        if table.has_header
            && !table.columns.iter().any(|x| x.seems_numeric() && number(&x.name).is_none())
        {
            notes.push("the first line is read as names (--no-header says otherwise)".to_owned());
        }
        let names = |wanted: &[String]| -> Result<Vec<_>, String> {
            wanted.iter().map(|x| Ok(&table.find(x)?.name)).collect()
        };
        let (dropped, categorical) = (names(&choices.drop)?, names(&choices.categorical)?);
        let mut columns: Vec<_> =
            table.columns.iter().filter(|column| !dropped.contains(&&column.name)).collect();
        let target = match &choices.target {
            Some(wanted) => table.find(wanted)?,
            None => {
                notes.push("the target is the last column (--target names another)".to_owned());
                columns.last().ok_or("every column is dropped")?
            }
        };
        columns.retain(|column| column.name != target.name);
        let task =
            choices.task.or(categorical.contains(&&target.name).then_some(Task::Classification));
        let target = Target::fit(target, task, false, !choices.unscaled, notes)?;

        let mut features = Vec::new();
        for column in columns {
            features.extend(Feature::fit(
                column,
                categorical.contains(&&column.name),
                !choices.unscaled,
                notes,
            )?);
        }
        if features.is_empty() {
            return Err(format!("there is no column to predict {} from", quoted(target.name())));
        }
        Ok(Self { inputs: Inputs::Table { features, has_header: table.has_header }, target })
    }

    fn fit_array(
        array: &Array,
        labels: Option<&Column>,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        if choices.target.is_some() || !choices.drop.is_empty() || !choices.categorical.is_empty() {
            return Err("--target, --drop and --categorical are for tables, and this is an array"
                .to_owned());
        }
        let labels = labels.ok_or(NO_LABELS)?;
        let target =
            Target::fit(labels, choices.task, array.is_images(), !choices.unscaled, notes)?;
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

    /// How to read text, so that it is read as the training data was.
    pub fn reading(&self) -> Reading {
        let header = if let Inputs::Table { has_header, .. } = self.inputs {
            Some(has_header)
        } else {
            None
        };
        Reading { header, keep_empty_rows: false }
    }

    /// The number of inputs.
    pub fn width(&self) -> usize {
        match &self.inputs {
            Inputs::Table { features, .. } => features.iter().map(Feature::width).sum(),
            Inputs::Columns(scalings) => scalings.len(),
            Inputs::Pixels { shape, .. } => {
                shape.iter().fold(1, |count, &size| count.saturating_mul(size))
            }
        }
    }

    /// The inputs of `samples`, which need no target.
    pub fn features(&self, samples: Samples, notes: &mut Vec<String>) -> Result<Features> {
        let features = match (&self.inputs, samples.content) {
            (Inputs::Table { features, .. }, Content::Table(table)) => {
                self.encode_table(features, &table, notes)
            }
            (Inputs::Table { .. }, _) => {
                Err("the model was trained on a table, and this is an array".to_owned())
            }
            (_, Content::Table(_)) => {
                Err("the model was trained on an array, and this is a table".to_owned())
            }
            (Inputs::Columns(scalings), Content::Array(array, _)) => {
                self.encode_array(scalings, array, notes)
            }
            (Inputs::Pixels { shape, .. }, Content::Array(array, _))
                if shape.len() + 1 == array.shape.len() && *shape != array.shape[1..] =>
            {
                Err(format!(
                    "the model takes rows of {shape:?}, and these are {:?}",
                    &array.shape[1..]
                ))
            }
            (&Inputs::Pixels { scaling, .. }, Content::Array(array, _)) => {
                self.encode_array(&[scaling], array, notes)
            }
        };
        features.blame(samples.origin)
    }

    /// The inputs and targets of `samples`.
    pub fn labelled(&self, samples: Samples, notes: &mut Vec<String>) -> Result<Labelled> {
        let (name, origin) = (self.target.name(), &samples.origin);
        let column = match &samples.content {
            Content::Table(table) => table.named(name).ok_or_else(|| table.lacks(name)),
            Content::Array(_, labels) => labels.as_ref().ok_or(NO_LABELS.to_owned()),
        };
        let targets = column.and_then(|column| self.target.read(column)).blame(origin)?;
        let count =
            u32::try_from(targets.len()).map_err(|_| "it has over 2^32 rows").blame(origin)?;
        let rows: Vec<_> = (0..count).filter(|&row| !targets[row as usize].is_nan()).collect();
        match targets.len() - rows.len() {
            0 => {}
            _ if rows.is_empty() => {
                return Err(format!("no row has a value of {}", quoted(name))).blame(origin);
            }
            skipped => notes.push(format!(
                "{skipped} of {count} rows have no {}, and are skipped",
                quoted(name)
            )),
        }
        Ok(Labelled { features: self.features(samples, notes)?, targets, rows })
    }

    fn encode_table(
        &self,
        features: &[Feature],
        table: &Table,
        notes: &mut Vec<String>,
    ) -> Result<Features, String> {
        let (rows, width) = (table.rows(), self.width());
        let mut values = Vec::new();
        values
            .try_reserve_exact(rows * width)
            .map_err(|_| format!("{rows} rows of {width} inputs do not fit in memory"))?;
        values.resize(rows * width, 0.0);
        let mut first = 0;
        for feature in features {
            let column = table.named(feature.name()).ok_or_else(|| table.lacks(feature.name()))?;
            feature.encode(
                column,
                values.chunks_exact_mut(width).map(|row| &mut row[first..]),
                notes,
            )?;
            first += feature.width();
        }
        Ok(Features { rows, values: Values::F32(values), scaling: Scaling::NONE })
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

const NO_LABELS: &str = "its rows have no labels: `x`, `x_train` or `x_test` needs the `y` with the same \
    ending, and an IDX file of images needs one with `labels` in its name";
