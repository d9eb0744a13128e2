//! What a step costs, by counting: a model that a user composes takes two phases, which are two
//! launches on a GPU, and no allocation.

#![allow(unsafe_code, reason = "a counting allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::{DType, Device};
use rushlight_autograd::Tensor;
use rushlight_engine::{Backend, DeviceChoice, Order, Step};
use rushlight_nn::{
    Activation, AdamW, Dropout, Embedding, LayerNorm, Linear, Mlp, Module, Optimizer, Parameters,
    Pass, Periodic, Residual, Sequential, loss, schedule,
};

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Two categories and three numbers, embedded, through residual blocks.
fn compile(backend: &Backend, batch: usize) -> rushlight_engine::Result<Step> {
    let (parameters, pass) = (Parameters::new(0), &mut Pass::training());
    let x = Tensor::input("x", &[batch, 5]);
    let embedded = [
        Embedding::new(&parameters.at("shop"), 1000, 12)?.forward(&x.at(1, 0), pass),
        Embedding::new(&parameters.at("day"), 7, 4)?.forward(&x.at(1, 1), pass),
        Periodic::new(&parameters.at("numbers"), 3, 8, 0.1)?
            .forward(&x.slice(1, 2..), pass)
            .flatten(1),
    ];
    let mut body = Sequential::new().then(Linear::new(&parameters.at("in"), 64, 48)?);
    for block in [parameters.at(0), parameters.at(1)] {
        let mlp = Mlp::new(&block, &[48, 64, 48], Activation::Gelu)?.with_dropout(0.1);
        let norm = LayerNorm::new(&block.at("norm"), 48)?;
        body = body.then(Residual(Sequential::new().then(norm).then(mlp).then(Dropout(0.1))));
    }
    let body = body.then(Linear::new(&parameters.at("out"), 48, 5)?);
    let logits = body.forward(&Tensor::cat(&embedded, 1), pass);
    let loss = loss::cross_entropy(&logits, &Tensor::input("y", &[batch]));
    let rate = schedule::from_fn(9, |step| 1e-3 / (1 + step) as f64) * schedule::warm_up(5);
    let updates = AdamW::new(rate).minimize(&loss, &parameters)?;
    Step::compile(backend, &[loss], &updates)
}

#[test]
fn a_composed_model_takes_two_phases_and_no_allocation() {
    let gpu = cfg!(feature = "cuda").then_some((DeviceChoice::Cuda(0), 256));
    for (device, batch) in
        [(DeviceChoice::Cpu, 256), (DeviceChoice::Cpu, 2048)].into_iter().chain(gpu)
    {
        let backend = Backend::new(device).unwrap().with_threads(1);
        let mut step = compile(&backend, batch).unwrap();
        assert_eq!(step.to_string().matches("phase").count(), 2, "{step}");

        let x = candle_core::Tensor::ones((1, 5), DType::F32, &Device::Cpu).unwrap();
        let y = candle_core::Tensor::ones(1, DType::U32, &Device::Cpu).unwrap();
        let mut allocations = |steps: usize| {
            let order = Order::new(vec![0; steps * batch], &backend).unwrap();
            let before = ALLOCATIONS.load(Ordering::Relaxed);
            step.run_in_order(&[("x", &x), ("y", &y)], &order).unwrap();
            ALLOCATIONS.load(Ordering::Relaxed) - before
        };
        // A first run captures graphs. Several threads would allocate each time that they are woken.
        let mut least = |steps| (0..3).map(|_| allocations(steps)).min();
        assert_eq!(least(1), least(35));
    }
}
