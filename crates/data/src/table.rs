//! A table in a file. It is gone through a block at a time, so only its features need fit in memory.

use rayon::prelude::*;

use crate::cell::Names;
use crate::cells::Cells;
use crate::column::{Column, Places};
use crate::error::{quoted, some_of};
use crate::habits::Habits;
use crate::text::{Dialect, Text};

/// The blocks that each thread has in memory at once.
const BLOCKS_PER_THREAD: usize = 8;

/// The same rows of every column.
#[derive(Debug)]
pub struct Block {
    pub columns: Vec<Column>,
    pub places: Places,
}

/// Whether to read the row at a place. The answer may turn from yes to no at any time.
pub type Wanted<'a> = &'a (dyn Fn(u64) -> bool + Sync);
/// The costly part of reading a block, which any thread can do.
pub type Unread<'a> = Box<dyn FnOnce(Wanted) -> Result<Block, String> + Send + 'a>;
/// In the order of the file.
pub type Blocks<'a> = Box<dyn Iterator<Item = Result<Unread<'a>, String>> + 'a>;

impl Block {
    pub fn rows(&self) -> usize {
        self.places.numbers.len()
    }

    /// The rows of one or more `blocks` whose place is `wanted`.
    pub fn join(blocks: &[Self], wanted: impl Fn(u64) -> bool) -> Self {
        let rows = blocks.iter().flat_map(|block| (0..block.rows()).map(move |row| (block, row)));
        let place = |&(block, row): &(&Self, usize)| block.places.numbers[row];
        let rows: Vec<_> = rows.filter(|row| wanted(place(row))).collect();
        let places = Places { numbers: rows.iter().map(place).collect(), ..blocks[0].places };
        let column = |(index, first): (usize, &Column)| {
            first.gather(
                rows.iter().map(|(block, row)| (&block.columns[index], *row)),
                places.clone(),
            )
        };
        Self { columns: blocks[0].columns.iter().enumerate().map(column).collect(), places }
    }
}

#[derive(Debug)]
pub enum Format {
    Text(Text),
    Cells(Cells),
    #[cfg(feature = "parquet")]
    Parquet(crate::parquet::Parquet),
}

/// Named columns, with at least one row.
#[derive(Debug)]
pub struct Table {
    format: Format,
    /// The first rows.
    pub head: Block,
    pub habits: Habits,
}

impl Table {
    pub fn new(format: Format, habits: Habits) -> Result<Self, String> {
        let mut blocks = format.blocks()?.map(|unread| unread?(&|_| true));
        let head = blocks.find(|block| !block.as_ref().is_ok_and(|block| block.rows() == 0));
        drop(blocks);
        Ok(Self { head: head.ok_or("it has a header, but no rows")??, format, habits })
    }

    /// `None` for a format that has no choices.
    pub fn dialect(&self) -> Option<&Dialect> {
        match &self.format {
            Format::Text(text) => Some(&text.dialect),
            _ => None,
        }
    }

    /// Whether the names are the file's own. Otherwise they are positions from 1.
    pub fn has_header(&self) -> bool {
        self.dialect().is_none_or(|dialect| dialect.has_header)
    }

    /// What was found out in opening it.
    pub fn notes(&self) -> Vec<String> {
        match &self.format {
            Format::Text(text) => text.notes(),
            Format::Cells(_) => vec![],
            #[cfg(feature = "parquet")]
            Format::Parquet(parquet) => parquet.notes(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.head.columns.iter().map(|column| &column.name)
    }

    /// The column with this name or, failing that, this position from 1.
    pub fn find(&self, wanted: &str) -> Result<usize, String> {
        let by_position = || wanted.parse::<usize>().ok()?.checked_sub(1);
        let found = Names::new(self.names()).position(wanted).or_else(by_position);
        found.filter(|&index| index < self.head.columns.len()).ok_or_else(|| self.lacks(wanted))
    }

    pub fn lacks(&self, name: &str) -> String {
        let hint =
            if self.has_header() { "" } else { " (without a header, each must keep its place)" };
        format!(
            "there is no column {}; the columns are {}{hint}",
            quoted(name),
            some_of(self.names())
        )
    }

    /// Does `work` on many blocks at once, with the user's `markers` blanked out, and hands the
    /// results to `take` in order.
    pub fn scan<T: Send>(
        &self,
        markers: &[String],
        wanted: Wanted,
        work: impl Fn(Block) -> Result<T, String> + Sync,
        mut take: impl FnMut(T) -> Result<(), String>,
    ) -> Result<(), String> {
        let read = |unread: Result<Unread, String>| {
            let mut block = unread?(wanted)?;
            block.columns.iter_mut().for_each(|column| column.blank_out(markers));
            work(block)
        };
        let (mut blocks, at_once) =
            (self.format.blocks()?, BLOCKS_PER_THREAD * rayon::current_num_threads());
        let mut waiting: Vec<_> = blocks.by_ref().take(at_once).collect();
        if waiting.len() == 1 {
            // Waking another thread would take longer.
            return take(read(waiting.remove(0))?);
        }
        while !waiting.is_empty() {
            let (now, mut results) = (waiting, Vec::new());
            // The next are fetched while these are worked on.
            waiting = rayon::in_place_scope(|scope| {
                scope.spawn(|_| results = now.into_par_iter().map(read).collect());
                blocks.by_ref().take(at_once).collect()
            });
            results.into_iter().try_for_each(|result| take(result?))?;
        }
        Ok(())
    }
}

impl Format {
    fn blocks(&self) -> Result<Blocks<'_>, String> {
        match self {
            Self::Text(text) => text.blocks(),
            Self::Cells(cells) => Ok(cells.blocks()),
            #[cfg(feature = "parquet")]
            Self::Parquet(parquet) => parquet.blocks(),
        }
    }
}
