//! The text of many cells, kept in one piece.

use std::fmt::{Display, Write};
use std::sync::Arc;

/// The start and the end of a cell's bytes.
pub type Span = (usize, usize);

/// Cells, row after row.
#[derive(Debug, Default)]
pub struct Grid {
    pub text: String,
    pub spans: Vec<Span>,
}

impl Grid {
    fn push(&mut self, cell: &str) {
        self.spans.push((self.text.len(), self.text.len() + cell.len()));
        self.text.push_str(cell);
    }

    /// Its `width` columns, which share it.
    pub fn into_columns(self, width: usize) -> impl Iterator<Item = Spellings> {
        let grid = Arc::new(self);
        (0..width).map(move |column| Spellings { grid: grid.clone(), column, width })
    }
}

/// One column of a grid.
#[derive(Debug)]
pub struct Spellings {
    grid: Arc<Grid>,
    column: usize,
    width: usize,
}

impl Spellings {
    pub fn len(&self) -> usize {
        self.grid.spans.len() / self.width
    }

    #[inline]
    pub fn get(&self, row: usize) -> &str {
        let (start, end) = self.grid.spans[row * self.width + self.column];
        &self.grid.text[start..end]
    }

    pub fn of_displayed(cells: impl IntoIterator<Item: Display>) -> Self {
        let mut grid = Grid::default();
        for cell in cells {
            let start = grid.text.len();
            write!(grid.text, "{cell}").expect("a string takes any text");
            grid.spans.push((start, grid.text.len()));
        }
        grid.into()
    }
}

/// A grid of one column.
impl From<Grid> for Spellings {
    fn from(grid: Grid) -> Self {
        Self { grid: Arc::new(grid), column: 0, width: 1 }
    }
}

impl<'a> FromIterator<&'a str> for Spellings {
    fn from_iter<I: IntoIterator<Item = &'a str>>(cells: I) -> Self {
        let mut grid = Grid::default();
        cells.into_iter().for_each(|cell| grid.push(cell));
        grid.into()
    }
}
