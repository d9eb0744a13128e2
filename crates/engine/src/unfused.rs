//! The candle executor: a candle op for each node. It serves Metal and older CUDA devices, and is
//! the oracle for the fused executors.

use candle_core::{DType, Tensor};
use rushlight_autograd::graph::Node;
use rushlight_autograd::{Evaluator, Moment};

use crate::graph::StepGraph;
use crate::runner::Run;
use crate::{Backend, Result};

pub struct Unfused(Evaluator);

impl Unfused {
    pub fn new(graph: &StepGraph, backend: &Backend) -> Result<Self> {
        let roots = graph.outputs.iter().chain(graph.updates.iter().map(|update| &update.value));
        let evaluator = Evaluator::new(roots, backend.device(), DType::F32, backend.precision())?;
        backend.check_memory(evaluator.peak_bytes())?;
        Ok(Self(evaluator))
    }

    pub fn run(&self, graph: &StepGraph, run: &Run) -> Result<Vec<Tensor>> {
        let mut outputs = vec![Vec::new(); graph.outputs.len()];
        for index in 0..run.steps {
            let values = releasing_temporaries(|| self.step(graph, run, index))?;
            outputs.iter_mut().zip(values).for_each(|(parts, value)| parts.push(value));
        }
        outputs.iter().map(|parts| Ok(Tensor::cat(parts, 0)?)).collect()
    }

    fn step(&self, graph: &StepGraph, run: &Run, index: usize) -> Result<Vec<Tensor>> {
        let live = graph.window.live_rows(index, run.order.elem_count());
        let (live_rows, own) = (live.len(), graph.window.own_rows(live, graph.batch));
        // A short batch repeats its last row, so that the rows without data stay harmless.
        let rows = run.order.narrow(0, own.start, own.len())?;
        let rows = rows.pad_with_same(0, 0, graph.batch - own.len())?;
        let mut moment = Moment {
            seed: run.seed,
            step: run.first_step + index as u64,
            live_rows,
            first_row: graph.window.first_row,
            all_reduce: Some(run.all_reduce.clone()),
            ..Moment::default()
        };
        for (input, data) in graph.inputs.iter().zip(&run.data) {
            moment.inputs.insert(input.name.clone(), data.index_select(&rows, 0)?);
        }

        let mut values = self.0.run(&moment)?;
        for (update, value) in graph.updates.iter().zip(values.split_off(graph.outputs.len())) {
            update.variable.set(value)?;
        }
        let part = |(output, value): (_, Tensor)| match Node::of(output).is_batch_axis(0) {
            true => Ok(value.narrow(0, 0, live_rows)?),
            false => Ok(value.unsqueeze(0)?),
        };
        graph.outputs.iter().zip(values).map(part).collect()
    }
}

/// Metal's objects pile up in a long loop unless each turn has its own autorelease pool.
fn releasing_temporaries<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "macos")]
    return objc2::rc::autoreleasepool(|_| work());
    #[cfg(not(target_os = "macos"))]
    work()
}
