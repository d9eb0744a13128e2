//! Data as it was read, before any decision about its meaning.

use std::sync::Arc;

use crate::column::Column;
use crate::error::Blame;
use crate::schema::Schema;
use crate::table::Table;
use crate::{Choices, ColumnInfo};

/// The rows of one part of a source.
#[derive(Debug)]
pub struct Samples {
    pub(crate) origin: String,
    pub(crate) content: Content,
}

impl Samples {
    /// A second way to the same rows, unless they are an array.
    pub fn table(&self) -> Option<TableView> {
        let Content::Table(table) = &self.content else { return None };
        Some(TableView { origin: self.origin.clone(), table: table.clone() })
    }

    /// False for an array that came without labels. A table may always hold a target.
    pub fn has_labels(&self) -> bool {
        !matches!(self.content, Content::Array(_, None))
    }
}

/// A table, to be looked at with no target in mind.
#[derive(Debug)]
pub struct TableView {
    origin: String,
    table: Arc<Table>,
}

impl TableView {
    /// The rows, and how each column would be read.
    pub fn describe(
        &self,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> crate::Result<(usize, Vec<ColumnInfo>)> {
        Schema::describe(&self.table, choices, notes).blame(&self.origin)
    }
}

#[derive(Debug)]
pub enum Content {
    Table(Arc<Table>),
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
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::U8(values) => values.len(),
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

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
