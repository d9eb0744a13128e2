//! The rows that a run visits.

use std::ops::Range;

use candle_core::Tensor;
use rushlight_autograd::random::Key;

use crate::graph::mismatch;
use crate::{Backend, Result};

/// Row numbers on a device, which a run takes one batch after another.
#[derive(Clone, Debug)]
pub struct Order {
    pub(crate) rows: Tensor,
    /// The data must have at least this many rows.
    pub(crate) rows_needed: usize,
}

impl Order {
    /// These rows, in this order.
    pub fn new(rows: Vec<u32>, backend: &Backend) -> Result<Self> {
        let Some(&last) = rows.iter().max() else {
            return mismatch("a run needs at least one row".to_owned());
        };
        let count = rows.len();
        let rows = Tensor::from_vec(rows, count, backend.device())?;
        Ok(Self { rows, rows_needed: last as usize + 1 })
    }

    /// The rows 0, 1, ... `count` - 1.
    pub fn sequential(count: usize, backend: &Backend) -> Result<Self> {
        Self::new(first_rows(count)?, backend)
    }

    /// The same rows in a random order that `seed` fixes.
    pub fn shuffled(count: usize, seed: u64, backend: &Backend) -> Result<Self> {
        let mut rows = first_rows(count)?;
        Key::new(seed, 0, 0).shuffle(&mut rows);
        Self::new(rows, backend)
    }

    /// The number of rows visited.
    pub fn count(&self) -> usize {
        self.rows.elem_count()
    }

    /// A stretch of this order, without a copy.
    pub fn slice(&self, range: Range<usize>) -> Result<Self> {
        if range.is_empty() || range.end > self.count() {
            return mismatch(format!("{range:?} is not a part of {} rows", self.count()));
        }
        Ok(Self { rows: self.rows.narrow(0, range.start, range.len())?, ..*self })
    }
}

fn first_rows(count: usize) -> Result<Vec<u32>> {
    match u32::try_from(count) {
        Ok(count) => Ok((0..count).collect()),
        Err(_) => mismatch(format!("a run takes fewer than 2^32 rows, not {count}")),
    }
}
