//! Cells as they were spelled, since a stored encoding decides what they mean.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use crate::cell::{is_missing, matches_marker};
use crate::error::quoted;
use crate::number::{Notation, evident, plain};
use crate::spellings::Spellings;

/// Some rows of one column.
#[derive(Debug)]
pub struct Column {
    pub name: String,
    pub places: Places,
    /// With NaN for a missing one, if the file holds them as numbers.
    numbers: Option<Vec<f64>>,
    /// Numbers are spelled only if that is asked for.
    spellings: OnceLock<Spellings>,
}

/// Where each row is in its file.
#[derive(Clone, Debug)]
pub struct Places {
    /// `line` or `row`.
    pub unit: &'static str,
    /// From 1.
    pub numbers: Arc<[u64]>,
}

impl Places {
    /// So many rows, after `before` others.
    pub fn rows(before: usize, count: usize) -> Self {
        Self { unit: "row", numbers: (before as u64 + 1..).take(count).collect() }
    }
}

impl Column {
    pub fn of_text(name: String, places: Places, spellings: Spellings) -> Self {
        Self { name, places, numbers: None, spellings: spellings.into() }
    }

    pub fn of_numbers(name: String, places: Places, numbers: Vec<f64>) -> Self {
        Self { name, places, numbers: Some(numbers), spellings: OnceLock::new() }
    }

    /// Those of an array, after so many others.
    pub fn labels(values: impl IntoIterator<Item: Display>, before: usize) -> Self {
        let spellings = Spellings::of_displayed(values);
        Self::of_text("y".to_owned(), Places::rows(before, spellings.len()), spellings)
    }

    /// These rows of pieces of one column, which are at `places`.
    pub fn gather<'a>(
        &self,
        rows: impl Iterator<Item = (&'a Self, usize)> + Clone,
        places: Places,
    ) -> Self {
        let numbers = rows.clone().map(|(piece, row)| Some(piece.numbers.as_ref()?[row]));
        match numbers.collect::<Option<_>>().filter(|_| self.is_typed()) {
            Some(numbers) => Self::of_numbers(self.name.clone(), places, numbers),
            None => {
                let spellings = rows.map(|(piece, row)| piece.spellings().get(row)).collect();
                Self::of_text(self.name.clone(), places, spellings)
            }
        }
    }

    pub fn len(&self) -> usize {
        self.places.numbers.len()
    }

    /// Whether the file holds numbers, which have no notation to find out.
    pub fn is_typed(&self) -> bool {
        self.numbers.is_some()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        let spellings = self.spellings();
        (0..self.len()).map(|row| spellings.get(row))
    }

    /// The blank cells and, if they count, those with a marker such as `NA`.
    pub fn missing(&self, markers_count: bool) -> usize {
        match &self.numbers {
            Some(numbers) => numbers.iter().filter(|number| number.is_nan()).count(),
            None => self
                .cells()
                .filter(|x| if markers_count { is_missing(x) } else { x.is_empty() })
                .count(),
        }
    }

    /// Empties the cells that hold one of the user's `markers`, or its number in another notation.
    pub fn blank_out(&mut self, markers: &[String]) {
        if markers.is_empty() {
            return;
        }
        let values: Vec<_> = markers.iter().filter_map(|marker| plain(marker)).collect();
        if let Some(numbers) = &mut self.numbers {
            numbers.iter_mut().filter(|x| values.contains(x)).for_each(|x| *x = f64::NAN);
            self.spellings.take();
        } else {
            let is_marked = |cell| {
                markers.iter().any(|marker| matches_marker(cell, marker))
                    || (!values.is_empty() && evident(cell).is_some_and(|x| values.contains(&x)))
            };
            let kept: Spellings =
                self.cells().map(|cell| if is_marked(cell) { "" } else { cell }).collect();
            self.spellings = kept.into();
        }
    }

    /// Each cell's number, or NaN where it is missing.
    pub fn numbers(&self, notation: &Notation) -> Result<Vec<f64>, String> {
        let refuse = |row| self.refuse(row, &notation.expected(self.spellings().get(row)));
        if let Some(numbers) = &self.numbers {
            let infinite = numbers.iter().position(|number| number.is_infinite());
            return infinite.map_or_else(|| Ok(numbers.clone()), |row| Err(refuse(row)));
        }
        let mut numbers = Vec::with_capacity(self.len());
        for (row, cell) in self.cells().enumerate() {
            let number = notation.read(cell).or_else(|| is_missing(cell).then_some(f64::NAN));
            numbers.push(number.ok_or_else(|| refuse(row))?);
        }
        Ok(numbers)
    }

    /// Says where a bad cell is, and what it should have been.
    pub fn refuse(&self, row: usize, expected: &str) -> String {
        format!("{}: {} is not {expected}", self.place(row), quoted(self.spellings().get(row)))
    }

    pub fn place(&self, row: usize) -> String {
        let Places { unit, numbers } = &self.places;
        format!("{unit} {}, column {}", numbers[row], quoted(&self.name))
    }

    fn spellings(&self) -> &Spellings {
        let spell = |number: &f64| if number.is_nan() { String::new() } else { number.to_string() };
        self.spellings
            .get_or_init(|| Spellings::of_displayed(self.numbers.iter().flatten().map(spell)))
    }
}
