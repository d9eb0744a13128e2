//! The graph behind tensors, for code that walks it.

use std::collections::HashSet;
use std::sync::Arc;

pub use crate::slot::{Fetch, Slot};
use crate::{Error, Result, Tensor, Variable};

/// The pointwise functions that all others are made of. Truth is 1 and falsehood is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the names are those of the functions")]
pub enum Primitive {
    Identity,
    Neg,
    Floor,
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tanh,
    Sigmoid,
    Erf,
    Relu,
    Add,
    Sub,
    Mul,
    Div,
    Greater,
    Equal,
    /// The second operand where the first is not 0, and the third elsewhere.
    Select,
}

/// How many values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The largest.
    Max,
}

/// What a node computes.
#[derive(Debug)]
pub enum Op {
    /// The result of a bad op, which every later op passes on.
    Invalid(Error),
    /// One number.
    Literal(f64),
    /// A constant, or the present value of a variable.
    Stored(Slot),
    /// A batch of rows, fed by name when a step runs.
    Input(String),
    /// The number of steps taken before this one.
    Step,
    /// The number of rows of the batch that hold data.
    LiveRows,
    /// Each element's position in row-major order.
    Arange,
    /// Numbers in [0, 1) from this stream of [`crate::random`].
    Random(u32),
    /// A function of each element, with NumPy broadcasting.
    Pointwise(Primitive),
    /// The product of two matrices, or of each pair in two stacks of them.
    Matmul,
    /// A reduction over the axes where the node's shape has 1.
    Reduce(Reduction),
    /// The same elements in the node's shape.
    Reshape,
    /// The input with these two axes swapped.
    Transpose(usize, usize),
    /// The input repeated to fill the node's shape.
    Broadcast,
    /// The input, hidden from gradients.
    Detach,
    /// The part of the input that has the node's shape.
    Slice {
        /// The axis that is cut.
        axis: usize,
        /// Where the part starts along it.
        start: usize,
    },
    /// The inputs joined along this axis.
    Concat(usize),
    /// The rows of the first input that the second names.
    Lookup,
    /// Each row is the sum of the first input's entries whose index, in the second, names it.
    Scatter,
    /// The first input, whose gradient goes to the others by this rule.
    Custom(Rule),
    /// The first input. A step that computes it also sets this variable to the second.
    Update(Variable),
    /// The input with this index, summed over all [ranks](crate::ranks). The others travel with it.
    SumOverRanks(usize),
}

/// From the arguments of a function, its result and the result's gradient, to the arguments' gradients.
pub struct Rule(pub(crate) Box<RuleFn>);

type RuleFn = dyn Fn(&[Tensor], &Tensor, &Tensor) -> Vec<Tensor> + Send + Sync;

impl std::fmt::Debug for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Rule").finish_non_exhaustive()
    }
}

/// One axis of a node's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub size: usize,
    /// Whether it counts the rows of the batch, of which only the live ones hold data.
    pub batch: bool,
}

impl Axis {
    pub(crate) fn fixed(size: usize) -> Self {
        Self { size, batch: false }
    }
}

/// An op, what it reads and the shape that it gives.
#[derive(Debug)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// What it reads.
    pub inputs: Vec<Tensor>,
    pub(crate) shape: Vec<usize>,
    pub(crate) axes: Vec<Axis>,
}

/// Tells nodes apart for as long as they live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(usize);

impl Node {
    /// The node behind a tensor.
    pub fn of(tensor: &Tensor) -> &Self {
        &tensor.0
    }

    /// This node's identity.
    pub fn id(&self) -> NodeId {
        NodeId(std::ptr::from_ref(self).addr())
    }

    /// Whether `axis` counts the rows of the batch.
    pub fn is_batch_axis(&self, axis: usize) -> bool {
        self.axes.get(axis).is_some_and(|axis| axis.batch)
    }

    /// The row-major position of its first element, if its batch axis starts at this row.
    pub fn first_position(&self, first_row: usize) -> usize {
        let batch_axis = self.axes.iter().position(|axis| axis.batch);
        batch_axis.map_or(0, |axis| first_row * self.shape[axis + 1..].iter().product::<usize>())
    }

    /// Where a constant or a variable keeps its value.
    pub fn slot(&self) -> Option<&Slot> {
        match &self.op {
            Op::Stored(slot) => Some(slot),
            _ => None,
        }
    }
}

impl Drop for Node {
    // The derived drop recurses, and a long chain would overflow the stack.
    fn drop(&mut self) {
        let mut orphans = std::mem::take(&mut self.inputs);
        while let Some(tensor) = orphans.pop() {
            if let Some(mut node) = Arc::into_inner(tensor.0) {
                orphans.append(&mut node.inputs);
            }
        }
    }
}

/// Every tensor that `roots` depend on, each after its inputs, or the error that one carries.
pub fn topological_order<'a>(roots: impl IntoIterator<Item = &'a Tensor>) -> Result<Vec<Tensor>> {
    let mut order = Vec::new();
    let mut seen = HashSet::new();
    for root in roots {
        let mut stack = vec![(root, false)];
        while let Some((tensor, inputs_done)) = stack.pop() {
            if inputs_done {
                order.push(tensor.clone());
            } else if seen.insert(tensor.id()) {
                tensor.check()?;
                stack.push((tensor, true));
                stack.extend(tensor.0.inputs.iter().rev().map(|input| (input, false)));
            }
        }
    }
    Ok(order)
}
