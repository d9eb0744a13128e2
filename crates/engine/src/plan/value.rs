//! The matrices of a step, before they have kernels or buffers.

use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Node, Primitive};

use super::{Head, Sink, Uniform, Work};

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
    /// Each element's row-major position from `first`, or a stream's random number there.
    Position {
        first: usize,
        stream: Option<u32>,
    },
    Apply(Primitive, Vec<ValueId>),
    Head(Head, Work),
}

/// Values, each after those that it reads, and what the step does with them.
pub struct Lowered {
    pub groups: usize,
    pub values: Vec<Value>,
    pub stored: Vec<ValueId>,
    pub outputs: Vec<(ValueId, Sink)>,
    /// A stored value, and its replacement.
    pub updates: Vec<(ValueId, ValueId)>,
}

impl Shape {
    pub const SCALAR: Self = Self::whole(1, 1);

    pub const fn whole(rows: usize, cols: usize) -> Self {
        Self { rows, cols, by_row: false }
    }

    pub fn of(tensor: &Tensor) -> Self {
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
pub fn row_axes(tensor: &Tensor) -> usize {
    usize::from(tensor.shape().len() > 1 || Node::of(tensor).is_batch_axis(0))
}

impl Definition {
    pub fn reads(&self) -> Vec<ValueId> {
        match self {
            Self::Uniform(Uniform::Load(value)) => vec![*value],
            Self::Uniform(Uniform::Lookup(table, index)) => vec![*table, *index],
            Self::Uniform(Uniform::Apply(_, values)) | Self::Apply(_, values) => values.clone(),
            Self::Head(head, _) => head.sources(),
            Self::Stored(_) | Self::Uniform(_) | Self::Position { .. } => vec![],
        }
    }
}
