//! A table that a program hands over as rows of text.

use crate::column::{Column, Places};
use crate::error::distinct;
use crate::table::{Block, Blocks, Unread, Wanted};

#[derive(Debug)]
pub struct Cells(Block);

impl Cells {
    pub fn new<Cell: AsRef<str>>(
        names: &[impl AsRef<str>],
        rows: &[impl AsRef<[Cell]>],
    ) -> Result<Self, String> {
        let (names, rows): (Vec<_>, Vec<_>) =
            (names.iter().map(AsRef::as_ref).collect(), rows.iter().map(AsRef::as_ref).collect());
        if let Some(row) = rows.iter().position(|row| row.len() != names.len()) {
            return Err(format!(
                "row {} has {} cells for {} columns",
                row + 1,
                rows[row].len(),
                names.len()
            ));
        }
        distinct(&names)?;
        let places = Places::rows(0, rows.len());
        let column = |(at, name): (usize, &&str)| {
            let cells = rows.iter().map(|row| row[at].as_ref().trim());
            Column::of_text((*name).to_owned(), places.clone(), cells.collect())
        };
        Ok(Self(Block { columns: names.iter().enumerate().map(column).collect(), places }))
    }

    pub fn blocks(&self) -> Blocks<'_> {
        let copy = |wanted: Wanted| Ok(Block::join(std::slice::from_ref(&self.0), wanted));
        Box::new(std::iter::once(Ok(Box::new(copy) as Unread)))
    }
}
