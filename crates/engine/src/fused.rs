//! The bookkeeping that keeps a fused executor's state and the variables in agreement.

use std::sync::{Arc, Mutex};

use candle_core::{DType, Tensor as Data};
use rushlight_autograd::Tensor;
use rushlight_autograd::graph::{Fetch, Node, Slot};

use crate::graph::StepGraph;
use crate::plan::{Plan, Target};
use crate::runner::{Run, Runner};
use crate::{Backend, Result, cpu, lock};

type SharedRunner = Arc<Mutex<dyn Runner>>;

/// One member of a runner.
pub struct Fused {
    pub plan: Arc<Plan>,
    runner: SharedRunner,
    member: usize,
    /// The version of each stored value that the runner holds.
    versions: Vec<Option<u64>>,
    /// For each update, the way to its variable's latest value.
    fetches: Vec<Fetch>,
}

impl Fused {
    /// One for each graph. Those whose plans are equal share a runner.
    pub fn for_each(graphs: &[StepGraph], backend: &Backend) -> Result<Vec<Self>> {
        #[cfg(feature = "cuda")]
        if backend.device().is_cuda() {
            let gpu = &crate::cuda::Gpu::of(backend, graphs.len())?;
            return Self::sharing(graphs, gpu, |plan, members| {
                crate::cuda::CudaRunner::new(plan, members, gpu, backend)
            });
        }
        Self::sharing(graphs, &cpu::Cpu(backend.precision()), |plan, members| {
            cpu::CpuRunner::new(plan, members, backend)
        })
    }

    fn sharing<R: Runner + 'static>(
        graphs: &[StepGraph],
        target: &dyn Target,
        start: impl Fn(Arc<Plan>, usize) -> Result<R>,
    ) -> Result<Vec<Self>> {
        let plans: Vec<_> = graphs.iter().map(|graph| Arc::new(Plan::new(graph, target))).collect();
        let mut all: Vec<Self> = Vec::new();
        for (graph, plan) in graphs.iter().zip(&plans) {
            let (runner, member): (SharedRunner, _) = match all.iter().rfind(|x| x.plan == *plan) {
                Some(sibling) => (sibling.runner.clone(), sibling.member + 1),
                None => {
                    let members = plans.iter().filter(|&other| other == plan).count();
                    (Arc::new(Mutex::new(start(plan.clone(), members)?)), 0)
                }
            };
            let fetches = graph.updates.iter().map(|update| -> Fetch {
                let (runner, stored, shape) =
                    (runner.clone(), update.stored, update.value.shape().to_vec());
                Arc::new(move || Ok(lock(&runner).read(member, stored)?.reshape(&shape[..])?))
            });
            let (fetches, versions) = (fetches.collect(), vec![None; graph.stored.len()]);
            all.push(Self { plan: plan.clone(), runner, member, versions, fetches });
        }
        Ok(all)
    }

    /// Takes the runs, all those of one runner at once, and returns their outputs in the same order.
    pub fn run_all(mut all: Vec<(&mut Self, &StepGraph, &Run)>) -> Result<Vec<Vec<Data>>> {
        all.iter_mut().try_for_each(|(fused, graph, _)| fused.load_changes(graph))?;
        let mut outputs = vec![None; all.len()];
        while let Some(first) = outputs.iter().position(Option::is_none) {
            let runner = all[first].0.runner.clone();
            let siblings: Vec<_> =
                (first..all.len()).filter(|&at| Arc::ptr_eq(&all[at].0.runner, &runner)).collect();
            let runs: Vec<_> = siblings.iter().map(|&at| (all[at].0.member, all[at].2)).collect();
            let results = lock(&runner).run(&runs)?;
            for (at, result) in siblings.into_iter().zip(results) {
                let (fused, graph, _) = &mut all[at];
                fused.take_over_variables(graph);
                outputs[at] = Some(result);
            }
        }
        Ok(outputs.into_iter().flatten().collect())
    }

    fn load_changes(&mut self, graph: &StepGraph) -> Result<()> {
        let (mut changed, mut versions) = (Vec::new(), Vec::new());
        for (index, slot) in graph.stored.iter().map(slot).enumerate() {
            versions.push(Some(slot.version()));
            if versions[index] != self.versions[index] {
                changed.push((index, slot.get()?.to_dtype(DType::F32)?));
            }
        }
        if !changed.is_empty() {
            lock(&self.runner).load(self.member, &changed)?;
        }
        self.versions = versions;
        Ok(())
    }

    fn take_over_variables(&mut self, graph: &StepGraph) {
        for (update, fetch) in graph.updates.iter().zip(&self.fetches) {
            self.versions[update.stored] = Some(slot(&update.variable).defer(fetch.clone()));
        }
    }
}

fn slot(stored: &Tensor) -> &Slot {
    Node::of(stored).slot().expect("the tensor is a constant or a variable")
}
