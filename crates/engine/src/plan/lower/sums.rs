//! Lowers products and reductions.

use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Node, Op, Reduction};

use super::Lowering;
use super::views::strides;
use crate::plan::value::{Shape, ValueId, row_axes};
use crate::plan::{Head, Operand, SEGMENT, Stride, View, Work};

/// A longer column sum is made in two rounds, for parallelism and for accuracy.
const LONGEST_COLUMN_SUM: usize = 1024;
const TERMS_IN_FIRST_ROUND: usize = 256;

pub fn sums_over_batch(tensor: &Tensor) -> bool {
    let node = Node::of(tensor);
    let batch_axis = |input: usize, axis| Node::of(&node.inputs[input]).is_batch_axis(axis);
    match node.op {
        Op::Matmul if tensor.shape().len() == 2 => batch_axis(0, 1) || batch_axis(1, 0),
        Op::Reduce(Reduction::Sum) => batch_axis(0, 0) && !node.is_batch_axis(0),
        _ => false,
    }
}

impl Lowering<'_> {
    /// The matrix `product`, or if `flipped` its transpose, as `(AB)ᵀ = BᵀAᵀ`.
    pub(super) fn matmul(&mut self, product: &Tensor, flipped: bool, shape: Shape) -> ValueId {
        let factors = &Node::of(product).inputs;
        let depth = factors[0].shape()[1];
        let left = self.operand(&factors[usize::from(flipped)], flipped);
        let right = self.operand(&factors[usize::from(!flipped)], flipped);
        let head = Head::Matmul(left, right);
        if sums_over_batch(product)
            && (left.transposed && !right.transposed)
            && let Some(sum) = self.partial_sum(&head, shape)
        {
            return sum;
        }
        let by_rows = shape.by_row && !left.transposed;
        let work = self.target.product_work(shape.rows, shape.cols, depth, by_rows);
        let product = self.head(shape, head, work);
        if work == Work::Library { self.copy(product, shape) } else { product }
    }

    fn operand(&mut self, mut factor: &Tensor, mut transposed: bool) -> Operand {
        while let Node { op: Op::Transpose(a, b), inputs, .. } = Node::of(factor) {
            transposed ^= a != b;
            factor = &inputs[0];
        }
        Operand { matrix: self.matrix(factor), transposed }
    }

    pub(super) fn stacked_matmul(&mut self, product: &Tensor) -> ValueId {
        let (shape, factors) = (product.shape(), &Node::of(product).inputs);
        let (row, col) = (shape.len() - 2, shape.len() - 1);
        let view = |(factor, summed): (&Tensor, usize)| {
            let mut kept = strides(factor.shape());
            let terms =
                std::mem::replace(&mut kept[summed], Stride { size: shape[summed], step: 0 });
            View { source: self.matrix(factor), start: 0, kept, reduced: vec![terms] }
        };
        let views = factors.iter().zip([col, row]).map(view).collect();
        self.strided(views, Reduction::Sum, Shape::of(product))
    }

    /// First within each row, and then across the rows.
    pub(super) fn reduce(&mut self, how: Reduction, input: &Tensor, result: &Tensor) -> ValueId {
        let (from, to) = (Shape::of(input), Shape::of(result));
        let within_rows = Shape { cols: to.cols, ..from };
        let mut value = self.matrix(input);
        if to.cols == 1 {
            while let cols @ 2.. = self.values[value].shape.cols {
                let shape = Shape { cols: cols.div_ceil(SEGMENT), ..from };
                value = self.head(shape, Head::RowReduce(how, value), shape.work());
            }
        } else if to.cols < from.cols {
            let (mut kept, mut reduced) = (strides(input.shape()), Vec::new());
            let axes = kept.iter_mut().zip(result.shape()).skip(row_axes(input));
            for (axis, _) in axes.filter(|(_, size)| **size == 1) {
                reduced.push(std::mem::replace(axis, Stride { size: 1, step: 0 }));
            }
            value = self.strided(
                vec![View { source: value, start: 0, kept, reduced }],
                how,
                within_rows,
            );
        }
        match how {
            Reduction::Sum if to.rows < from.rows || sums_over_batch(result) => {
                self.column_sum(value, from, to)
            }
            Reduction::Max if to.rows < from.rows => {
                let axes = strides(&[from.rows, to.cols]);
                let view =
                    View { source: value, start: 0, kept: vec![axes[1]], reduced: vec![axes[0]] };
                self.strided(vec![view], how, to)
            }
            _ => value,
        }
    }

    /// The sum over ranks of the one of `parts` with this index.
    pub(super) fn exchange(&mut self, parts: &[Tensor], index: usize) -> ValueId {
        let all: Vec<_> = parts.iter().map(|part| self.computed(part, Shape::of(part))).collect();
        let shape = Shape::of(&parts[index]);
        let sum = self.head(shape, Head::Exchange { part: all[index], all }, Work::Exchange);
        self.copy(sum, shape)
    }

    fn column_sum(&mut self, mut value: ValueId, from: Shape, to: Shape) -> ValueId {
        let to = Shape::whole(1, to.cols);
        if from.by_row
            && let Some(sum) = self.partial_sum(&Head::ColumnSum(value), to)
        {
            return sum;
        }
        let mut rows = from.rows;
        // Many columns are parallel enough by themselves.
        while rows > LONGEST_COLUMN_SUM * (to.cols / 64).clamp(1, 16) {
            rows = rows.div_ceil(TERMS_IN_FIRST_ROUND);
            value = self.head(Shape { rows, ..to }, Head::ColumnSum(value), Work::Tiles);
        }
        self.head(to, Head::ColumnSum(value), Work::Tiles)
    }

    /// A sum over the batch as the total of each group's share, if the rows are dealt into groups.
    fn partial_sum(&mut self, sum: &Head, shape: Shape) -> Option<ValueId> {
        let stacked = Shape::whole(self.groups? * shape.rows, shape.cols);
        let shares = self.head(stacked, sum.clone(), Work::Partial);
        Some(self.head(shape, Head::ColumnSum(shares), Work::Tiles))
    }
}
