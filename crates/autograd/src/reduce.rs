//! Reductions, and the functions built on them.
//!
//! Along a batch axis they see only the rows that hold data.

use crate::axes::or_carry;
use crate::graph::{Axis, Op, Reduction};
use crate::{Axes, Tensor};

/// Defines a reduction in both forms from a function of a tensor and its checked axes.
macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident, $keepdim:ident: $function:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, axes: impl Axes) -> Self {
            let axes = or_carry!(self.axes(stringify!($name), axes));
            $function(self, &axes).without_axes(&axes)
        }

        #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), with the axes left at size 1.")]
        #[track_caller]
        pub fn $keepdim(&self, axes: impl Axes) -> Self {
            $function(self, &or_carry!(self.axes(stringify!($keepdim), axes)))
        }
    )*};
}

impl Tensor {
    reductions! {
        /// The sum over `axes`.
        sum, sum_keepdim: Self::sum_over;
        /// The mean over `axes`.
        mean, mean_keepdim: Self::mean_over;
        /// The largest element over `axes`. Ties share the gradient.
        max, max_keepdim: Self::max_over;
        /// The smallest element over `axes`. Ties share the gradient.
        min, min_keepdim: |x: &Self, axes| -(-x).max_over(axes);
        /// The mean squared distance from the mean over `axes`, with no correction for bias.
        var, var_keepdim: |x: &Self, axes| (x - x.mean_over(axes)).square().mean_over(axes);
        /// `log Σ e^x` over `axes`, without overflow.
        logsumexp, logsumexp_keepdim: |x: &Self, axes| {
            let largest = x.max_over(axes).detach();
            (x - &largest).exp().sum_over(axes).log() + largest
        };
    }

    /// `e^x / Σ e^x` along `axis`.
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Self {
        let powers = (self - self.max_keepdim(axis).detach()).exp();
        &powers / powers.sum_keepdim(axis)
    }

    /// The logarithm of [`softmax`](Self::softmax), without overflow.
    #[track_caller]
    pub fn log_softmax(&self, axis: isize) -> Self {
        let shifted = self - self.max_keepdim(axis).detach();
        &shifted - shifted.exp().sum_keepdim(axis).log()
    }

    /// The position along `axis` of the first largest element.
    #[track_caller]
    pub fn argmax(&self, axis: isize) -> Self {
        let index = or_carry!(self.numbered_axis("argmax", axis));
        let is_largest = self.eq(self.max_keepdim(axis));
        is_largest.select(self.positions_along(index), f64::INFINITY).min(axis)
    }

    /// The number of elements that a reduction over `axes` takes in, as a scalar.
    #[track_caller]
    pub fn count(&self, axes: impl Axes) -> Self {
        self.count_over(&or_carry!(self.axes("count", axes)))
    }

    fn sum_over(&self, axes: &[usize]) -> Self {
        self.live_along(axes, 0.0).reduce(Reduction::Sum, axes)
    }

    fn mean_over(&self, axes: &[usize]) -> Self {
        self.sum_over(axes) / self.count_over(axes)
    }

    fn max_over(&self, axes: &[usize]) -> Self {
        self.live_along(axes, f64::NEG_INFINITY).reduce(Reduction::Max, axes)
    }

    fn count_over(&self, axes: &[usize]) -> Self {
        axes.iter().fold(Self::from(1.0), |count, &axis| match self.0.axes[axis] {
            Axis { batch: true, .. } => count * Self::leaf(Op::LiveRows, &[]),
            Axis { size, .. } => count * size as f64,
        })
    }

    /// A reduction over every row, live or not, that leaves the axes at size 1.
    pub(crate) fn reduce(&self, how: Reduction, over: &[usize]) -> Self {
        let kept = |(index, &axis)| if over.contains(&index) { Axis::fixed(1) } else { axis };
        Self::record(Op::Reduce(how), &[self], self.0.axes.iter().enumerate().map(kept).collect())
    }

    /// This tensor with `filler` in the rows that a short batch leaves without data, along those
    /// of `axes` that are batch axes. Gradients then vanish on those rows with no further help.
    pub(crate) fn live_along(&self, axes: &[usize], filler: f64) -> Self {
        let batch_axes = axes.iter().filter(|&&axis| self.0.is_batch_axis(axis));
        batch_axes.fold(self.clone(), |masked, &axis| {
            self.positions_along(axis).lt(Self::leaf(Op::LiveRows, &[])).select(masked, filler)
        })
    }

    /// Each element's index along `axis`, in a shape that broadcasts with this tensor.
    pub(crate) fn positions_along(&self, axis: usize) -> Self {
        let mut along = vec![Axis::fixed(1); self.shape().len()];
        along[axis] = self.0.axes[axis];
        Self::record(Op::Arange, &[], along)
    }

    fn without_axes(&self, gone: &[usize]) -> Self {
        let kept = self.0.axes.iter().enumerate().filter(|(index, _)| !gone.contains(index));
        self.regroup(kept.map(|(_, &axis)| axis).collect())
    }
}
