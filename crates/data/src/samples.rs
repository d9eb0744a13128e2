//! Data as it was read, before any decision about its meaning.

use std::sync::Arc;

use crate::arrays::Arrays;
use crate::cells::Cells;
use crate::column::Column;
use crate::error::Blame;
use crate::schema::Schema;
use crate::table::{Format, Table};
use crate::{Choices, ColumnInfo, Habits};

/// The rows of one part of a source.
#[derive(Debug)]
pub struct Samples {
    pub(crate) origin: String,
    pub(crate) content: Content,
    /// The bytes of memory that reading them may take.
    pub(crate) room: usize,
}

/// What errors call rows that come from no file.
const GIVEN: &str = "the rows";

impl Samples {
    /// A table with these column `names`, whose `rows` have a cell of text for each.
    pub fn of_cells<Cell: AsRef<str>>(
        names: &[impl AsRef<str>],
        rows: &[impl AsRef<[Cell]>],
    ) -> crate::Result<Self> {
        let table =
            Cells::new(names, rows).and_then(|x| Table::new(Format::Cells(x), Habits::default()));
        Ok(Self {
            origin: GIVEN.to_owned(),
            content: Content::Table(table.blame(GIVEN)?.into()),
            room: usize::MAX,
        })
    }

    /// An array whose first axis is the rows.
    pub fn of_array(shape: &[usize], values: Values) -> crate::Result<Self> {
        if shape.is_empty() || values.len() == 0 || shape.iter().product::<usize>() != values.len()
        {
            return Err(format!("an array of shape {shape:?} has no rows to read")).blame(GIVEN);
        }
        let arrays = Arrays::Loaded(Array { shape: shape.to_vec(), values }, None);
        Ok(Self {
            origin: GIVEN.to_owned(),
            content: Content::Arrays(arrays.into()),
            room: usize::MAX,
        })
    }

    /// A second way to the same rows, unless they are an array.
    pub fn table(&self) -> Option<TableView> {
        let Content::Table(table) = &self.content else { return None };
        Some(TableView { origin: self.origin.clone(), table: table.clone(), room: self.room })
    }

    /// False for an array that came without labels. A table may always hold a target.
    pub fn has_labels(&self) -> bool {
        !matches!(&self.content, Content::Arrays(arrays) if !arrays.has_labels())
    }
}

/// A table, to be looked at with no target in mind.
#[derive(Debug)]
pub struct TableView {
    origin: String,
    table: Arc<Table>,
    room: usize,
}

impl TableView {
    /// The rows, and how each column would be read.
    pub fn describe(
        &self,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> crate::Result<(usize, Vec<ColumnInfo>)> {
        Schema::describe((&self.table, self.room), choices, notes).blame(&self.origin)
    }
}

#[derive(Debug)]
pub enum Content {
    Table(Arc<Table>),
    Arrays(Box<Arrays>),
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

    /// As the labels of the rows after so many others.
    pub(crate) fn into_labels(self, before: usize) -> Column {
        match self {
            Self::U8(values) => Column::labels(values, before),
            Self::F32(values) => Column::labels(values, before),
            Self::F64(values) => Column::labels(values, before),
        }
    }

    #[inline]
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
    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn width(&self) -> usize {
        self.shape[1..].iter().product()
    }

    pub fn is_images(&self) -> bool {
        self.shape.len() > 2
    }
}
