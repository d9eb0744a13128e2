//! The ops that read other elements than the one that they make.

use rushlight_autograd::graph::Reduction;

/// The most columns that a [`Head::RowReduce`] with several results takes into each.
pub const SEGMENT: usize = 4096;

/// Matrices are [`BufferId`](super::BufferId)s in a plan, and values before that. A *position*
/// counts a matrix's elements in row-major order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Head {
    /// This step's rows of the input with this index.
    Feed(usize),
    Matmul(Operand, Operand),
    /// Each row becomes one element or, if the result has more columns, one for each [`SEGMENT`].
    RowReduce(Reduction, usize),
    /// Row `i` of `n` is the sum of the source's rows `i`, `i + n`, `i + 2n` and so on.
    ColumnSum(usize),
    Strided(Strided),
    Concat(Concat),
    /// For each index, that entry of `width` elements of the table, or NaNs if there is none.
    Lookup {
        table: usize,
        indices: usize,
        width: usize,
    },
    /// Each row is the sum of the entries whose index names it.
    Scatter {
        entries: usize,
        indices: usize,
    },
    /// The sum of `part` over all ranks, which waits for `all` the parts of the exchange.
    Exchange {
        part: usize,
        all: Vec<usize>,
    },
}

impl Head {
    pub fn sources(&self) -> Vec<usize> {
        self.clone().sources_mut().into_iter().map(|source| *source).collect()
    }

    pub fn sources_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Feed(_) => vec![],
            Self::Matmul(left, right) => vec![&mut left.matrix, &mut right.matrix],
            Self::RowReduce(_, source) | Self::ColumnSum(source) => vec![source],
            Self::Strided(strided) => {
                strided.views.iter_mut().map(|view| &mut view.source).collect()
            }
            Self::Concat(concat) => concat.parts.iter_mut().map(|part| &mut part.source).collect(),
            Self::Lookup { table: values, indices, .. }
            | Self::Scatter { entries: values, indices } => vec![values, indices],
            Self::Exchange { part, all } => [part].into_iter().chain(all).collect(),
        }
    }

    /// The source of which, in row work, each row may read any part.
    pub fn shared_source(&self) -> Option<usize> {
        match self {
            Self::Matmul(_, right) => Some(right.matrix),
            Self::Lookup { table, .. } => Some(*table),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub matrix: usize,
    pub transposed: bool,
}

/// The general view, reduction and stacked product: whatever the other heads cannot do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    /// Each term is the product of one or two.
    pub views: Vec<View>,
    pub reduction: Reduction,
    /// Whether each row reads the same columns of its own row of the sources.
    pub keeps_rows: bool,
}

impl Strided {
    pub fn terms(&self) -> usize {
        self.views[0].reduced.iter().map(|axis| axis.size).product()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub source: usize,
    /// The source's position for the first term of the first element.
    pub start: usize,
    /// Turn a position in the result into an offset from that.
    pub kept: Vec<Stride>,
    /// Turn the number of a term into a further offset.
    pub reduced: Vec<Stride>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stride {
    pub size: usize,
    pub step: usize,
}

/// Every `period` positions take the next elements of each part, with zeros in the gaps.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Concat {
    pub parts: Vec<Part>,
    pub period: usize,
    /// As for [`Strided`].
    pub keeps_rows: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Part {
    pub source: usize,
    /// Its place within each period.
    pub span: std::ops::Range<usize>,
}
