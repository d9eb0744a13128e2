//! Brings numbers to mean 0 and deviation 1.

use serde::{Deserialize, Serialize};

use crate::error::quoted;

/// `(x - centre) / scale`, in f64, so that a large offset costs no precision.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scaling {
    /// What becomes 0.
    pub centre: f64,
    /// What becomes a distance of 1.
    pub scale: f64,
}

impl Scaling {
    /// Leaves numbers as they are.
    pub const NONE: Self = Self { centre: 0.0, scale: 1.0 };

    /// The mean and deviation of those `values` that are not NaN. A constant is only centred.
    pub(crate) fn fit(values: impl Iterator<Item = f64> + Clone) -> Self {
        Self::fit_counted(values.filter(|value| !value.is_nan()).map(|value| (value, 1.0)))
    }

    /// For the `numbers` of the column `name`. Those too large to scale are refused even if `unscaled`.
    pub(crate) fn of_column(name: &str, numbers: &[f64], unscaled: bool) -> Result<Self, String> {
        let scaling = Self::fit(numbers.iter().copied());
        if !scaling.is_finite() {
            return Err(format!("{} holds numbers too large to train on", quoted(name)));
        }
        Ok(if unscaled { Self::NONE } else { scaling })
    }

    pub(crate) fn fit_bytes(bytes: &[u8]) -> Self {
        // Neighbouring pixels are often equal, and one tally would make each wait for the last.
        let mut tallies = [[0_u64; 256]; 4];
        for bytes in bytes.chunks(tallies.len()) {
            tallies.iter_mut().zip(bytes).for_each(|(tally, &byte)| tally[usize::from(byte)] += 1);
        }
        let count = |byte: usize| tallies.iter().map(|tally| tally[byte]).sum::<u64>() as f64;
        Self::fit_counted((0..256).map(|byte| (byte as f64, count(byte))))
    }

    fn fit_counted(values: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        Self::fit_each(values.map(std::iter::once), 1)[0]
    }

    /// For each of the `width` columns of `rows`, which have values with their counts.
    pub(crate) fn fit_each(
        rows: impl Iterator<Item: Iterator<Item = (f64, f64)>> + Clone,
        width: usize,
    ) -> Vec<Self> {
        // Measured from a value, so that a constant has no deviation made of rounding errors.
        let mut sums = vec![(None, 0.0, 0.0); width];
        for row in rows.clone() {
            for ((first, total, sum), (x, count)) in
                sums.iter_mut().zip(row).filter(|x| x.1.1 > 0.0)
            {
                (*total, *sum) = (*total + count, *sum + (x - *first.get_or_insert(x)) * count);
            }
        }
        let centre =
            |&(first, total, sum): &(Option<f64>, f64, f64)| first.map_or(0.0, |x| x + sum / total);
        let mut spreads: Vec<_> = sums.iter().map(|sums| (centre(sums), 0.0)).collect();
        for row in rows {
            for ((centre, squares), (x, count)) in
                spreads.iter_mut().zip(row).filter(|x| x.1.1 > 0.0)
            {
                *squares += (x - *centre).powi(2) * count;
            }
        }
        let scaling = |((centre, squares), (_, total, _)): ((f64, f64), (_, f64, _))| Self {
            centre,
            scale: if squares / total > 0.0 { (squares / total).sqrt() } else { 1.0 },
        };
        spreads.into_iter().zip(sums).map(scaling).collect()
    }

    /// The scaled value. A missing one, NaN, becomes 0.
    pub fn apply(self, x: f64) -> f32 {
        if x.is_nan() { 0.0 } else { ((x - self.centre) / self.scale) as f32 }
    }

    /// The value that scales to `scaled`.
    pub fn undo(self, scaled: f32) -> f64 {
        f64::from(scaled) * self.scale + self.centre
    }

    /// Whether the values were small enough for their squares to fit in f64.
    pub(crate) fn is_finite(self) -> bool {
        self.centre.is_finite() && self.scale.is_finite()
    }
}
