//! What a graph needs when several processes, or *ranks*, each take some rows of every batch.
//!
//! Each records the graph for its own share. The count of live rows is the whole batch's, and positions
//! along the batch axis start at the share's first row. So a mean over the batch gives a rank's part of
//! the whole mean, however unequal the shares are, and the parts need only be added up.

use std::sync::Arc;

use crate::Tensor;
use crate::graph::Op;

/// Fills its second argument with the sum of every rank's first. All ranks call it together.
pub type AllReduce = Arc<dyn Fn(&[f32], &mut [f32]) + Send + Sync>;

/// The sum of each of `parts` over all the ranks, in one exchange. No gradient flows through it.
pub fn sum_over_ranks(parts: &[Tensor]) -> Vec<Tensor> {
    let all: Vec<_> = parts.iter().collect();
    let sum = |(index, part): (_, &Tensor)| {
        Tensor::record(Op::SumOverRanks(index), &all, part.0.axes.clone())
    };
    parts.iter().enumerate().map(sum).collect()
}
