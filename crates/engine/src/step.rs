//! The compiled step: what users hold, whichever executor is behind it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use candle_core::{DType, Tensor as Data};
use rushlight_autograd::graph::{Fetch, Node, Slot};
use rushlight_autograd::{Tensor, Variable};

use crate::graph::{Input, StepGraph, mismatch};
use crate::plan::Plan;
use crate::runner::{Run, Runner};
use crate::unfused::Unfused;
use crate::{Backend, Executor, Order, Result, cpu};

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
        let graph = StepGraph::new(outputs, updates)?;
        let engine = match backend.executor() {
            Executor::Fused => Engine::Fused(Fused::new(&graph, backend)?),
            Executor::Candle => Engine::Unfused(Unfused::new(&graph, backend)?),
        };
        Ok(Self { graph, backend: backend.clone(), engine, seed: 0, steps_taken: 0 })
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
                crate::cuda::Gpu::of(backend)?.precompile(&graph)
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

    /// Takes a step for each batch of the rows of `data`, which holds every input by name. The last
    /// batch may be short.
    ///
    /// An output with the batch axis first comes back with a row for each row taken. Any
    /// other comes back stacked, with a new first axis for the steps.
    ///
    /// Data that is contiguous, on the device, and f32, u8 or u32 is used without a copy.
    pub fn run(&mut self, data: &[(&str, &Data)]) -> Result<Vec<Data>> {
        let rows = data.iter().filter_map(|(_, values)| values.dims().first().copied()).max();
        self.run_in_order(data, &Order::sequential(rows.unwrap_or(1), &self.backend)?)
    }

    /// Takes a step that has no inputs `times` times, and returns its outputs stacked.
    pub fn repeat(&mut self, times: usize) -> Result<Vec<Data>> {
        self.run_in_order(&[], &Order::sequential(times, &self.backend)?)
    }

    /// As [`run`](Self::run), but on the rows that `order` names. They are gathered on the device.
    pub fn run_in_order(&mut self, data: &[(&str, &Data)], order: &Order) -> Result<Vec<Data>> {
        let (graph, rows) = (&self.graph, order.count());
        let data = graph.inputs.iter().map(|input| self.checked(input, data, order));
        let shapes: Vec<_> = graph.outputs.iter().map(|x| graph.run_shape(x, rows)).collect();
        let run = Run {
            data: &data.collect::<Result<Vec<_>>>()?,
            order: &order.rows.to_device(self.backend.device())?,
            output_shapes: &shapes,
            steps: rows.div_ceil(graph.batch),
            seed: self.seed,
            first_step: self.steps_taken,
        };
        let outputs = match &mut self.engine {
            Engine::Fused(fused) => fused.run(graph, &run)?,
            Engine::Unfused(unfused) => unfused.run(graph, &run)?,
        };
        self.steps_taken += run.steps as u64;
        Ok(outputs)
    }

    /// `input`'s data as a [`Run`] promises it. The kernels' memory safety rests on this.
    fn checked(&self, input: &Input, data: &[(&str, &Data)], order: &Order) -> Result<Data> {
        let (name, row) = (&input.name, &input.tensor.shape()[1..]);
        let Some(&(_, values)) = data.iter().find(|(given, _)| given == name) else {
            return mismatch(format!("no data was given for the input `{name}`"));
        };
        let (needed, given) = (order.rows_needed, values.dims());
        if given.get(1..) != Some(row) || given[0] < needed {
            return mismatch(format!("`{name}` needs {needed} rows of {row:?}, but is {given:?}"));
        }
        let values = match values.dtype() {
            DType::U8 | DType::U32 => values.clone(),
            _ => values.to_dtype(DType::F32)?,
        };
        Ok(values.contiguous()?.to_device(self.backend.device())?)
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

type SharedRunner = Arc<Mutex<dyn Runner>>;

/// A runner, and the bookkeeping that keeps its state and the variables in agreement.
struct Fused {
    plan: Arc<Plan>,
    runner: SharedRunner,
    /// The version of each stored value that the runner holds.
    versions: Vec<Option<u64>>,
    /// For each update, the way to its variable's latest value.
    fetches: Vec<Fetch>,
}

impl Fused {
    fn new(graph: &StepGraph, backend: &Backend) -> Result<Self> {
        let (plan, runner): (_, SharedRunner) = match backend.device() {
            #[cfg(feature = "cuda")]
            candle_core::Device::Cuda(_) => {
                let gpu = crate::cuda::Gpu::of(backend)?;
                let plan = Arc::new(Plan::new(graph, &gpu));
                let runner = crate::cuda::CudaRunner::new(plan.clone(), &gpu, backend)?;
                (plan, Arc::new(Mutex::new(runner)))
            }
            _ => {
                let plan = Arc::new(Plan::new(graph, &cpu::Cpu(backend.precision())));
                (plan.clone(), Arc::new(Mutex::new(cpu::CpuRunner::new(plan, backend)?)))
            }
        };
        let fetches = graph.updates.iter().map(|update| -> Fetch {
            let (runner, stored, shape) =
                (runner.clone(), update.stored, update.value.shape().to_vec());
            Arc::new(move || Ok(lock(&runner).read(stored)?.reshape(&shape[..])?))
        });
        Ok(Self {
            fetches: fetches.collect(),
            plan,
            runner,
            versions: vec![None; graph.stored.len()],
        })
    }

    fn run(&mut self, graph: &StepGraph, run: &Run) -> Result<Vec<Data>> {
        let (mut changed, mut versions) = (Vec::new(), Vec::new());
        for (index, slot) in graph.stored.iter().map(slot).enumerate() {
            versions.push(Some(slot.version()));
            if versions[index] != self.versions[index] {
                changed.push((index, slot.get()?.to_dtype(DType::F32)?));
            }
        }
        if !changed.is_empty() {
            lock(&self.runner).load(&changed)?;
        }
        let outputs = lock(&self.runner).run(run)?;
        for (update, fetch) in graph.updates.iter().zip(&self.fetches) {
            versions[update.stored] = Some(slot(&update.variable).defer(fetch.clone()));
        }
        self.versions = versions;
        Ok(outputs)
    }
}

fn slot(stored: &Tensor) -> &Slot {
    Node::of(stored).slot().expect("the tensor is a constant or a variable")
}

fn lock(runner: &SharedRunner) -> MutexGuard<'_, dyn Runner + 'static> {
    runner.lock().unwrap_or_else(PoisonError::into_inner)
}
