//! Finds where a table starts among its file's first records, and whether it has a header.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::cell::{Names, is_missing};
use crate::moment::Moment;
use crate::number::{Spelled, plain};

/// Cells that are not all empty.
pub struct Record {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Record {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// The cells up to the last that holds something.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    /// How many of these names it holds.
    pub fn count_of(&self, names: &Names) -> usize {
        self.cells.iter().filter(|cell| names.position(cell).is_some()).count()
    }
}

/// The commonest number of cells, where titles of one cell do not count.
pub fn usual_width(records: &[Record]) -> usize {
    let mut counts = HashMap::new();
    for (index, record) in records.iter().enumerate().filter(|x| x.1.cells.len() > 1) {
        counts.entry(record.cells.len()).or_insert((0, Reverse(index))).0 += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(1, |(width, _)| width)
}

/// The index of the header or the first row, below any title.
pub fn start(records: &[Record]) -> usize {
    let width = usual_width(records);
    let fullest = records.iter().filter(|x| x.cells.len() == width).map(Record::filled).max();
    let is_like_title = |record: &Record| {
        let is_sparse = record.cells.len() < width || Some(2 * record.filled()) <= fullest;
        is_sparse && !is_value(&record.cells[0])
    };
    // A row with many gaps is like a title too, but no header follows it.
    let titles = records.iter().take_while(|record| is_like_title(record)).count();
    if titles > 0 && titles < records.len() && is_header(&records[titles..]) {
        return titles;
    }
    // A header lacks a cell above R's row names, or where only the rows end with a separator.
    let short = records[..titles].iter().take_while(|record| record.cells.len() < width).count();
    let is_short_header = short > 0 && records[short - 1].filled() + 1 >= width.max(3);
    short - usize::from(is_short_header)
}

/// Whether the first of `records` names the columns of the others.
pub fn is_header(records: &[Record]) -> bool {
    let (first, rows) = (&records[0].cells, &records[1..]);
    let below = |column: usize| {
        rows.iter().filter_map(move |row| row.cells.get(column)).filter(|cell| !is_missing(cell))
    };
    let named = || first.iter().enumerate().filter(|(_, cell)| !is_missing(cell));
    let is_above_values =
        |column| 2 * below(column).filter(|cell| is_value(cell)).count() > below(column).count();
    if named().any(|(column, cell)| !is_value(cell) && is_above_values(column)) {
        return true;
    }
    // Such as pandas's default names, or years.
    let numbers: Vec<_> = first.iter().filter_map(|cell| plain(cell)).collect();
    if numbers.len() > 2 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0) {
        return !rows.is_empty();
    }
    // A name does not come again in its own column, unless the whole header does.
    let recurs = |(column, cell): (usize, &String)| {
        rows.iter().any(|row| row.cells.get(column) == Some(cell) && row.cells != *first)
    };
    !named().any(|(_, cell)| is_value(cell)) && !named().any(recurs)
}

fn is_value(cell: &str) -> bool {
    Spelled::new(cell).is_some_and(|spelled| spelled.has_usual_unit() && spelled.is_number())
        || Moment::read_in_any_order(cell).is_some()
}
