//! Single kernels, on the fused executor and on candle's own: `cargo bench -p rushlight-benches`.

#![allow(missing_docs, reason = "criterion's macro makes a public function")]

use criterion::{Criterion, criterion_group, criterion_main};
use rushlight::nn::{AdamW, Optimizer};
use rushlight::{Backend, DeviceChoice, Executor, Tensor, Variable};

/// Each run takes this many steps, so that starting it counts for little.
const STEPS: usize = 16;

fn variable(shape: &[usize]) -> Variable {
    let values = Tensor::random(shape, 0).eval().expect("the shape is valid");
    Variable::new("x", values).expect("the shape is valid")
}

fn kernels(criterion: &mut Criterion) {
    let (x, weights) = (variable(&[256, 512]), variable(&[512, 512]));
    let indices =
        Tensor::from((Tensor::random(&[256], 1) * 512.0).floor().eval().expect("it is valid"));
    let results = [
        ("product", x.matmul(&weights.t())),
        ("product over rows", x.t().matmul(&x)),
        ("gelu", x.gelu()),
        ("softmax", x.softmax(1)),
        ("column sum", x.sum(0)),
        ("lookup", weights.lookup(&indices)),
    ];
    let adamw = AdamW::new(1e-3).updates(&[(weights.clone(), (&variable(&[512, 512])).into())]);
    let stored = results.map(|(name, result)| (name, vec![(variable(result.shape()), result)]));
    for (name, updates) in stored.into_iter().chain([("adamw", adamw.expect("it is valid"))]) {
        let mut group = criterion.benchmark_group(name);
        for executor in [Executor::Fused, Executor::Candle] {
            let backend = Backend::new(DeviceChoice::Auto).and_then(|x| x.with_executor(executor));
            let Ok(backend) = backend else { continue };
            let mut step = rushlight::Step::compile(&backend, &[], &updates).expect("it is valid");
            group.bench_function(executor.to_string(), |bencher| {
                bencher.iter(|| {
                    step.repeat(STEPS).expect("the step runs");
                    backend.device().synchronize().expect("the device works");
                });
            });
        }
    }
}

criterion_group!(benches, kernels);
criterion_main!(benches);
