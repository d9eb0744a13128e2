//! The column that says how much each row counts.

use crate::column::Column;
use crate::{Notation, Outcome};

/// Sums of weighted squares must stay finite.
const LARGEST: f64 = 1e30;

pub struct Weights {
    pub column: Column,
    pub notation: Notation,
}

impl Weights {
    /// The rows' `targets`, with their weights. A row without a target needs none.
    pub fn weigh(&self, targets: Vec<f64>) -> Result<Vec<Outcome>, String> {
        let weigh = |(row, (value, weight)): (usize, (f64, f64))| match value.is_nan()
            || (0.0..=LARGEST).contains(&weight)
        {
            true => Ok(Outcome { value, weight }),
            false => Err(self.column.refuse(row, "a weight from 0 to 1e30")),
        };
        targets
            .into_iter()
            .zip(self.column.numbers(&self.notation)?)
            .enumerate()
            .map(weigh)
            .collect()
    }
}
