//! Finds where a table starts among its file's first rows, and whether it has a header.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::records::{Punctuation, Record, spelled};
use crate::cell::{Names, is_missing};
use crate::moment::Moment;
use crate::number::{Spelled, plain};

/// The shape of a file is judged by so many.
pub const FIRST_ROWS: usize = 100;

/// Cells that are not all empty.
pub struct Row {
    pub line: u64,
    pub cells: Vec<String>,
}

impl Row {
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

pub fn first_rows(text: &str, records: &[Record], punctuation: Punctuation) -> Vec<Row> {
    let row = |Record { line, bytes }: &Record| {
        let (mut extra, mut spans) = (String::new(), Vec::new());
        punctuation.cells(text, bytes.clone(), &mut extra, &mut spans);
        Row {
            line: *line,
            cells: spans.into_iter().map(|x| spelled(x, text, &extra).to_owned()).collect(),
        }
    };
    records.iter().map(row).filter(|row| row.extent() > 0).take(FIRST_ROWS).collect()
}

/// The commonest number of cells, where titles of one cell do not count.
pub fn usual_width(rows: &[Row]) -> usize {
    let mut counts = HashMap::new();
    for (index, row) in rows.iter().enumerate().filter(|x| x.1.cells.len() > 1) {
        counts.entry(row.cells.len()).or_insert((0, Reverse(index))).0 += 1;
    }
    counts.into_iter().max_by_key(|&(_, count)| count).map_or(1, |(width, _)| width)
}

/// The index of the header or the first row, below any title.
pub fn start(rows: &[Row]) -> usize {
    let width = usual_width(rows);
    let fullest = rows.iter().filter(|x| x.cells.len() == width).map(Row::filled).max();
    let is_like_title = |row: &Row| {
        let is_sparse = row.cells.len() < width || Some(2 * row.filled()) <= fullest;
        is_sparse && !is_value(&row.cells[0])
    };
    // A row with many gaps is like a title too, but no header follows it.
    let titles = rows.iter().take_while(|row| is_like_title(row)).count();
    if titles > 0 && titles < rows.len() && is_header(&rows[titles..]) {
        return titles;
    }
    let is_lone = |row: &&Row| row.extent() == 1 && width > 2;
    let lone = rows[..titles].iter().take_while(is_lone).count();
    // A header lacks a cell above R's row names, or where only the rows end with a separator.
    let short = rows[..titles].iter().take_while(|row| row.cells.len() < width).count();
    let is_short_header = short > 0 && rows[short - 1].filled() + 1 >= width.max(3);
    lone.min(rows.len() - 1).max(short - usize::from(is_short_header))
}

/// Whether the first of `rows` names the columns of the others.
pub fn is_header(rows: &[Row]) -> bool {
    let (first, rows) = (&rows[0].cells, &rows[1..]);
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
