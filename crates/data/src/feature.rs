//! How one column of a table becomes inputs.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::Scaling;
use crate::cell::{identity, is_missing, note_lookalikes};
use crate::error::quoted;
use crate::samples::Column;

/// Rarer categories than the commonest so many get no input of their own.
const MOST_LEVELS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Feature {
    /// One input.
    Number { name: String, scaling: Scaling },
    /// An input for each level, which is 1 where the cell is that level.
    Category { name: String, levels: Vec<String> },
}

impl Feature {
    /// `None`, with a note, for a column that holds nothing to learn from.
    pub fn fit(
        column: &Column,
        categorical: bool,
        scale: bool,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>, String> {
        let name = column.name.clone();
        if column.cells().all(is_missing) {
            notes.push(format!("{} is left out: it is empty", quoted(&name)));
            return Ok(None);
        }
        if !categorical && column.seems_numeric() {
            let advise = |reason| {
                format!("{reason}; mend it, or give --categorical or --drop for this column")
            };
            let scaling = Scaling::fit(column.numbers().map_err(advise)?.into_iter());
            if !scaling.is_finite() {
                return Err(advise(format!(
                    "{} holds numbers too large to train on",
                    quoted(&name)
                )));
            }
            return Ok(Some(Self::Number {
                name,
                scaling: if scale { scaling } else { Scaling::NONE },
            }));
        }

        let mut counts: HashMap<&str, usize> = HashMap::new();
        column.cells().for_each(|cell| *counts.entry(identity(cell)).or_default() += 1);
        if !categorical && counts.len() == column.len() && counts.len() > 2 {
            notes.push(format!(
                "{} is left out: every row has its own text (--categorical keeps it)",
                quoted(&name)
            ));
            return Ok(None);
        }
        let mut levels: Vec<_> = counts.into_iter().collect();
        levels.sort_by_key(|&(level, count)| (std::cmp::Reverse(count), level));
        let mut levels: Vec<_> =
            levels.into_iter().take(MOST_LEVELS).map(|(level, _)| level.to_owned()).collect();
        levels.sort();
        notes.extend(note_lookalikes(column, &levels));
        Ok(Some(Self::Category { name, levels }))
    }

    pub fn name(&self) -> &str {
        let (Self::Number { name, .. } | Self::Category { name, .. }) = self;
        name
    }

    pub fn width(&self) -> usize {
        match self {
            Self::Number { .. } => 1,
            Self::Category { levels, .. } => levels.len(),
        }
    }

    /// Fills this feature's inputs in each of `rows`, which start as zeros, and notes the cells
    /// that had nothing to give.
    pub fn encode<'a>(
        &self,
        column: &Column,
        rows: impl Iterator<Item = &'a mut [f32]>,
        notes: &mut Vec<String>,
    ) -> Result<(), String> {
        let mut blanks = 0;
        let what = match self {
            Self::Number { scaling, .. } => {
                for (index, (row, value)) in rows.zip(column.numbers()?).enumerate() {
                    blanks += usize::from(value.is_nan());
                    row[0] = scaling.apply(value);
                    if !row[0].is_finite() {
                        return Err(format!("{}: {value:e} is too large", column.place(index)));
                    }
                }
                "missing, and read as the centre"
            }
            Self::Category { levels, .. } => {
                let positions: HashMap<_, _> = levels.iter().map(String::as_str).zip(0..).collect();
                for (row, cell) in rows.zip(column.cells()) {
                    match positions.get(identity(cell)) {
                        Some(&position) => row[position] = 1.0,
                        None => blanks += 1,
                    }
                }
                "of rare or new categories, and read as none"
            }
        };
        if blanks > 0 {
            notes.push(format!(
                "{}: {blanks} of {} cells are {what}",
                quoted(self.name()),
                column.len()
            ));
        }
        Ok(())
    }
}
