//! Lowers the ops that move elements.

use std::ops::Range;

use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Node, Op, Reduction};

use super::Lowering;
use crate::plan::value::{Definition, Shape, Value, ValueId, row_axes};
use crate::plan::{Concat, Head, Part, Stride, Strided, Uniform, View, Work};

impl Lowering<'_> {
    /// `input` as a matrix that repeats along its rows or columns to fill `result`.
    pub(super) fn stretched(&mut self, mut input: &Tensor, result: &Tensor) -> ValueId {
        while let Node { op: Op::Broadcast, inputs, .. } = Node::of(input) {
            input = &inputs[0];
        }
        let (full, shape, split) = (result.shape(), Shape::of(result), row_axes(result));
        let mut own = vec![1; full.len() - input.shape().len()];
        own.extend(input.shape());
        let extent = |axes: Range<usize>| {
            let size: usize = own[axes.clone()].iter().product();
            (size == 1 || own[axes.clone()] == full[axes]).then_some(size)
        };
        if let (Some(rows), Some(cols)) = (extent(0..split), extent(split..full.len())) {
            let by_row = shape.by_row && rows == shape.rows;
            return self.shaped(input, Shape { rows, cols, by_row });
        }
        let repeat = |(axis, &size): (Stride, _)| match axis.size {
            1 => Stride { size, step: 0 },
            _ => axis,
        };
        let mut kept: Vec<_> = strides(&own).into_iter().zip(full).map(repeat).collect();
        if own[0] < shape.rows {
            // The reader can repeat one row for itself.
            kept.remove(0);
            return self.view(input, 0, kept, Shape::whole(1, shape.cols));
        }
        self.view(input, 0, kept, shape)
    }

    pub(super) fn transpose(
        &mut self,
        input: &Tensor,
        a: usize,
        b: usize,
        shape: Shape,
    ) -> ValueId {
        if a == b {
            return self.value(input);
        }
        if let (Op::Matmul, [_, _]) = (&Node::of(input).op, input.shape()) {
            return self.matmul(input, true, shape);
        }
        let mut kept = strides(input.shape());
        kept.swap(a, b);
        self.view(input, 0, kept, shape)
    }

    pub(super) fn slice(
        &mut self,
        input: &Tensor,
        axis: usize,
        start: usize,
        result: &Tensor,
    ) -> ValueId {
        let mut kept = strides(input.shape());
        kept[axis].size = result.shape()[axis];
        self.view(input, start * kept[axis].step, kept, Shape::of(result))
    }

    pub(super) fn concat(&mut self, axis: usize, result: &Tensor) -> ValueId {
        let (mut parts, mut period) = (Vec::new(), 0);
        for input in &Node::of(result).inputs {
            let span = period..period + input.shape()[axis..].iter().product::<usize>();
            period = span.end;
            let is_zeros = matches!(Node::of(input), Node { op: Op::Broadcast, inputs, .. }
                if matches!(Node::of(&inputs[0]).op, Op::Literal(0.0)));
            if !is_zeros {
                parts.push(Part { source: self.matrix(input), span });
            }
        }
        let (shape, keeps_rows) = (Shape::of(result), axis > 0);
        let work = if keeps_rows { shape.work() } else { Work::Tiles };
        self.head(shape, Head::Concat(Concat { parts, period, keeps_rows }), work)
    }

    pub(super) fn lookup(&mut self, table: &Tensor, indices: &Tensor, shape: Shape) -> ValueId {
        let (width, entries) = (table.element_count() / table.shape()[0], self.value(table));
        // A schedule in a table is a scalar like any other, and needs no phase of its own.
        if let Value { definition: Definition::Stored(stored), shape: Shape { rows: 1, .. } } =
            self.values[entries]
            && !self.graph.is_updated(stored)
            && width == 1
            && self.is_uniform(self.value(indices))
        {
            return self.uniform(Uniform::Lookup(entries, self.value(indices)));
        }
        let work = if Shape::of(indices).by_row { Work::Rows } else { Work::Tiles };
        let head =
            Head::Lookup { table: self.in_memory(entries), indices: self.matrix(indices), width };
        self.head(shape, head, work)
    }

    pub(super) fn scatter(
        &mut self,
        entries: &Tensor,
        indices: &Tensor,
        table: &Tensor,
    ) -> ValueId {
        let shape = Shape::whole(table.shape()[0], table.element_count() / table.shape()[0]);
        let head = Head::Scatter { entries: self.matrix(entries), indices: self.matrix(indices) };
        self.head(shape, head, Work::Tiles)
    }

    /// `tensor`'s elements as a matrix of this size.
    pub(super) fn shaped(&mut self, tensor: &Tensor, shape: Shape) -> ValueId {
        let value = self.value(tensor);
        match &self.values[value] {
            found if found.shape.size() == shape.size() => value,
            Value { definition: positions @ Definition::Position { .. }, .. } => {
                self.add(shape, positions.clone())
            }
            _ => self.view(tensor, 0, strides(&[tensor.element_count()]), shape),
        }
    }

    fn view(&mut self, input: &Tensor, start: usize, kept: Vec<Stride>, shape: Shape) -> ValueId {
        let source = self.in_memory(self.value(input));
        self.strided(vec![View { source, start, kept, reduced: vec![] }], Reduction::Sum, shape)
    }

    pub(super) fn strided(
        &mut self,
        mut views: Vec<View>,
        reduction: Reduction,
        shape: Shape,
    ) -> ValueId {
        let keeps_rows = views.iter().all(|view| {
            let source = self.values[view.source].shape;
            let along_rows = Stride { size: shape.rows, step: source.cols };
            let reach = view
                .kept
                .iter()
                .skip(1)
                .chain(&view.reduced)
                .map(|axis| (axis.size - 1) * axis.step);
            source.rows == shape.rows
                && view.kept.first() == Some(&along_rows)
                && view.start + reach.sum::<usize>() < source.cols
        });
        views.iter_mut().for_each(|view| view.kept.retain(|axis| axis.size > 1));
        let work = if keeps_rows { shape.work() } else { Work::Tiles };
        self.head(shape, Head::Strided(Strided { views, reduction, keeps_rows }), work)
    }
}

/// The row-major strides of `shape`.
pub fn strides(shape: &[usize]) -> Vec<Stride> {
    let stride =
        |axis: usize| Stride { size: shape[axis], step: shape[axis + 1..].iter().product() };
    (0..shape.len()).map(stride).collect()
}
