//! A table that a program hands over as rows of text.

use crate::column::{Column, Places};
use crate::error::distinct;
use crate::table::{Block, Blocks, Unread, Wanted};

/// So many stay in a core's cache while rows become columns.
const CELLS_PER_BLOCK: usize = 1 << 16;

#[derive(Debug)]
pub struct Cells(Vec<Block>);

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
        distinct(names.iter().copied())?;
        let size = CELLS_PER_BLOCK.div_ceil(names.len().max(1));
        let block = |(index, rows): (usize, &[&[Cell]])| {
            let places = Places::rows(index * size, rows.len());
            let column = |(at, name): (usize, &&str)| {
                let cells = rows.iter().map(|row| row[at].as_ref().trim());
                Column::of_text((*name).to_owned(), places.clone(), cells.collect())
            };
            Block { columns: names.iter().enumerate().map(column).collect(), places }
        };
        Ok(Self(rows.chunks(size).enumerate().map(block).collect()))
    }

    pub fn blocks(&self) -> Blocks<'_> {
        Box::new(
            self.0.chunks(1).map(|block| {
                Ok(Box::new(|wanted: Wanted| Ok(Block::join(block, wanted))) as Unread)
            }),
        )
    }
}
