//! A run's allocations do not depend on its number of steps.

#![allow(unsafe_code, reason = "a counting allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use candle_core::{DType, Device};
use rushlight_autograd::Tensor;
use rushlight_engine::{Backend, BackendOptions, DeviceChoice, Order, Purpose, Step};
use rushlight_nn::{Activation, AdamW, Mlp, Module, Optimizer, Pass, loss};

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

#[test]
fn a_step_allocates_nothing() {
    let options = BackendOptions { device: DeviceChoice::Cpu, ..Default::default() };
    let backend = Backend::new(options, Purpose::Training).unwrap();
    for batch in [128, 2048] {
        let model = Mlp::new(&[100, 128, 64, 5], Activation::Gelu, 0).unwrap().with_dropout(0.1);
        let logits = model.forward(&Tensor::input("x", &[batch, 100]), &mut Pass::training());
        let loss = loss::cross_entropy(&logits, &Tensor::input("y", &[batch]));
        let updates = AdamW::new(1e-3).minimize(&loss, &model.parameters()).unwrap();
        let mut step = Step::compile(&backend, &[loss], &updates).unwrap();

        let x = candle_core::Tensor::ones((1, 100), DType::F32, &Device::Cpu).unwrap();
        let y = candle_core::Tensor::ones(1, DType::U32, &Device::Cpu).unwrap();
        let mut allocations = |steps: usize| {
            let order = Order::new(vec![0; steps * batch], &backend).unwrap();
            let before = ALLOCATIONS.load(Ordering::Relaxed);
            step.run(&[("x", &x), ("y", &y)], &order).unwrap();
            ALLOCATIONS.load(Ordering::Relaxed) - before
        };
        // The thread pool makes a few of its own, now and then.
        let mut least = |steps| (0..3).map(|_| allocations(steps)).min();
        assert_eq!(least(1), least(30));
    }
}
