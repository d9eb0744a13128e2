//! Steps that each take a share of every batch, with threads standing in for ranks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier, Mutex};

use rushlight::candle::Device;
use rushlight::nn::{Activation, AdamW, Optimizer};
use rushlight::{Data, Executor, Precision, Step, Tensor, Variable, grad};
use rushlight_autograd::ranks::{AllReduce, sum_over_ranks};

use crate::agreement::Shape;
use crate::network::Network;
use crate::support::{
    assert_close, assert_losses_close, every_backend, floats, fused, name, oracle,
};

/// Each with its number of ranks. Among them are short shares, and ranks with no row at all.
const SHAPES: [(Shape, usize); 7] = [
    ((&[16, 64, 64, 3], 32, Activation::Relu, 0.0), 2),
    ((&[5, 9, 1], 2, Activation::Tanh, 0.3), 3),
    ((&[17, 257, 65, 17], 257, Activation::Silu, 0.3), 3),
    ((&[32, 64, 17, 8], 9001, Activation::Silu, 0.1), 2),
    ((&[9, 300, 220, 3], 4300, Activation::Tanh, 0.0), 2),
    ((&[20, 600, 600, 600], 50, Activation::Gelu, 0.1), 2),
    ((&[270, 1700, 3], 1900, Activation::Tanh, 0.1), 2),
];

/// What `work` gives on each rank, and the number of all-reduces.
fn on_ranks<T: Send>(count: usize, work: impl Fn(usize, AllReduce) -> T + Sync) -> (Vec<T>, usize) {
    let board = Arc::new((Mutex::new(vec![vec![]; count]), Barrier::new(count)));
    let calls = Arc::new(AtomicUsize::new(0));
    let all_reduce = |rank: usize| -> AllReduce {
        let (board, calls) = (board.clone(), calls.clone());
        Arc::new(move |own, sums| {
            let (parts, barrier) = &*board;
            parts.lock().unwrap()[rank] = own.to_vec();
            calls.fetch_add(usize::from(barrier.wait().is_leader()), Ordering::Relaxed);
            let all = parts.lock().unwrap().clone();
            barrier.wait();
            (0..).zip(sums).for_each(|(at, sum)| *sum = all.iter().map(|part| part[at]).sum());
        })
    };
    let results = std::thread::scope(|scope| {
        let start = |rank| {
            let (work, all_reduce) = (&work, all_reduce(rank));
            scope.spawn(move || work(rank, all_reduce))
        };
        let threads: Vec<_> = (0..count).map(start).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    (results, calls.load(Ordering::Relaxed))
}

#[test]
fn row_gradients_of_1_1_1_on_one_rank_and_5_on_another_average_to_2() {
    let rows = Data::new(&[[1_f32], [1.0], [1.0], [5.0]], &Device::Cpu).unwrap();
    for backend in every_backend() {
        let (gradients, _) = on_ranks(2, |rank, all_reduce| {
            let weight = Variable::new("weight", rows.get(0).unwrap()).unwrap();
            let loss = (Tensor::input("x", &[3, 1]) * &weight).mean(..);
            let graph = (sum_over_ranks(&grad(&loss, [&*weight]).unwrap()), vec![]);
            let mut step = Step::compile_share(&backend, &graph, (rank, 6), &all_reduce).unwrap();
            floats(&step.run(&[("x", &rows)]).unwrap()[0])
        });
        assert_eq!(gradients, [[2.0], [2.0]], "{}", name(&backend));
    }
}

#[test]
fn gradients_agree_with_those_of_the_whole_batch() {
    let precisions = Precision::ALL.into_iter().cycle();
    for (((widths, batch, activation, dropout), ranks), precision) in
        SHAPES.into_iter().zip(precisions)
    {
        let network = || Network::random(widths, batch, activation, dropout);
        let expected = network().gradients(&oracle(precision));
        let tolerance = if precision == Precision::F32 { 1e-5 } else { 1e-2 };
        for backend in fused(precision).chain([oracle(precision)]) {
            let share = |rank, all_reduce| network().shared((rank, ranks), all_reduce);
            let (all, _) = on_ranks(ranks, |rank, sum| share(rank, sum).gradients(&backend));
            for (got, want) in all.iter().flat_map(|own| own.iter().zip(&expected)) {
                assert_close(got, want, tolerance, &format!("{widths:?} on {}", name(&backend)));
            }
        }
    }
}

#[test]
fn fifty_steps_agree_and_each_has_one_all_reduce() {
    for &((widths, batch, activation, dropout), ranks) in &SHAPES[..4] {
        let network = || Network::random(widths, batch, activation, dropout);
        let optimizer = || AdamW::new(3e-4).clipped(0.5);
        let expected = network().train(&oracle(Precision::F32), &optimizer(), 50);
        for backend in every_backend().filter(|x| batch < 100 || x.executor() == Executor::Fused) {
            let (all, calls) = on_ranks(ranks, |rank, all_reduce| {
                let own = network().shared((rank, ranks), all_reduce);
                let losses = own.train(&backend, &optimizer(), 50);
                (losses, floats(&own.parameters.all()[0].value().unwrap()))
            });
            assert_losses_close(&all[0].0, &expected, &format!("{widths:?} on {}", name(&backend)));
            assert!(all.iter().all(|own| *own == all[0]), "{widths:?}: the ranks drifted apart");
            assert!(calls == 50 || backend.executor() == Executor::Candle, "{calls}");
        }
    }
}
