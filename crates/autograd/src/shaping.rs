//! Ops that move or combine elements across axes: views, reductions and the matrix product.

use crate::Tensor;
use crate::graph::{Axis, Op, Reduction};
use crate::pointwise::broadcast;
use crate::tensor::{element_count, fixed_axes};

impl Tensor {
    /// The matrix product: `[m, k]` by `[k, n]` gives `[m, n]`.
    #[track_caller]
    pub fn matmul(&self, right: &Self) -> Self {
        match (self.shape(), right.shape()) {
            ([_, k], [same, _]) if k == same => {
                self.live_along(&[1], 0.0).product(&right.live_along(&[0], 0.0))
            }
            (a, b) => {
                let reason = format!("{a:?} by {b:?} is not [m, k] by [k, n]");
                Self::reject("matmul", &[self, right], reason)
            }
        }
    }

    /// The sum over `axes`, each of which stays with size 1.
    #[track_caller]
    pub fn sum(&self, axes: &[usize]) -> Self {
        self.live_along(axes, 0.0).reduce("sum", Reduction::Sum, axes)
    }

    /// The largest element over `axes`, each of which stays with size 1. Ties share the gradient.
    #[track_caller]
    pub fn max(&self, axes: &[usize]) -> Self {
        self.live_along(axes, f64::NEG_INFINITY).reduce("max", Reduction::Max, axes)
    }

    /// The mean over `axes`, each of which stays with size 1.
    #[track_caller]
    pub fn mean(&self, axes: &[usize]) -> Self {
        let reduced = self.0.axes.iter().enumerate().filter(|(index, _)| axes.contains(index));
        let count = reduced.fold(Self::from(1.0), |count, (_, axis)| match axis.batch {
            true => count * Self::leaf(Op::LiveRows, &[]),
            false => count * axis.size as f64,
        });
        self.sum(axes) / count
    }

    /// The sum of all elements, as a scalar.
    pub fn sum_all(&self) -> Self {
        self.sum(&self.all_axes()).reshape(&[])
    }

    /// The mean of all elements, as a scalar.
    pub fn mean_all(&self) -> Self {
        self.mean(&self.all_axes()).reshape(&[])
    }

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
        Self::record(Op::Reshape, &[self], axes)
    }

    /// This tensor with two axes swapped.
    #[track_caller]
    pub fn transpose(&self, a: usize, b: usize) -> Self {
        let mut axes = self.0.axes.clone();
        if a.max(b) >= axes.len() {
            let reason = format!("{:?} has no axis {}", self.shape(), a.max(b));
            return Self::reject("transpose", &[self], reason);
        }
        axes.swap(a, b);
        Self::record(Op::Transpose(a, b), &[self], axes)
    }

    /// The transpose of a matrix.
    #[track_caller]
    pub fn t(&self) -> Self {
        self.transpose(0, 1)
    }

    /// This tensor repeated to fill `shape`.
    #[track_caller]
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        match broadcast([&self.0.axes[..], &fixed_axes(shape)]) {
            Some(axes) if axes.iter().map(|axis| &axis.size).eq(shape) => {
                Self::record(Op::Broadcast, &[self], axes)
            }
            _ => {
                let reason = format!("{:?} does not stretch to {shape:?}", self.shape());
                Self::reject("broadcast_to", &[self], reason)
            }
        }
    }

    /// The matrix product over every row, live or not. Shapes are the caller's concern.
    pub(crate) fn product(&self, right: &Self) -> Self {
        let outer = self.0.axes.first().into_iter().chain(right.0.axes.last());
        Self::record(Op::Matmul, &[self, right], outer.copied().collect())
    }

    /// A reduction over every row, live or not.
    #[track_caller]
    pub(crate) fn reduce(&self, name: &'static str, how: Reduction, over: &[usize]) -> Self {
        let mut axes = self.0.axes.clone();
        for &axis in over {
            if axis >= axes.len() {
                let reason = format!("{:?} has no axis {axis}", self.shape());
                return Self::reject(name, &[self], reason);
            }
            axes[axis] = Axis::fixed(1);
        }
        Self::record(Op::Reduce(how), &[self], axes)
    }

    /// This tensor with `filler` in the rows that a short batch leaves without data, along those
    /// of `axes` that are batch axes. Gradients then vanish on those rows with no further help.
    fn live_along(&self, axes: &[usize], filler: f64) -> Self {
        let batch_axes = axes.iter().filter(|&&axis| self.0.is_batch_axis(axis));
        batch_axes.fold(self.clone(), |masked, &axis| {
            let mut along = vec![Axis::fixed(1); self.shape().len()];
            along[axis] = self.0.axes[axis];
            let row = Self::record(Op::Arange, &[], along);
            row.lt(Self::leaf(Op::LiveRows, &[])).select(masked, filler)
        })
    }

    fn all_axes(&self) -> Vec<usize> {
        (0..self.shape().len()).collect()
    }
}
