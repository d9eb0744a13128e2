//! Memory stays flat over many steps, many predictions and long files.

#![allow(unsafe_code, reason = "an allocator that counts")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rushlight::nn::{Activation, AdamW, Mlp, Module, Optimizer, Parameters, Pass, loss};
use rushlight::{Backend, DeviceChoice, Model, Predictor, Step, Tensor};
use rushlight_data::{Reading, Source};

static HELD: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HELD.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller's promise is the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[track_caller]
fn assert_flat(times: usize, mut work: impl FnMut()) {
    (0..100).for_each(|_| work());
    let before = HELD.load(Relaxed);
    (0..times).for_each(|_| work());
    assert!(HELD.load(Relaxed) < before + times / 2, "{before} bytes became {HELD:?}");
}

/// One test, since the count is the whole process's.
#[test]
fn memory_does_not_grow() {
    let (backend, parameters) = (Backend::new(DeviceChoice::Cpu).unwrap(), Parameters::new(0));
    let mlp = Mlp::new(&parameters, &[2, 4, 2], Activation::Relu).unwrap();
    let (input, x) = (Tensor::input("x", &[4, 2]), Tensor::random(&[4, 2], 0).eval().unwrap());
    let loss = loss::mse(&mlp.forward(&input, &mut Pass::training()), &input);
    let updates = AdamW::new(1e-3).minimize(&loss, &parameters).unwrap();
    let mut step = Step::compile(&backend, &[loss], &updates).unwrap();
    assert_flat(100_000, || _ = step.run(&[("x", &x)]).unwrap());
    let predictor = Predictor::new(&backend, mlp);
    assert_flat(100_000, || _ = predictor.predict(&x).unwrap());

    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1");
    let (model, table) = (
        Model::load(stored.join("table.safetensors")).unwrap(),
        std::fs::read_to_string(stored.join("houses.csv")).unwrap(),
    );
    let (oracle, lines) = (
        model.on(&backend),
        Vec::from_iter(table.lines().map(|line| Vec::from_iter(line.split(',')))),
    );
    assert_flat(10_000, || _ = oracle.predict(&lines[0], &lines[1..2]).unwrap());

    let (header, rows) = table.split_once('\n').unwrap();
    let threads = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let [long, longer] = [5000, 20_000].map(|copies| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("{header}\n{}", rows.repeat(copies))).unwrap();
        PEAK.store(0, Relaxed);
        let (encoding, mut tally) = (model.encoding(), rushlight_train::Tally::default());
        let samples =
            Source::new(file.path()).unwrap().train(&encoding.reading(Reading::default())).unwrap();
        threads
            .install(|| {
                encoding.stream_labelled(samples, &mut vec![], |x| oracle.score(x, &mut tally))
            })
            .unwrap();
        assert_eq!(tally.scores().rows(), 64 * copies);
        PEAK.load(Relaxed) as f64
    });
    assert!(longer < 1.2 * long, "{long} bytes became {longer}");
}
