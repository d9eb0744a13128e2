//! Ops that pick elements by the numbers in another tensor.
//!
//! Indices are floats like everything else. One that names no element gives NaN.

use crate::Tensor;
use crate::axes::{MOST_ENTRIES, or_carry};
use crate::graph::{Axis, Op};

impl Tensor {
    /// The rows that `indices` name, as `self[indices]` in NumPy: an `[n, d]` table and `[a, b]`
    /// indices give `[a, b, d]`.
    #[track_caller]
    pub fn lookup(&self, indices: &Self) -> Self {
        match self.0.axes.split_first() {
            Some((entries, entry)) if entries.size <= MOST_ENTRIES => {
                Self::record(Op::Lookup, &[self, indices], [&indices.0.axes, entry].concat())
            }
            _ => {
                let reason =
                    format!("a table has from 1 to 2^24 rows, and this is {:?}", self.shape());
                Self::reject("lookup", &[self, indices], reason)
            }
        }
    }

    /// The elements that `indices` name along `axis`, as `torch.gather`. The other axes of the two
    /// must be equal.
    #[track_caller]
    pub fn gather(&self, axis: isize, indices: &Self) -> Self {
        let (index, shape) = (or_carry!(self.numbered_axis("gather", axis)), self.shape());
        let differs = |other: usize| other != index && shape[other] != indices.shape()[other];
        if indices.shape().len() != shape.len() || (0..shape.len()).any(differs) {
            let reason =
                format!("{shape:?} and the indices, {:?}, differ off axis {axis}", indices.shape());
            return Self::reject("gather", &[indices], reason);
        }
        let picked = if indices.shape()[index] == 1 {
            // A mask keeps rows apart, so that picking each row's class fuses with the loss.
            indices.eq(self.positions_along(index)).select(self, 0.0).sum_keepdim(axis)
        } else {
            let along =
                |other| if other == index { indices.clone() } else { self.positions_along(other) };
            let flat = (0..shape.len())
                .fold(Self::from(0.0), |flat, other| flat * shape[other] as f64 + along(other));
            self.regroup(vec![Axis::fixed(self.element_count())]).lookup(&flat)
        };
        indices.is_index(shape[index]).select(picked, f64::NAN)
    }

    /// 1 where this is one of 0, 1, ... `count` - 1, and 0 elsewhere.
    fn is_index(&self, count: usize) -> Self {
        self.eq(self.floor()) * self.gt(-1.0) * self.lt(count as f64)
    }

    /// The reverse of [`lookup`](Self::lookup): each row of a table is the sum of the entries of
    /// this tensor whose index names it.
    pub(crate) fn scatter(&self, indices: &Self, table: &Self) -> Self {
        Self::record(Op::Scatter, &[self, indices], table.0.axes.clone())
    }
}
