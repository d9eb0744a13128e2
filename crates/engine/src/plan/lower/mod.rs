//! From tensors of any rank to matrices: the first axis by all the others.
//!
//! Views cost nothing where their reader can absorb them, and equal values are made once.

mod sums;
mod views;

use std::collections::HashMap;

use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Node, NodeId, Op, Primitive};

use super::value::{Definition, Lowered, Shape, Value, ValueId};
use super::{Head, Sink, Target, Uniform, Work};
use crate::graph::StepGraph;
use sums::sums_over_batch;

pub fn lower(graph: &StepGraph, target: &dyn Target) -> Lowered {
    let sums: Vec<_> = graph.order.iter().filter(|x| sums_over_batch(x)).map(Shape::of).collect();
    let sums: Vec<_> = sums.into_iter().map(Shape::size).collect();
    let groups = target.partial_groups(graph.batch, &sums);
    let mut lowering = Lowering {
        graph,
        target,
        groups,
        values: vec![],
        known: HashMap::new(),
        of: HashMap::new(),
    };

    let stored: Vec<_> = (0..graph.stored.len()).map(|index| lowering.stored(index)).collect();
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
    Lowered { groups: groups.unwrap_or(1), values: lowering.values, stored, outputs, updates }
}

struct Lowering<'a> {
    graph: &'a StepGraph,
    target: &'a dyn Target,
    groups: Option<usize>,
    values: Vec<Value>,
    known: HashMap<Value, ValueId>,
    /// A value with each tensor's elements in row-major order, but perhaps not in its shape.
    of: HashMap<NodeId, ValueId>,
}

impl Lowering<'_> {
    fn stored(&mut self, index: usize) -> ValueId {
        let tensor = &self.graph.stored[index];
        let stored = self.add(Shape::of(tensor), Definition::Stored(index));
        let is_fixed_scalar = tensor.element_count() == 1 && !self.graph.is_updated(index);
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
            Op::Arange => self.positions(tensor, None),
            Op::Random(stream) => self.positions(tensor, Some(stream)),
            Op::SumOverRanks(index) => self.exchange(&node.inputs, index),
            Op::Reshape | Op::Detach | Op::Custom(_) | Op::Update(_) => self.value(&node.inputs[0]),
            Op::Broadcast => self.pointwise(Primitive::Identity, tensor),
            Op::Pointwise(primitive) => self.pointwise(primitive, tensor),
            Op::Slice { axis, start } => self.slice(&node.inputs[0], axis, start, tensor),
            Op::Concat(axis) => self.concat(axis, tensor),
            Op::Lookup => self.lookup(&node.inputs[0], &node.inputs[1], shape),
            Op::Scatter => self.scatter(&node.inputs[0], &node.inputs[1], tensor),
            Op::Matmul if tensor.shape().len() > 2 => self.stacked_matmul(tensor),
            Op::Matmul => self.matmul(tensor, false, shape),
            Op::Transpose(a, b) => self.transpose(&node.inputs[0], a, b, shape),
            Op::Reduce(reduction) => self.reduce(reduction, &node.inputs[0], tensor),
            Op::Stored(_) | Op::Input(_) | Op::Invalid(_) => unreachable!("dealt with already"),
        }
    }

    fn positions(&mut self, tensor: &Tensor, stream: Option<u32>) -> ValueId {
        let first = Node::of(tensor).first_position(self.graph.window.first_row);
        self.add(Shape::of(tensor), Definition::Position { first, stream })
    }

    fn pointwise(&mut self, primitive: Primitive, result: &Tensor) -> ValueId {
        let inputs = &Node::of(result).inputs;
        let operands: Vec<_> = inputs.iter().map(|input| self.stretched(input, result)).collect();
        if result.element_count() == 1 && operands.iter().all(|&x| self.is_uniform(x)) {
            return self.uniform(Uniform::Apply(primitive, operands));
        }
        self.add(Shape::of(result), Definition::Apply(primitive, operands))
    }

    /// `tensor` as a matrix that a head can read.
    fn matrix(&mut self, tensor: &Tensor) -> ValueId {
        let value = self.shaped(tensor, Shape::of(tensor));
        self.in_memory(value)
    }

    fn in_memory(&mut self, value: ValueId) -> ValueId {
        match self.values[value].definition {
            Definition::Uniform(_) | Definition::Position { .. } => {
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

    fn is_uniform(&self, value: ValueId) -> bool {
        matches!(self.values[value].definition, Definition::Uniform(_))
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
