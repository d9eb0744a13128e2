//! The compiled step: what users hold, whichever executor is behind it.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use candle_core::{DType, Tensor as Data};
use rushlight_autograd::graph::Node;
use rushlight_autograd::ranks::AllReduce;
use rushlight_autograd::{Tensor, Variable};

use crate::fused::Fused;
use crate::graph::{Input, StepGraph, mismatch};
use crate::runner::Run;
use crate::unfused::Unfused;
use crate::{Backend, Executor, Order, Result, streaming};

/// Variables, each with its value after a step.
pub type Updates = Vec<(Variable, Tensor)>;
/// The data of each input, by name.
pub type Inputs<'a> = &'a [(&'a str, &'a Data)];

/// A function from variables and a batch to outputs and new values of the variables, planned once
/// and replayed. Within a step every read sees the old values.
///
/// Variables stay true: reading one gives what the last step left, and a step sees what was set.
/// Printing a step shows its plan.
pub struct Step {
    graph: StepGraph,
    backend: Backend,
    engine: Engine,
    seed: u64,
    steps_taken: u64,
    all_reduce: AllReduce,
}

enum Engine {
    Fused(Fused),
    Unfused(Unfused),
}

impl Step {
    /// Plans a step that gives `outputs` and makes `updates`.
    pub fn compile(
        backend: &Backend,
        outputs: &[Tensor],
        updates: &[(Variable, Tensor)],
    ) -> Result<Self> {
        Ok(Self::compile_members(backend, &[(outputs.to_vec(), updates.to_vec())])?.remove(0))
    }

    /// A step for each member's outputs and updates, for [`run_members`](Self::run_members). Members
    /// that differ only in their variables and stored values share one plan.
    pub fn compile_members(
        backend: &Backend,
        members: &[(Vec<Tensor>, Updates)],
    ) -> Result<Vec<Self>> {
        let graphs = members.iter().map(|(outputs, updates)| StepGraph::new(outputs, updates));
        let alone: AllReduce = Arc::new(|own, sums| sums.copy_from_slice(own));
        Self::of_graphs(backend, graphs.collect::<Result<_>>()?, &alone)
    }

    /// A step that takes the `rank`th share of each batch of `whole_batch` rows. Its inputs have the rows
    /// of one share. All ranks must run it together, on the same order.
    #[doc(hidden)]
    pub fn compile_share(
        backend: &Backend,
        (outputs, updates): &(Vec<Tensor>, Updates),
        (rank, whole_batch): (usize, usize),
        all_reduce: &AllReduce,
    ) -> Result<Self> {
        let graph = StepGraph::new(outputs, updates)?.shared(rank, whole_batch)?;
        Ok(Self::of_graphs(backend, vec![graph], all_reduce)?.remove(0))
    }

    fn of_graphs(
        backend: &Backend,
        graphs: Vec<StepGraph>,
        all_reduce: &AllReduce,
    ) -> Result<Vec<Self>> {
        let mut seen = HashSet::new();
        let mut updated = graphs.iter().flat_map(|graph| &graph.updates).map(|x| &x.variable);
        if let Some(twice) = updated.find(|variable| !seen.insert(Node::of(variable).id())) {
            return mismatch(format!("`{}` is updated twice", twice.name()));
        }
        let engines: Vec<_> = match backend.executor() {
            Executor::Fused => {
                Fused::for_each(&graphs, backend)?.into_iter().map(Engine::Fused).collect()
            }
            Executor::Candle => {
                let engine = |graph| Unfused::new(graph, backend).map(Engine::Unfused);
                graphs.iter().map(engine).collect::<Result<_>>()?
            }
        };
        let step = |(graph, engine)| Self {
            graph,
            backend: backend.clone(),
            engine,
            seed: 0,
            steps_taken: 0,
            all_reduce: all_reduce.clone(),
        };
        Ok(graphs.into_iter().zip(engines).map(step).collect())
    }

    /// Puts the step's GPU kernels in the cache, so that [`compile`](Self::compile) is then quick. It
    /// takes none of the device's memory, so many steps can be prepared at once.
    pub fn precompile(
        backend: &Backend,
        outputs: &[Tensor],
        updates: &[(Variable, Tensor)],
    ) -> Result<()> {
        match (StepGraph::new(outputs, updates)?, backend.executor()) {
            #[cfg(feature = "cuda")]
            (graph, Executor::Fused) if backend.device().is_cuda() => {
                crate::cuda::Gpu::of(backend, 1)?.precompile(&graph)
            }
            _ => Ok(()),
        }
    }

    /// Sets the seed of the step's random tensors, which is otherwise 0.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of steps taken so far.
    pub fn steps_taken(&self) -> u64 {
        self.steps_taken
    }

    /// Goes on as if it had taken so many, which schedules and random tensors depend on.
    pub fn set_steps_taken(&mut self, steps: u64) {
        self.steps_taken = steps;
    }

    /// The variables that it updates, an optimiser's among them. Their values and the number of steps
    /// taken are all that another step needs to go on from here.
    pub fn state(&self) -> Vec<Variable> {
        self.graph.updates.iter().map(|update| update.variable.clone()).collect()
    }

    /// Takes a step for each batch of the rows of `data`, which holds every input by name. The last
    /// batch may be short.
    ///
    /// An output with the batch axis first comes back with a row for each row taken. Any
    /// other comes back stacked, with a new first axis for the steps.
    ///
    /// Data that is contiguous, on the device, and f32, u8 or u32 is used without a copy. Over 64 MB
    /// on the host is streamed to a GPU while the steps run, with the same result.
    pub fn run(&mut self, data: Inputs) -> Result<Vec<Data>> {
        let rows = data.iter().filter_map(|(_, values)| values.dims().first().copied()).max();
        self.run_in_order(data, &Order::sequential(rows.unwrap_or(1), &self.backend)?)
    }

    /// Takes a step that has no inputs `times` times, and returns its outputs stacked.
    pub fn repeat(&mut self, times: usize) -> Result<Vec<Data>> {
        self.run_in_order(&[], &Order::sequential(times, &self.backend)?)
    }

    /// As [`run`](Self::run), but on the rows that `order` names. They are gathered on the device.
    pub fn run_in_order(&mut self, data: Inputs, order: &Order) -> Result<Vec<Data>> {
        Ok(Self::run_members([(self, data, order)])?.remove(0))
    }

    /// As [`run_in_order`](Self::run_in_order) for each step. Those that share a plan run at once: in the
    /// same launches on a GPU, and on a CPU each on threads of its own.
    pub fn run_members<'a>(
        members: impl IntoIterator<Item = (&'a mut Self, Inputs<'a>, &'a Order)>,
    ) -> Result<Vec<Vec<Data>>> {
        let members: Vec<_> = members.into_iter().collect();
        if members.iter().any(|(step, data, _)| streaming::is_needed(data, step.backend.device())) {
            return streaming::run(members);
        }
        let runs = members.into_iter().map(|(step, data, order)| {
            Ok((step.prepare(step.checked(data, order)?, order)?, step))
        });
        Self::take_runs(runs.collect::<Result<_>>()?)
    }

    pub(crate) fn take_runs(mut members: Vec<(Run, &mut Self)>) -> Result<Vec<Vec<Data>>> {
        let (mut fused, mut unfused) = (Vec::new(), Vec::new());
        for (run, Self { graph, engine, .. }) in &mut members {
            unfused.push(match engine {
                Engine::Fused(member) => {
                    fused.push((member, &*graph, &*run));
                    None
                }
                Engine::Unfused(member) => Some(member.run(graph, run)?),
            });
        }
        let mut fused = Fused::run_all(fused)?.into_iter();
        members.into_iter().for_each(|(run, step)| step.steps_taken += run.steps as u64);
        Ok(unfused.into_iter().filter_map(|outputs| outputs.or_else(|| fused.next())).collect())
    }

    /// The run of `data` that is [`checked`](Self::checked) for the rows of `order`.
    pub(crate) fn prepare(&self, data: Vec<Data>, order: &Order) -> Result<Run> {
        let (graph, rows) = (&self.graph, order.count());
        Ok(Run {
            data: data
                .iter()
                .map(|x| x.to_device(self.backend.device()))
                .collect::<Result<_, _>>()?,
            order: order.rows.to_device(self.backend.device())?,
            output_shapes: graph.outputs.iter().map(|x| graph.run_shape(x, rows)).collect(),
            steps: graph.steps(rows),
            seed: self.seed,
            first_step: self.steps_taken,
            all_reduce: self.all_reduce.clone(),
        })
    }

    /// Each input's data as a [`Run`] promises it, but where it was. The kernels' memory safety rests on this.
    pub(crate) fn checked(&self, data: Inputs, order: &Order) -> Result<Vec<Data>> {
        let checked = |Input { name, tensor }: &Input| {
            let Some(&(_, values)) = data.iter().find(|(given, _)| given == name) else {
                return mismatch(format!("no data was given for the input `{name}`"));
            };
            let (needed, row, given) = (order.rows_needed, &tensor.shape()[1..], values.dims());
            if given.get(1..) != Some(row) || given[0] < needed {
                return mismatch(format!(
                    "`{name}` needs {needed} rows of {row:?}, but is {given:?}"
                ));
            }
            match values.dtype() {
                DType::U8 | DType::U32 => Ok(values.contiguous()?),
                _ => Ok(values.to_dtype(DType::F32)?.contiguous()?),
            }
        };
        self.graph.inputs.iter().map(checked).collect()
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.backend
    }

    /// The rows of an order that each step uses up.
    pub(crate) fn batch(&self) -> usize {
        self.graph.window.whole_batch
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.engine {
            Engine::Fused(fused) => fused.plan.fmt(f),
            Engine::Unfused(_) => writeln!(f, "{} nodes, each a candle op", self.graph.order.len()),
        }
    }
}
