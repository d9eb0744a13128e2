//! What a model predicts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::cell::{Names, distinct, is_missing, is_unlabelled, note_lookalikes};
use crate::column::Column;
use crate::error::{quoted, some_of};
use crate::habits::Evidence;
use crate::number::{Notation, plain};
use crate::survey::{Kind, Survey, sentinel};
use crate::{Choices, ColumnInfo, Scaling, Use};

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
        /// How the column is written.
        notation: Notation,
        /// Whether none was negative, as with a count or a price. Then no prediction is.
        is_non_negative: bool,
    },
}

impl Target {
    /// Unless it `is_trusted`, a value that looks like a stand-in for missing ones is an error.
    pub(crate) fn of_column(
        column: &Column,
        choices: &Choices,
        is_trusted: bool,
        evidence: &Evidence,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let (target, numbers) = Self::fit(column, choices, MOST_GUESSED_CLASSES, evidence, notes)?;
        if let Some(value) = sentinel(&numbers).filter(|_| !is_trusted) {
            let (name, rows) = (quoted(&column.name), column.len());
            let count = numbers.iter().filter(|&&number| number == value).count();
            return Err(format!(
                "{name} is {value} in {count} of {rows} rows, unlike its other values: give \
                 --na={value} if that means missing, or --keep {name} if it is real"
            ));
        }
        Ok(target)
    }

    pub(crate) fn of_array(
        labels: &Column,
        choices: &Choices,
        of_images: bool,
        notes: &mut Vec<String>,
    ) -> Result<Self, String> {
        let most = if of_images { MOST_GUESSED_IMAGE_CLASSES } else { MOST_GUESSED_CLASSES };
        Ok(Self::fit(labels, choices, most, &Evidence::default(), notes)?.0)
    }

    /// With its numbers, if it is one.
    fn fit(
        column: &Column,
        choices: &Choices,
        most_guessed_classes: usize,
        evidence: &Evidence,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Vec<f64>), String> {
        let (survey, name, shown) = (Survey::of(column), column.name.clone(), quoted(&column.name));
        let numbers = || -> Result<_, String> {
            let notation = evidence.fit_notation(&survey)?;
            let advise = |reason| {
                format!("{reason}; mend it, or give --na for such cells, or --task classification")
            };
            Ok((column.numbers(&notation).map_err(advise)?, notation))
        };
        let kind = survey.kind();
        let (task, hint) = match (choices.task, kind) {
            (_, Kind::Empty) => {
                return Err(format!("{shown} is empty, so there is nothing to predict"));
            }
            (Some(task), _) => (task, ""),
            (None, Kind::Date | Kind::Time) => {
                return Err(format!(
                    "{shown} holds dates or times; give --target, or --task classification"
                ));
            }
            (None, Kind::Number) => {
                let is_whole = |x: &f64| x.is_nan() || x.fract() == 0.0;
                match survey.distinct() <= most_guessed_classes && numbers()?.0.iter().all(is_whole)
                {
                    true => (Task::Classification, " (--task regression reads it as a number)"),
                    false => (Task::Regression, " (--task classification reads it as classes)"),
                }
            }
            (None, _) => (Task::Classification, ""),
        };
        if task == Task::Classification {
            let labels = labels(column, kind == Kind::Number)?;
            notes.push(format!("predicting {shown} as {} classes{hint}", labels.len()));
            notes.extend(note_lookalikes(&name, &labels));
            return Ok((Self::Classes { name, labels }, vec![]));
        }
        let (numbers, notation) = numbers()?;
        let scaling = Scaling::of_column(&name, &numbers, choices.unscaled)?;
        notes.push(format!("predicting {shown} as a number{hint}"));
        let is_non_negative = !numbers.iter().any(|&x| x < 0.0);
        Ok((Self::Number { name, scaling, notation, is_non_negative }, numbers))
    }

    /// The column's name.
    pub fn name(&self) -> &str {
        let (Self::Classes { name, .. } | Self::Number { name, .. }) = self;
        name
    }

    /// The classes, or none for a number.
    pub fn labels(&self) -> &[String] {
        if let Self::Classes { labels, .. } = self { labels } else { &[] }
    }

    /// The number of outputs.
    pub fn width(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Number { .. } => 1,
        }
    }

    pub(crate) fn info(&self, missing: usize) -> ColumnInfo {
        let (kind, detail) = match self {
            Self::Classes { labels, .. } => (Kind::Category, format!("{} classes", labels.len())),
            Self::Number { notation, .. } => (Kind::Number, notation.detail()),
        };
        ColumnInfo { name: self.name().to_owned(), kind, missing, usage: Use::Target, detail }
    }

    /// Each row's class index or number, or NaN where it has none.
    pub(crate) fn read(&self, column: &Column, evidence: &Evidence) -> Result<Vec<f64>, String> {
        let labels = match self {
            Self::Number { notation, .. } => {
                return column.numbers(&evidence.notation(column, notation));
            }
            Self::Classes { labels, .. } => labels,
        };
        let names = Names::new(labels);
        let class = |(row, cell)| match names.position(cell) {
            Some(class) => Ok(class as f64),
            None if is_missing(cell) => Ok(f64::NAN),
            None => Err(refuse_label(column, row, labels)),
        };
        column.cells().enumerate().map(class).collect()
    }
}

fn labels(column: &Column, is_numeric: bool) -> Result<Vec<String>, String> {
    let (shown, lacks_label) =
        (quoted(&column.name), if is_numeric { is_missing } else { is_unlabelled });
    let names = distinct(column.cells().filter(|cell| !lacks_label(cell)));
    if names.len() > MOST_CLASSES {
        return Err(format!("{shown} has over {MOST_CLASSES} classes, which is the limit"));
    }
    let mut labels: Vec<_> = names.into_iter().map(|(label, _)| label).collect();
    let value = |label: &str| plain(label).unwrap_or(f64::INFINITY);
    labels.sort_by(|a, b| value(a).total_cmp(&value(b)).then_with(|| a.cmp(b)));
    if labels.len() < 2 {
        return Err(format!(
            "{shown} is {} in every row, so there is nothing to learn",
            some_of(&labels)
        ));
    }
    Ok(labels)
}

fn refuse_label(column: &Column, row: usize, labels: &[String]) -> String {
    let (known, found) = (some_of(labels), some_of(column.cells().collect::<BTreeSet<_>>()));
    column.refuse(row, &format!("a known label; training had {known}, and this has {found}"))
}
