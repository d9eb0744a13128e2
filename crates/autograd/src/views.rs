//! Ops that move elements without changing them.

use std::ops::{Bound, RangeBounds};

use crate::axes::or_carry;
use crate::graph::{Axis, Op};
use crate::pointwise::broadcast;
use crate::tensor::{element_count, fixed_axes};
use crate::{Error, Result, Tensor};

impl Tensor {
    /// The same elements in another shape, which must keep a batch axis whole.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Self {
        let from = self.shape();
        if element_count(shape) != Some(self.element_count()) {
            return Self::reject("reshape", &[self], format!("{from:?} does not fill {shape:?}"));
        }
        let mut axes = fixed_axes(shape);
        for old in (0..from.len()).filter(|&axis| self.0.is_batch_axis(axis)) {
            let place = |shape: &[usize], axis| (element_count(&shape[..axis]), shape[axis]);
            match (0..shape.len()).find(|&new| place(shape, new) == place(from, old)) {
                Some(new) => axes[new].batch = true,
                None => {
                    let reason = format!("{from:?} to {shape:?} splits or merges the batch axis");
                    return Self::reject("reshape", &[self], reason);
                }
            }
        }
        self.regroup(axes)
    }

    /// The axes from `first` on, merged into one.
    #[track_caller]
    pub fn flatten(&self, first: isize) -> Self {
        let (kept, merged) = self.shape().split_at(or_carry!(self.axis("flatten", first)));
        self.reshape(&[kept, &[merged.iter().product()]].concat())
    }

    /// A new axis of size 1, which is `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(&self, axis: isize) -> Self {
        let mut axes = [&self.0.axes[..], &[Axis::fixed(1)]].concat();
        let index = or_carry!(self.regroup(axes.clone()).axis("unsqueeze", axis));
        axes[index..].rotate_right(1);
        self.regroup(axes)
    }

    /// This tensor without `axis`, which has size 1.
    #[track_caller]
    pub fn squeeze(&self, axis: isize) -> Self {
        let mut axes = self.0.axes.clone();
        if axes.remove(or_carry!(self.axis("squeeze", axis))).size != 1 {
            return Self::reject(
                "squeeze",
                &[],
                format!("axis {axis} of {:?} is not 1", self.shape()),
            );
        }
        self.regroup(axes)
    }

    /// This tensor with two axes swapped.
    #[track_caller]
    pub fn transpose(&self, a: isize, b: isize) -> Self {
        self.swap(or_carry!(self.axis("transpose", a)), or_carry!(self.axis("transpose", b)))
    }

    /// This tensor with its last two axes swapped.
    #[track_caller]
    pub fn t(&self) -> Self {
        self.transpose(-2, -1)
    }

    /// This tensor repeated to fill `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        match broadcast([&self.0.axes[..], &fixed_axes(shape)]) {
            Some(axes) if axes.iter().map(|axis| &axis.size).eq(shape) => self.stretch(axes),
            _ => {
                let reason = format!("{:?} does not stretch to {shape:?}", self.shape());
                Self::reject("broadcast_to", &[self], reason)
            }
        }
    }

    /// The part within `range` along `axis`, which is not the batch axis.
    #[track_caller]
    pub fn slice(&self, axis: isize, range: impl RangeBounds<usize>) -> Self {
        let axis = or_carry!(self.fixed_axis("slice", axis));
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.shape()[axis],
        };
        if start >= end || end > self.shape()[axis] {
            let reason =
                format!("{start}..{end} is not a part of axis {axis} of {:?}", self.shape());
            return Self::reject("slice", &[], reason);
        }
        self.cut(axis, start, end - start)
    }

    /// The part at `index` along `axis`, without that axis.
    #[track_caller]
    pub fn at(&self, axis: isize, index: usize) -> Self {
        self.slice(axis, index..=index).squeeze(axis)
    }

    /// The elements moved `shift` places along `axis`, wrapping round.
    #[track_caller]
    pub fn roll(&self, axis: isize, shift: isize) -> Self {
        let size = self.shape()[or_carry!(self.fixed_axis("roll", axis))];
        match size - shift.rem_euclid(size as isize) as usize {
            cut if cut == size => self.clone(),
            cut => Self::cat(&[self.slice(axis, cut..), self.slice(axis, ..cut)], axis),
        }
    }

    /// `parts` joined along `axis`, which is not the batch axis. Their other axes must be equal.
    #[track_caller]
    pub fn cat(parts: &[Self], axis: isize) -> Self {
        let Some(first) = parts.first() else {
            return Self::reject("cat", &[], "there are no parts".to_owned());
        };
        let index = or_carry!(first.axis("cat", axis));
        let others = |part: &Self| [&part.shape()[..index], &part.shape()[index + 1..]].concat();
        for part in parts {
            or_carry!(part.fixed_axis("cat", axis));
            if part.shape().len() != first.shape().len() || others(part) != others(first) {
                let reason =
                    format!("{:?} and {:?} differ off axis {axis}", first.shape(), part.shape());
                return Self::reject("cat", &[], reason);
            }
        }
        Self::join(&parts.iter().collect::<Vec<_>>(), index)
    }

    /// `parts`, of one shape, side by side along a new `axis`.
    #[track_caller]
    pub fn stack(parts: &[Self], axis: isize) -> Self {
        Self::cat(&parts.iter().map(|part| part.unsqueeze(axis)).collect::<Vec<_>>(), axis)
    }

    /// Positions along a batch axis mean nothing in a short batch.
    #[track_caller]
    fn fixed_axis(&self, op: &'static str, axis: isize) -> Result<usize> {
        match self.axis(op, axis)? {
            index if self.0.is_batch_axis(index) => Err(Error::invalid(
                op,
                format!("axis {axis} of {:?} is the batch axis", self.shape()),
            )),
            index => Ok(index),
        }
    }
}

/// The bare ops. Their arguments are the caller's concern.
impl Tensor {
    pub(crate) fn regroup(&self, axes: Vec<Axis>) -> Self {
        Self::record(Op::Reshape, &[self], axes)
    }

    pub(crate) fn stretch(&self, axes: Vec<Axis>) -> Self {
        Self::record(Op::Broadcast, &[self], axes)
    }

    pub(crate) fn swap(&self, a: usize, b: usize) -> Self {
        let mut axes = self.0.axes.clone();
        axes.swap(a, b);
        Self::record(Op::Transpose(a, b), &[self], axes)
    }

    pub(crate) fn cut(&self, axis: usize, start: usize, size: usize) -> Self {
        Self::record(Op::Slice { axis, start }, &[self], self.resized(axis, size))
    }

    pub(crate) fn join(parts: &[&Self], axis: usize) -> Self {
        let size = parts.iter().fold(0_usize, |size, part| size.saturating_add(part.shape()[axis]));
        let each: Vec<_> = parts.iter().map(|part| part.resized(axis, size)).collect();
        let axes = broadcast(each.iter().map(Vec::as_slice)).expect("the other axes are equal");
        Self::record(Op::Concat(axis), parts, axes)
    }

    /// This tensor's axes, with one of them at another size.
    pub(crate) fn resized(&self, axis: usize, size: usize) -> Vec<Axis> {
        let mut axes = self.0.axes.clone();
        axes[axis] = Axis::fixed(size);
        axes
    }
}
