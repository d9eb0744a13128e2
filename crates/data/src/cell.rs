//! What the text of a cell means.

use crate::error::quoted;
use crate::samples::Column;

const MISSING: [&str; 8] = ["", "?", "NA", "N/A", "#N/A", "NaN", "null", "None"];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|spelling| cell.eq_ignore_ascii_case(spelling))
}

pub fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The text by which two cells are the same label or category: `3` and `3.0` are.
pub fn identity(cell: &str) -> &str {
    match cell.split_once('.') {
        Some((whole, fraction))
            if fraction.bytes().all(|digit| digit == b'0') && whole.parse::<i64>().is_ok() =>
        {
            whole
        }
        _ => cell,
    }
}

impl Column {
    /// Whether most cells are numbers, or spelled so much like them (`1,5`, `$3`, `7%`, a date) that
    /// reading them as categories would be a mistake.
    pub fn seems_numeric(&self) -> bool {
        let resembles = |cell: &str| {
            cell.contains(|c: char| c.is_ascii_digit()) && !cell.contains(char::is_alphabetic)
        };
        let present = self.cells().filter(|cell| !is_missing(cell));
        let votes =
            present.map(|cell| if resembles(cell) || number(cell).is_some() { 1 } else { -1 });
        votes.sum::<i64>() > 0
    }

    /// Each cell's number, or NaN where it is missing.
    pub fn numbers(&self) -> Result<Vec<f64>, String> {
        let read = |(row, cell)| match number(cell) {
            Some(number) => Ok(number),
            None if is_missing(cell) => Ok(f64::NAN),
            None => {
                Err(format!("{}: {} is not a plain, finite number", self.place(row), quoted(cell)))
            }
        };
        self.cells().enumerate().map(read).collect()
    }
}
