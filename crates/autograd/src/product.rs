//! The matrix product.

use crate::Tensor;
use crate::graph::{Axis, Op};
use crate::pointwise::broadcast;

impl Tensor {
    /// The matrix product, as in NumPy: `[..., m, k]` by `[..., k, n]` gives `[..., m, n]`. Leading
    /// axes broadcast, and a vector is a row on the left and a column on the right.
    #[track_caller]
    pub fn matmul(&self, right: &Self) -> Self {
        let (a, b) = (&self.0.axes[..], &right.0.axes[..]);
        let misfit = Self::reject(
            "matmul",
            &[self, right],
            format!("{:?} by {:?} is not [..., m, k] by [..., k, n]", self.shape(), right.shape()),
        );
        let inner = b.len().saturating_sub(2);
        if a.is_empty() || a.last().map(|k| k.size) != b.get(inner).map(|k| k.size) {
            return misfit;
        }
        let (left, right) = (self.live_along(&[a.len() - 1], 0.0), right.live_along(&[inner], 0.0));
        match (a, b) {
            ([_, _], [_, _]) => left.product(&right),
            (_, [_]) => left.matmul(&right.unsqueeze(1)).squeeze(-1),
            ([_], _) => left.unsqueeze(0).matmul(&right).squeeze(-2),
            ([rows @ .., k], [_, n]) => {
                let flat = left.regroup(vec![Axis::fixed(left.element_count() / k.size), *k]);
                flat.product(&right).regroup([rows, &[*n]].concat())
            }
            _ => {
                let ((a_lead, a_own), (b_lead, b_own)) =
                    (a.split_at(a.len() - 2), b.split_at(inner));
                let Some(lead) = broadcast([a_lead, b_lead]) else { return misfit };
                left.stretch([&lead, a_own].concat())
                    .product(&right.stretch([&lead, b_own].concat()))
            }
        }
    }

    /// The product over every row, live or not, of tensors with the same leading axes.
    pub(crate) fn product(&self, right: &Self) -> Self {
        let outer = self.0.axes.iter().take(self.shape().len().saturating_sub(1));
        Self::record(
            Op::Matmul,
            &[self, right],
            outer.chain(right.0.axes.last()).copied().collect(),
        )
    }
}
