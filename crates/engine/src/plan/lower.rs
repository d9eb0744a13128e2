//! From tensors of any rank to matrices: the first axis by all the others.
//!
//! Views cost nothing where their reader can absorb them, and equal values are made once.

use std::collections::HashMap;
use std::ops::Range;

use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Node, NodeId, Op, Primitive, Reduction};

use super::{Head, Operand, Sink, Stride, Strided, Target, Uniform, Work};
use crate::graph::StepGraph;

/// A longer column sum is made in two rounds, for parallelism and for accuracy.
const LONGEST_COLUMN_SUM: usize = 1024;
const TERMS_IN_FIRST_ROUND: usize = 256;

pub type ValueId = usize;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub shape: Shape,
    pub definition: Definition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub rows: usize,
    pub cols: usize,
    /// Whether the rows are those of the batch.
    pub by_row: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Definition {
    /// The constant or variable with this index.
    Stored(usize),
    Uniform(Uniform),
    /// Each element's row-major position, or a stream's random number there.
    Position(Option<u32>),
    Apply(Primitive, Vec<ValueId>),
    Head(Head, Work),
}

/// Values, each after those that it reads, and what the step does with them.
pub struct Lowered {
    pub batch: usize,
    pub groups: usize,
    pub values: Vec<Value>,
    pub stored: Vec<ValueId>,
    pub outputs: Vec<(ValueId, Sink)>,
    /// A stored value, and its replacement.
    pub updates: Vec<(ValueId, ValueId)>,
}

impl Shape {
    const SCALAR: Self = Self::whole(1, 1);

    const fn whole(rows: usize, cols: usize) -> Self {
        Self { rows, cols, by_row: false }
    }

    fn of(tensor: &Tensor) -> Self {
        let (first, others) = tensor.shape().split_at(row_axes(tensor));
        let by_row = Node::of(tensor).is_batch_axis(0);
        Self { rows: first.iter().product(), cols: others.iter().product(), by_row }
    }

    pub fn size(self) -> (usize, usize) {
        (self.rows, self.cols)
    }

    pub fn work(self) -> Work {
        if self.by_row { Work::Rows } else { Work::Tiles }
    }
}

/// How many leading axes become the rows: a vector is one row, unless it runs along the batch.
fn row_axes(tensor: &Tensor) -> usize {
    usize::from(tensor.shape().len() > 1 || Node::of(tensor).is_batch_axis(0))
}

impl Definition {
    pub fn reads(&self) -> Vec<ValueId> {
        match self {
            Self::Uniform(Uniform::Load(value)) => vec![*value],
            Self::Uniform(Uniform::Apply(_, values)) | Self::Apply(_, values) => values.clone(),
            Self::Head(head, _) => head.sources(),
            Self::Stored(_) | Self::Uniform(_) | Self::Position(_) => vec![],
        }
    }
}

pub fn lower(graph: &StepGraph, target: &dyn Target) -> Lowered {
    let sums: Vec<_> = graph.order.iter().filter(|x| sums_over_batch(x)).map(Shape::of).collect();
    let sums: Vec<_> = sums.into_iter().map(Shape::size).collect();
    let groups = target.partial_groups(graph.batch, &sums);
    let mut lowering =
        Lowering { target, groups, values: vec![], known: HashMap::new(), of: HashMap::new() };

    let stored: Vec<_> =
        (0..graph.stored.len()).map(|index| lowering.stored(graph, index)).collect();
    // Inputs come first, so that a phase asks for all its data before it waits for any.
    for (index, input) in graph.inputs.iter().enumerate() {
        let feed = lowering.head(Shape::of(&input.tensor), Head::Feed(index), Work::Rows);
        lowering.of.insert(Node::of(&input.tensor).id(), feed);
    }
    for tensor in &graph.order {
        if !lowering.of.contains_key(&Node::of(tensor).id()) {
            let value = lowering.lower(tensor);
            lowering.of.insert(Node::of(tensor).id(), value);
        }
    }

    let mut outputs = Vec::new();
    for (index, output) in graph.outputs.iter().enumerate() {
        let shape = Shape::of(output);
        let sink = if shape.by_row { Sink::OutputRows(index) } else { Sink::OutputStack(index) };
        outputs.push((lowering.computed(output, shape), sink));
    }
    let mut updates = Vec::new();
    for update in &graph.updates {
        let shape = Shape::of(&update.variable);
        updates.push((stored[update.stored], lowering.computed(&update.value, shape)));
    }
    let (batch, groups) = (graph.batch, groups.unwrap_or(1));
    Lowered { batch, groups, values: lowering.values, stored, outputs, updates }
}

fn sums_over_batch(tensor: &Tensor) -> bool {
    let node = Node::of(tensor);
    let batch_axis = |input: usize, axis| Node::of(&node.inputs[input]).is_batch_axis(axis);
    match node.op {
        Op::Matmul => batch_axis(0, 1) || batch_axis(1, 0),
        Op::Reduce(Reduction::Sum) => batch_axis(0, 0) && !node.is_batch_axis(0),
        _ => false,
    }
}

struct Lowering<'a> {
    target: &'a dyn Target,
    groups: Option<usize>,
    values: Vec<Value>,
    known: HashMap<Value, ValueId>,
    /// A value with each tensor's elements in row-major order, but perhaps not in its shape.
    of: HashMap<NodeId, ValueId>,
}

impl Lowering<'_> {
    fn stored(&mut self, graph: &StepGraph, index: usize) -> ValueId {
        let tensor = &graph.stored[index];
        let stored = self.add(Shape::of(tensor), Definition::Stored(index));
        let is_fixed_scalar = tensor.element_count() == 1 && !graph.is_updated(index);
        let value = if is_fixed_scalar { self.uniform(Uniform::Load(stored)) } else { stored };
        self.of.insert(Node::of(tensor).id(), value);
        stored
    }

    fn lower(&mut self, tensor: &Tensor) -> ValueId {
        let (node, shape) = (Node::of(tensor), Shape::of(tensor));
        match node.op {
            Op::Literal(value) => self.uniform(Uniform::Literal((value as f32).to_bits())),
            Op::Step => self.uniform(Uniform::Step),
            Op::LiveRows => self.uniform(Uniform::LiveRows),
            Op::Arange => self.add(shape, Definition::Position(None)),
            Op::Random(stream) => self.add(shape, Definition::Position(Some(stream))),
            Op::Reshape | Op::Detach => self.value(&node.inputs[0]),
            Op::Broadcast => self.pointwise(Primitive::Identity, tensor),
            Op::Pointwise(primitive) => self.pointwise(primitive, tensor),
            Op::Matmul => self.matmul(tensor, false, shape),
            Op::Transpose(a, b) => self.transpose(&node.inputs[0], a, b, shape),
            Op::Reduce(reduction) => self.reduce(reduction, &node.inputs[0], tensor),
            Op::Stored(_) | Op::Input(_) | Op::Invalid(_) => unreachable!("dealt with already"),
        }
    }

    fn pointwise(&mut self, primitive: Primitive, result: &Tensor) -> ValueId {
        let inputs = &Node::of(result).inputs;
        let operands: Vec<_> = inputs.iter().map(|input| self.stretched(input, result)).collect();
        let is_uniform = |&x: &ValueId| matches!(self.values[x].definition, Definition::Uniform(_));
        if result.element_count() == 1 && operands.iter().all(is_uniform) {
            return self.uniform(Uniform::Apply(primitive, operands));
        }
        self.add(Shape::of(result), Definition::Apply(primitive, operands))
    }

    /// `input` as a matrix that repeats along its rows or columns to fill `result`.
    fn stretched(&mut self, mut input: &Tensor, result: &Tensor) -> ValueId {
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
        self.view(input, strides(&own).into_iter().zip(full).map(repeat).collect(), shape)
    }

    fn transpose(&mut self, input: &Tensor, a: usize, b: usize, shape: Shape) -> ValueId {
        if a == b {
            return self.value(input);
        }
        if let Op::Matmul = Node::of(input).op {
            return self.matmul(input, true, shape);
        }
        let mut kept = strides(input.shape());
        kept.swap(a, b);
        self.view(input, kept, shape)
    }

    /// The matrix `product`, or if `flipped` its transpose, as `(AB)ᵀ = BᵀAᵀ`.
    fn matmul(&mut self, product: &Tensor, flipped: bool, shape: Shape) -> ValueId {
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
        let (weights, uses) = match by_rows {
            true => (depth * shape.cols, shape.rows),
            false => (shape.rows * shape.cols, depth),
        };
        if self.target.prefers_library(weights, uses, depth) {
            let bare = self.head(shape, head, Work::Library);
            return self.copy(bare, shape);
        }
        self.head(shape, head, if by_rows { Work::Rows } else { Work::Tiles })
    }

    fn operand(&mut self, mut factor: &Tensor, mut transposed: bool) -> Operand {
        while let Node { op: Op::Transpose(a, b), inputs, .. } = Node::of(factor) {
            transposed ^= a != b;
            factor = &inputs[0];
        }
        Operand { matrix: self.matrix(factor), transposed }
    }

    fn reduce(&mut self, reduction: Reduction, input: &Tensor, result: &Tensor) -> ValueId {
        let (from, to) = (Shape::of(input), Shape::of(result));
        let is_sum = reduction == Reduction::Sum;
        let over_rows = to.rows < from.rows || sums_over_batch(result);
        if (over_rows && !is_sum) || (to.cols != 1 && to.cols != from.cols) {
            let (mut kept, mut reduced) = (strides(input.shape()), Vec::new());
            for (axis, _) in kept.iter_mut().zip(result.shape()).filter(|(_, size)| **size == 1) {
                reduced.push(std::mem::replace(axis, Stride { size: 1, step: 0 }));
            }
            let source = self.in_memory(self.value(input));
            let strided = Strided { source, reduction, kept, reduced };
            return self.head(to, Head::Strided(strided), Work::Tiles);
        }
        let mut value = self.matrix(input);
        if to.cols < from.cols {
            let column = Shape { cols: 1, ..from };
            value = self.head(column, Head::RowReduce(reduction, value), column.work());
        }
        if over_rows { self.column_sum(value, from, to) } else { value }
    }

    fn column_sum(&mut self, mut value: ValueId, from: Shape, to: Shape) -> ValueId {
        let to = Shape::whole(1, to.cols);
        if from.by_row
            && let Some(sum) = self.partial_sum(&Head::ColumnSum(value), to)
        {
            return sum;
        }
        let mut rows = from.rows;
        while rows > LONGEST_COLUMN_SUM {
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

    fn view(&mut self, input: &Tensor, kept: Vec<Stride>, shape: Shape) -> ValueId {
        let source = self.in_memory(self.value(input));
        let strided = Strided { source, reduction: Reduction::Sum, kept, reduced: vec![] };
        self.head(shape, Head::Strided(strided), Work::Tiles)
    }

    /// `tensor`'s elements as a matrix of this size.
    fn shaped(&mut self, tensor: &Tensor, shape: Shape) -> ValueId {
        let value = self.value(tensor);
        match &self.values[value] {
            found if found.shape.size() == shape.size() => value,
            Value { definition: Definition::Position(stream), .. } => {
                self.add(shape, Definition::Position(*stream))
            }
            _ => self.view(tensor, strides(&[tensor.element_count()]), shape),
        }
    }

    /// `tensor` as a matrix that a head can read.
    fn matrix(&mut self, tensor: &Tensor) -> ValueId {
        let value = self.shaped(tensor, Shape::of(tensor));
        self.in_memory(value)
    }

    fn in_memory(&mut self, value: ValueId) -> ValueId {
        match self.values[value].definition {
            Definition::Uniform(_) | Definition::Position(_) => {
                self.copy(value, self.values[value].shape)
            }
            _ => value,
        }
    }

    /// `tensor` as a value that some kernel makes, and can therefore store.
    fn computed(&mut self, tensor: &Tensor, shape: Shape) -> ValueId {
        let value = self.shaped(tensor, shape);
        match self.values[value].definition {
            Definition::Apply(..) | Definition::Head(..) => value,
            _ => self.copy(value, shape),
        }
    }

    fn value(&self, tensor: &Tensor) -> ValueId {
        self.of[&Node::of(tensor).id()]
    }

    fn copy(&mut self, value: ValueId, shape: Shape) -> ValueId {
        self.add(shape, Definition::Apply(Primitive::Identity, vec![value]))
    }

    fn uniform(&mut self, uniform: Uniform) -> ValueId {
        self.add(Shape::SCALAR, Definition::Uniform(uniform))
    }

    fn head(&mut self, shape: Shape, head: Head, work: Work) -> ValueId {
        self.add(shape, Definition::Head(head, work))
    }

    fn add(&mut self, shape: Shape, definition: Definition) -> ValueId {
        *self.known.entry(Value { shape, definition }).or_insert_with_key(|value| {
            self.values.push(value.clone());
            self.values.len() - 1
        })
    }
}

/// The row-major strides of `shape`.
fn strides(shape: &[usize]) -> Vec<Stride> {
    let stride =
        |axis: usize| Stride { size: shape[axis], step: shape[axis + 1..].iter().product() };
    (0..shape.len()).map(stride).collect()
}
