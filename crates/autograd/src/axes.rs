//! Naming axes, from the front or, with negative numbers, from the back.

use std::ops::RangeFull;

use crate::{Error, Result, Tensor};

/// Beyond this, not every index is an f32.
pub(crate) const MOST_ENTRIES: usize = 1 << 24;

/// The axes of a reduction: one (`-1`), several (`[0, 2]`) or all (`..`).
pub trait Axes {
    /// The axes, for a tensor of this rank.
    fn list(self, rank: usize) -> Vec<isize>;
}

impl Axes for isize {
    fn list(self, _: usize) -> Vec<isize> {
        vec![self]
    }
}

impl<const N: usize> Axes for [isize; N] {
    fn list(self, _: usize) -> Vec<isize> {
        self.into()
    }
}

impl Axes for &[isize] {
    fn list(self, _: usize) -> Vec<isize> {
        self.into()
    }
}

impl Axes for RangeFull {
    fn list(self, rank: usize) -> Vec<isize> {
        (0..rank as isize).collect()
    }
}

impl Tensor {
    /// The index from the front of `axis`, for the op with this name.
    #[track_caller]
    pub(crate) fn axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        self.check()?;
        let rank = self.shape().len();
        let index = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
        let missing = Error::invalid(op, format!("{:?} has no axis {axis}", self.shape()));
        index.filter(|&index| index < rank).ok_or(missing)
    }

    /// As [`axis`](Self::axis), for an op that holds positions along it as numbers.
    #[track_caller]
    pub(crate) fn numbered_axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        let (index, shape) = (self.axis(op, axis)?, self.shape());
        if shape[index] > MOST_ENTRIES {
            return Err(Error::invalid(
                op,
                format!("axis {axis} of {shape:?} is longer than 2^24"),
            ));
        }
        Ok(index)
    }

    /// The indices of `axes`, in order and each once.
    #[track_caller]
    pub(crate) fn axes(&self, op: &'static str, axes: impl Axes) -> Result<Vec<usize>> {
        let mut indices = Vec::new();
        for axis in axes.list(self.shape().len()) {
            indices.push(self.axis(op, axis)?);
        }
        indices.sort_unstable();
        indices.dedup();
        Ok(indices)
    }
}

/// `?` for a function that returns a tensor: an error becomes a tensor that carries it.
macro_rules! or_carry {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => return Tensor::from(error),
        }
    };
}
pub(crate) use or_carry;
