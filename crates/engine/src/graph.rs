//! A step's graph, checked, with its inputs and its state listed.

use std::ops::Range;

use rushlight_autograd::graph::{Node, Op, topological_order};
use rushlight_autograd::{Tensor, Variable};

use crate::{Error, Result};

/// Kernels index elements with 32-bit integers, and pad matrices a little.
const MOST_ELEMENTS: usize = 1 << 30;
/// Row numbers must be exact in f32.
const LARGEST_BATCH: usize = 1 << 24;

pub struct StepGraph {
    /// Every tensor, each after its inputs.
    pub order: Vec<Tensor>,
    /// The rows of every input, or 1 if there is none.
    pub batch: usize,
    pub window: Window,
    pub inputs: Vec<Input>,
    /// The constants and variables.
    pub stored: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub updates: Vec<Update>,
}

/// Where a step's own rows lie among those that all ranks take in that step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub first_row: usize,
    pub whole_batch: usize,
}

impl Window {
    /// The places in an order of so many `rows` that all ranks take in this step.
    pub fn live_rows(self, step: usize, rows: usize) -> Range<usize> {
        step * self.whole_batch..rows.min((step + 1) * self.whole_batch)
    }

    /// Those of `live` that a step of this `batch` reads. If none is its own, it has the last, masked.
    pub fn own_rows(self, live: Range<usize>, batch: usize) -> Range<usize> {
        let first = (live.start + self.first_row).min(live.end - 1);
        first..live.end.min(first + batch)
    }
}

pub struct Input {
    pub name: String,
    pub tensor: Tensor,
}

pub struct Update {
    pub variable: Variable,
    /// The variable's index in [`StepGraph::stored`].
    pub stored: usize,
    pub value: Tensor,
}

impl StepGraph {
    pub fn new(outputs: &[Tensor], updates: &[(Variable, Tensor)]) -> Result<Self> {
        let updated = updates.iter().flat_map(|(variable, value)| [&**variable, value]);
        let order = topological_order(outputs.iter().chain(updated))?;
        if let Some(large) = order.iter().find(|tensor| tensor.element_count() > MOST_ELEMENTS) {
            let shape = large.shape();
            return mismatch(format!("{shape:?} is too large: a tensor holds up to 2^30 elements"));
        }
        let stored: Vec<_> =
            order.iter().filter(|x| Node::of(x).slot().is_some()).cloned().collect();
        let inputs = inputs(&order)?;
        let batch = inputs.first().map_or(1, |input| input.tensor.shape()[0]);
        check_batch(batch)?;
        let effects = order.iter().filter_map(|tensor| match Node::of(tensor) {
            Node { op: Op::Update(variable), inputs, .. } => {
                Some((variable.clone(), inputs[1].clone()))
            }
            _ => None,
        });
        let updates =
            check_updates(&updates.iter().cloned().chain(effects).collect::<Vec<_>>(), &stored)?;
        check_one_exchange(&order)?;
        let (window, outputs) = (Window { first_row: 0, whole_batch: batch }, outputs.to_vec());
        Ok(Self { order, batch, window, inputs, stored, outputs, updates })
    }

    /// This graph, for the `rank`th share of each batch of `whole_batch` rows.
    pub fn shared(self, rank: usize, whole_batch: usize) -> Result<Self> {
        check_batch(whole_batch)?;
        if self.outputs.iter().any(|output| Node::of(output).is_batch_axis(0)) {
            return mismatch("a step that ranks share cannot output rows".to_owned());
        }
        Ok(Self { window: Window { first_row: rank * self.batch, whole_batch }, ..self })
    }

    /// Those that it takes to go through so many rows.
    pub fn steps(&self, rows: usize) -> usize {
        rows.div_ceil(self.window.whole_batch)
    }

    pub fn is_updated(&self, stored: usize) -> bool {
        self.updates.iter().any(|update| update.stored == stored)
    }

    /// The shape of `output` over a whole run: its rows joined if it has the batch's, and
    /// otherwise its values stacked.
    pub fn run_shape(&self, output: &Tensor, rows: usize) -> Vec<usize> {
        match Node::of(output).is_batch_axis(0) {
            true => [&[rows], &output.shape()[1..]].concat(),
            false => [&[self.steps(rows)], output.shape()].concat(),
        }
    }
}

fn inputs(order: &[Tensor]) -> Result<Vec<Input>> {
    let mut inputs: Vec<Input> = Vec::new();
    for tensor in order {
        let Op::Input(name) = &Node::of(tensor).op else { continue };
        if inputs.iter().any(|input| input.name == *name) {
            return mismatch(format!("two inputs are named `{name}`"));
        }
        if let Some(other) = inputs.iter().find(|x| x.tensor.shape()[0] != tensor.shape()[0]) {
            return mismatch(format!(
                "the inputs `{}` and `{name}` differ in batch size",
                other.name
            ));
        }
        inputs.push(Input { name: name.clone(), tensor: tensor.clone() });
    }
    Ok(inputs)
}

fn check_batch(rows: usize) -> Result<()> {
    match rows {
        1..=LARGEST_BATCH => Ok(()),
        _ => mismatch(format!("a batch holds up to 2^24 rows, not {rows}")),
    }
}

/// Executors lay the parts of an exchange end to end, which they can do for only one.
fn check_one_exchange(order: &[Tensor]) -> Result<()> {
    let sums = order.iter().map(Node::of).filter(|node| matches!(node.op, Op::SumOverRanks(_)));
    let mut parts = sums.map(|sum| sum.inputs.iter().map(|x| Node::of(x).id()).collect::<Vec<_>>());
    match parts.next() {
        Some(first) if parts.any(|other| other != first) => {
            mismatch("a step can sum over ranks only once".to_owned())
        }
        _ => Ok(()),
    }
}

fn check_updates(updates: &[(Variable, Tensor)], stored: &[Tensor]) -> Result<Vec<Update>> {
    let check = |(variable, value): &(Variable, Tensor)| {
        let (name, id) = (variable.name(), Node::of(variable).id());
        if variable.shape() != value.shape() {
            let (shape, new) = (variable.shape(), value.shape());
            return mismatch(format!("`{name}` is {shape:?}, but its update is {new:?}"));
        }
        let stored = stored.iter().position(|tensor| Node::of(tensor).id() == id);
        let stored = stored.expect("updated variables are in the graph");
        Ok(Update { variable: variable.clone(), stored, value: value.clone() })
    };
    updates.iter().map(check).collect()
}

pub fn mismatch<T>(message: String) -> Result<T> {
    Err(Error::Mismatch(message))
}
