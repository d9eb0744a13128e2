//! What a model predicts.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::Scaling;
use crate::cell::{identity, is_missing, note_lookalikes, number};
use crate::error::{quoted, some_of};
use crate::samples::Column;

/// Up to this many different whole numbers are taken for classes.
const MOST_GUESSED_CLASSES: usize = 20;
/// The same for the labels of images, which are seldom anything else.
const MOST_GUESSED_IMAGE_CLASSES: usize = 1000;
const MOST_CLASSES: usize = 10_000;

/// The kind of prediction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// One of some labels.
    Classification,
    /// A number.
    Regression,
}

/// The column to predict, and how it becomes numbers.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Target {
    /// An output for each label.
    Classes {
        /// The column's name.
        name: String,
        /// In order, and spelled as in the training data.
        labels: Vec<String>,
    },
    /// One output.
    Number {
        /// The column's name.
        name: String,
        /// From the column's units to the output's.
        scaling: Scaling,
    },
}

impl Target {
    pub(crate) fn fit(
        column: &Column,
        task: Option<Task>,
        of_images: bool,
        scale: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let (name, shown) = (column.name.clone(), quoted(&column.name));
        let is_numeric = column.seems_numeric();
        let is_unlabelled = |cell: &str| is_missing(cell) && (is_numeric || !is_none(cell));
        let mut spellings: HashMap<&str, &str> = HashMap::new();
        for cell in column
            .cells()
            .filter(|cell| !is_unlabelled(cell))
            .take_while(|_| task != Some(Task::Regression))
        {
            // NumPy rounds small negative numbers to -0.
            spellings.entry(identity(cell)).or_insert(if cell == "-0" { "0" } else { cell });
            if spellings.len() > MOST_CLASSES {
                break;
            }
        }
        let most = if of_images { MOST_GUESSED_IMAGE_CLASSES } else { MOST_GUESSED_CLASSES };
        let is_few = spellings.len() <= most
            && !spellings.keys().any(|x| number(x).is_some_and(|x| x.fract() != 0.0));
        let guess = if is_few || !is_numeric { Task::Classification } else { Task::Regression };

        let numbers = || {
            column
                .numbers()
                .map_err(|reason| format!("{reason}; for classes, give --task classification"))
        };
        let are_mostly_numbers =
            2 * spellings.keys().filter(|x| number(x).is_some()).count() > spellings.len();
        if task.unwrap_or(guess) == Task::Regression {
            let scaling = Scaling::fit(numbers()?.into_iter());
            if !scaling.is_finite() {
                return Err(format!("{shown} holds numbers too large to train on"));
            }
            let hint =
                if task.is_none() { " (--task classification reads it as classes)" } else { "" };
            notes.push(format!("predicting {shown} as a number{hint}"));
            return Ok(Self::Number { name, scaling: if scale { scaling } else { Scaling::NONE } });
        }
        if task.is_none() && are_mostly_numbers {
            numbers()?;
        }

        let mut labels: Vec<_> = spellings.into_values().map(str::to_owned).collect();
        let value = |label: &str| number(label).unwrap_or(f64::INFINITY);
        labels.sort_by(|a, b| value(a).total_cmp(&value(b)).then_with(|| a.cmp(b)));
        match labels.len() {
            0 => return Err(format!("{shown} is empty, so there is nothing to predict")),
            1 => {
                return Err(format!(
                    "{shown} is {} in every row, so there is nothing to learn",
                    some_of(&labels)
                ));
            }
            count if count > MOST_CLASSES => {
                return Err(format!("{shown} has over {MOST_CLASSES} classes, which is the limit"));
            }
            _ => {}
        }
        let could_be_number = task.is_none() && labels.iter().all(|label| number(label).is_some());
        let hint = if could_be_number { " (--task regression reads it as a number)" } else { "" };
        notes.push(format!("predicting {shown} as {} classes{hint}", labels.len()));
        notes.extend(note_lookalikes(column, &labels));
        Ok(Self::Classes { name, labels })
    }

    /// The column's name.
    pub fn name(&self) -> &str {
        let (Self::Classes { name, .. } | Self::Number { name, .. }) = self;
        name
    }

    /// The number of outputs.
    pub fn width(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Number { .. } => 1,
        }
    }

    /// Each row's class index or number, or NaN where it has none.
    pub(crate) fn read(&self, column: &Column) -> Result<Vec<f64>, String> {
        let Self::Classes { labels, .. } = self else { return column.numbers() };
        let classes: HashMap<_, _> =
            labels.iter().map(|label| identity(label)).zip(0_u32..).collect();
        let class = |(row, cell)| match classes.get(identity(cell)) {
            Some(&class) => Ok(class.into()),
            None if is_missing(cell) => Ok(f64::NAN),
            None => {
                let (place, known) = (column.place(row), some_of(labels));
                let found = some_of(column.cells().collect::<BTreeSet<_>>());
                Err(format!(
                    "{place}: {} is not a known label; training had {known}, and this has {found}",
                    quoted(cell)
                ))
            }
        };
        column.cells().enumerate().map(class).collect()
    }
}

/// `None` is a real label too often, as in "none, mild, severe", to be missing among text.
fn is_none(cell: &str) -> bool {
    cell.eq_ignore_ascii_case("none")
}
