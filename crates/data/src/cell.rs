//! What the text of a cell means.

use std::collections::{HashMap, HashSet};

use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;
use crate::samples::Column;

const MISSING: [&str; 8] = ["", "?", "NA", "N/A", "#N/A", "NaN", "null", "None"];

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|spelling| cell.eq_ignore_ascii_case(spelling))
}

pub fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The text by which two cells are the same label or category: `3`, `+3` and `3.0` are.
pub fn identity(cell: &str) -> &str {
    let is_zeros = |fraction: &str| fraction.bytes().all(|digit| digit == b'0');
    let whole =
        cell.split_once('.').filter(|parts| is_zeros(parts.1)).map_or(cell, |parts| parts.0);
    match whole.parse::<i64>() {
        Ok(0) => whole.trim_start_matches(['+', '-']),
        Ok(_) => whole.trim_start_matches('+'),
        Err(_) => cell,
    }
}

/// A note about two of `names` that look like one name typed in two ways, if there are such.
pub fn note_lookalikes(column: &Column, names: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    names.iter().find_map(|name| {
        let plain = name.trim_end_matches('.').nfkc().collect::<String>().to_lowercase();
        let (column, twin, name) =
            (quoted(&column.name), quoted(seen.insert(plain, name)?), quoted(name));
        Some(format!("{column}: {twin} and {name} are spelled differently, so they are kept apart"))
    })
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
        votes.sum::<i64>() > 0 || self.has_quantities()
    }

    /// Whether the cells are many different numbers with one unit, such as `39.1 mm`.
    fn has_quantities(&self) -> bool {
        const MOST_CATEGORIES: usize = 20;
        let (mut amounts, mut units) = (HashSet::new(), HashSet::new());
        let all_split = self.cells().filter(|cell| !is_missing(cell)).all(|cell| {
            let amount = cell.trim_end_matches(|c: char| !c.is_ascii_digit());
            amounts.insert(amount);
            units.insert(&cell[amount.len()..]);
            units.len() == 1 && number(amount).is_some()
        });
        all_split && amounts.len() > MOST_CATEGORIES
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
