//! Data as it was read, before any decision about its meaning.

use std::fmt::{Display, Write};

use crate::error::{quoted, some_of};

/// The rows of one part of a source.
#[derive(Debug)]
pub struct Samples {
    pub(crate) origin: String,
    pub(crate) content: Content,
}

impl Samples {
    /// False for an array that came without labels. A table may always hold a target.
    pub fn has_labels(&self) -> bool {
        !matches!(self.content, Content::Array(_, None))
    }
}

#[derive(Debug)]
pub enum Content {
    Table(Table),
    /// Features, and perhaps a label for each row.
    Array(Array, Option<Column>),
}

/// Numbers in row-major order, no wider than they need be.
#[derive(Debug)]
#[allow(missing_docs, reason = "the names are those of the types")]
pub enum Values {
    U8(Vec<u8>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Values {
    pub(crate) fn get(&self, index: usize) -> f64 {
        match self {
            Self::U8(values) => values[index].into(),
            Self::F32(values) => values[index].into(),
            Self::F64(values) => values[index],
        }
    }
}

/// Numbers whose first axis is the rows. It has at least one element.
#[derive(Debug)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Values,
}

impl Array {
    pub fn new(shape: Vec<usize>, values: Values) -> Result<Self, String> {
        if shape.is_empty() || shape.contains(&0) {
            return Err(format!("an array of shape {shape:?} has no rows to read"));
        }
        Ok(Self { shape, values })
    }

    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn width(&self) -> usize {
        self.shape[1..].iter().product()
    }

    pub fn is_images(&self) -> bool {
        self.shape.len() > 2
    }

    pub fn into_labels(self) -> Result<Column, String> {
        check_label_shape(&self.shape)?;
        Ok(match self.values {
            Values::U8(values) => Column::labels(values),
            Values::F32(values) => Column::labels(values),
            Values::F64(values) => Column::labels(values),
        })
    }

    pub fn with_labels(self, labels: Option<Column>) -> Result<Content, String> {
        match &labels {
            Some(labels) if labels.len() != self.rows() => {
                Err(format!("there are {} rows, but {} labels", self.rows(), labels.len()))
            }
            _ => Ok(Content::Array(self, labels)),
        }
    }
}

pub fn check_label_shape(shape: &[usize]) -> Result<(), String> {
    match shape {
        [_] | [_, 1] => Ok(()),
        _ => Err(format!("the labels are {shape:?}; give one class or number for each row")),
    }
}

/// Columns of equal length, with at least one row.
#[derive(Debug)]
pub struct Table {
    pub columns: Vec<Column>,
    /// Whether the names are the file's own. Otherwise they are positions from 1.
    pub has_header: bool,
}

impl Table {
    pub fn rows(&self) -> usize {
        self.columns[0].len()
    }

    pub fn named(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The column with this name or, failing that, this position from 1.
    pub fn find(&self, wanted: &str) -> Result<&Column, String> {
        let by_position = || self.columns.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        self.named(wanted).or_else(by_position).ok_or_else(|| self.lacks(wanted))
    }

    pub fn lacks(&self, name: &str) -> String {
        let names = some_of(self.columns.iter().map(|column| &column.name));
        let hint =
            if self.has_header { "" } else { " (without a header, each must keep its place)" };
        format!("there is no column {}; the columns are {names}{hint}", quoted(name))
    }
}

/// Cells as they were spelled, since a stored encoding decides what they mean.
#[derive(Debug, Default)]
pub struct Column {
    pub name: String,
    text: String,
    ends: Vec<usize>,
    /// The line of each row in its file, if it came from text.
    pub lines: Option<std::sync::Arc<[u64]>>,
}

impl Column {
    pub fn new(name: String) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn labels(values: impl IntoIterator<Item: Display>) -> Self {
        let mut column = Self::new("y".to_owned());
        for value in values {
            write!(column.text, "{value}").expect("a string takes any text");
            column.ends.push(column.text.len());
        }
        column
    }

    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.ends.push(self.text.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.text[start..end])
    }

    /// Where a cell is, for a message.
    pub fn place(&self, row: usize) -> String {
        match &self.lines {
            Some(lines) => format!("line {}, column {}", lines[row], quoted(&self.name)),
            None => format!("{}[{row}]", self.name),
        }
    }
}
