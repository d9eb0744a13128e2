//! A step's graph, checked, with its inputs and its state listed.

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
    pub inputs: Vec<Input>,
    /// The constants and variables.
    pub stored: Vec<Tensor>,
    pub outputs: Vec<Tensor>,
    pub updates: Vec<Update>,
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
        if batch > LARGEST_BATCH {
            return mismatch(format!("a batch holds up to 2^24 rows, not {batch}"));
        }
        let effects = order.iter().filter_map(|tensor| match Node::of(tensor) {
            Node { op: Op::Update(variable), inputs, .. } => {
                Some((variable.clone(), inputs[1].clone()))
            }
            _ => None,
        });
        let updates =
            check_updates(&updates.iter().cloned().chain(effects).collect::<Vec<_>>(), &stored)?;
        Ok(Self { order, batch, inputs, stored, outputs: outputs.to_vec(), updates })
    }

    pub fn is_updated(&self, stored: usize) -> bool {
        self.updates.iter().any(|update| update.stored == stored)
    }

    /// The shape of `output` over a whole run: its rows joined if it has the batch's, and
    /// otherwise its values stacked.
    pub fn run_shape(&self, output: &Tensor, rows: usize) -> Vec<usize> {
        match Node::of(output).is_batch_axis(0) {
            true => [&[rows], &output.shape()[1..]].concat(),
            false => [&[rows.div_ceil(self.batch)], output.shape()].concat(),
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
