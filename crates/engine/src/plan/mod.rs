//! The planner: from a graph to phases of fused kernels over buffers.
//!
//! 1. [`lower`] turns tensors into matrices, each defined by a head or a pointwise function.
//! 2. [`schedule`] fuses pointwise functions into the kernels of heads, and kernels into phases.
//! 3. [`emit`] gives every value that crosses kernels its buffers, and writes the programs.
//!
//! It sees only ops and batch axes. What differs between devices comes from a [`Target`].

mod display;
mod emit;
mod head;
mod lower;
mod schedule;
#[cfg(feature = "cuda")]
mod usage;
mod value;

use rushlight_autograd::graph::Primitive;

use crate::graph::{StepGraph, Window};
pub use head::{Concat, Head, Operand, Part, SEGMENT, Stride, Strided, View};

/// An index into [`Plan::buffers`].
pub type BufferId = usize;
/// An index into a program: the result of that instruction.
pub type Register = usize;

/// All that an executor needs to replay a step.
#[derive(Debug, PartialEq)]
pub struct Plan {
    pub batch: usize,
    pub window: Window,
    /// How many inputs the graph has.
    pub inputs: usize,
    /// How many outputs.
    pub outputs: usize,
    pub buffers: Vec<Buffer>,
    /// Scalars that every worker works out for itself, once a step.
    pub uniforms: Vec<Uniform>,
    /// Each starts when the one before has finished.
    pub phases: Vec<Phase>,
    /// The plain buffer of each of the graph's constants and variables.
    pub stored: Vec<BufferId>,
    /// Remakes the other buffers of constants and variables from their plain ones.
    pub refresh: Phase,
    /// Into how many groups the rows are dealt for [`Work::Partial`] kernels.
    pub groups: usize,
}

impl Plan {
    pub fn new(graph: &StepGraph, target: &dyn Target) -> Self {
        let mut lowered = lower::lower(graph, target);
        let schedule = schedule::schedule(&mut lowered);
        emit::emit(graph, &lowered, &schedule, target)
    }

    pub fn kernels(&self) -> impl Iterator<Item = &Kernel> {
        self.phases.iter().flat_map(|phase| &phase.kernels)
    }

    /// The buffers of this rank's parts of the exchange, and those of the sums, in the same order.
    pub fn exchanged(&self) -> [Vec<BufferId>; 2] {
        let pairs = self.kernels().filter_map(|kernel| match (&kernel.head, &kernel.stores[..]) {
            (Some(Head::Exchange { part, .. }), &[(_, Sink::Buffer(sum))]) => Some((*part, sum)),
            _ => None,
        });
        let (parts, sums) = pairs.unzip();
        [parts, sums]
    }

    /// The order in which to lay out the buffers, so that the parts and then the sums lie end to end.
    pub fn memory_order(&self) -> Vec<BufferId> {
        let exchanged = self.exchanged().concat();
        let others: Vec<_> = (0..self.buffers.len()).filter(|x| !exchanged.contains(x)).collect();
        [exchanged, others].concat()
    }

    /// The number of terms in each sum of `kernel`'s head, over the whole batch.
    pub fn depth(&self, kernel: &Kernel) -> usize {
        match &kernel.head {
            None
            | Some(Head::Feed(_) | Head::Concat(_) | Head::Lookup { .. } | Head::Exchange { .. }) => {
                1
            }
            Some(Head::Scatter { indices, .. }) => {
                (self.buffers[*indices].rows * self.buffers[*indices].cols).div_ceil(kernel.rows)
            }
            Some(Head::Matmul(left, _)) => {
                let buffer = &self.buffers[left.matrix];
                if left.transposed { buffer.rows } else { buffer.cols }
            }
            Some(Head::RowReduce(_, source)) => self.buffers[*source].cols.div_ceil(kernel.cols),
            Some(Head::ColumnSum(source)) => self.buffers[*source].rows.div_ceil(kernel.rows),
            Some(Head::Strided(strided)) => strided.terms(),
        }
    }
}

/// What the planner must know about an executor.
pub trait Target {
    /// Into how many groups to deal the rows if sums over the batch, of these shapes, are better
    /// kept as partial sums beside the row work.
    fn partial_groups(&self, batch: usize, sums: &[(usize, usize)]) -> Option<usize>;

    /// How best to divide a product of `depth` terms, which could be row work if it is `by_rows`.
    fn product_work(&self, rows: usize, cols: usize, depth: usize, by_rows: bool) -> Work;

    /// How a product of this kind wants the matrix that it reads, perhaps `transposed`, on one side.
    fn operand_layout(&self, side: Side, transposed: bool, work: Work) -> Layout;

    /// Whether a value that a later phase reads is worth a second buffer for its own phase.
    fn has_scratchpad(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// One copy of a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub rows: usize,
    pub cols: usize,
    pub layout: Layout,
    /// Written and read within one phase of row work, so only one chunk of rows need exist.
    pub local: bool,
}

/// How a buffer differs from the executor's plain f32 matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Layout {
    /// To the step's precision.
    pub rounded: bool,
    pub transposed: bool,
    pub packing: Packing,
}

/// An order that suits matrix instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Packing {
    #[default]
    None,
    /// Tiles that a warp loads at once.
    #[cfg_attr(not(feature = "cuda"), expect(dead_code))]
    Tiles,
    /// Each two neighbouring columns in one element.
    ColumnPairs,
    /// Each two neighbouring rows in one element.
    RowPairs,
}

impl Layout {
    /// Whether a pointwise program can load it.
    pub fn is_loadable(self) -> bool {
        !self.transposed && !matches!(self.packing, Packing::ColumnPairs | Packing::RowPairs)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Uniform {
    /// The bits of an f32.
    Literal(u32),
    Step,
    LiveRows,
    /// A one-element buffer that no kernel writes.
    Load(BufferId),
    /// The element that an earlier uniform names in a one-row buffer that no kernel writes.
    Lookup(BufferId, usize),
    /// A function of earlier uniforms.
    Apply(Primitive, Vec<usize>),
}

/// Kernels between two barriers.
#[derive(Debug, Default, PartialEq)]
pub struct Phase {
    pub kernels: Vec<Kernel>,
}

impl Phase {
    /// Whether a worker takes a chunk of rows through all the kernels in order. Otherwise the
    /// kernels are independent, and a worker takes any part of any of them.
    pub fn is_row_work(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.work.is_by_rows())
    }

    pub fn is_exchange(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.work == Work::Exchange)
    }

    pub fn has_partial_sums(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.work == Work::Partial)
    }
}

/// How a kernel's work divides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// Each row of the batch depends only on the same row of earlier row work.
    Rows,
    /// Each group of rows sums its own share; the groups' results are stacked.
    Partial,
    /// Any tile of the result may read all of its inputs.
    Tiles,
    /// A bare matrix product, alone in its phase.
    Library,
    /// A bare sum over ranks. A phase of these is one all-reduce.
    Exchange,
}

impl Work {
    pub fn is_by_rows(self) -> bool {
        matches!(self, Self::Rows | Self::Partial)
    }
}

/// A head that makes a matrix, and a pointwise program that runs on each part while it is hot.
#[derive(Debug, PartialEq)]
pub struct Kernel {
    pub rows: usize,
    pub cols: usize,
    pub work: Work,
    pub head: Option<Head>,
    pub program: Vec<Instruction>,
    /// These happen after every load of the same element.
    pub stores: Vec<(Register, Sink)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Instruction {
    /// The head's result.
    Head,
    /// A buffer, repeated along an axis where it has size 1.
    Load(BufferId),
    Uniform(usize),
    Position(Position),
    Apply(Primitive, Vec<Register>),
}

/// `first + row * row_step + column * column_step`, or the random number of a stream at that position.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub first: usize,
    pub row_step: usize,
    pub column_step: usize,
    pub stream: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sink {
    Buffer(BufferId),
    /// The live rows, after those of the run's earlier steps, in the output with this index.
    OutputRows(usize),
    /// The whole matrix, after those of the run's earlier steps.
    OutputStack(usize),
}
