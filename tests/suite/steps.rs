//! Known answers from compiled steps, on every backend.

use rushlight::candle::{Device, Tensor as Data};
use rushlight::nn::{AdamW, Dropout, Module, Optimizer, Pass, Schedule, Sgd, loss};
use rushlight::{Backend, Order, Precision, Step, Tensor, Variable};

use crate::support::{every_backend, floats, name, noise, oracle};

fn vector(values: &[f32]) -> Data {
    Data::new(values, &Device::Cpu).unwrap()
}

fn variable(name: &str, values: &[f32]) -> Variable {
    Variable::new(name, vector(values)).unwrap()
}

/// The first output of a run over `x`, in order.
fn run(step: &mut Step, backend: &Backend, x: &[f32]) -> Vec<f32> {
    let outputs =
        step.run(&[("x", &vector(x))], &Order::sequential(x.len(), backend).unwrap()).unwrap();
    outputs.first().map(floats).unwrap_or_default()
}

fn outputs(backend: &Backend, output: Tensor, x: &[f32]) -> Vec<f32> {
    run(&mut Step::compile(backend, &[output], &[]).unwrap(), backend, x)
}

#[track_caller]
fn assert_near(got: &[f32], want: &[f32], backend: &Backend) {
    let close = got.len() == want.len() && got.iter().zip(want).all(|(a, b)| (a - b).abs() < 5e-5);
    assert!(close, "{}: {got:?}, not {want:?}", name(backend));
}

#[test]
fn a_short_batch_counts_only_its_rows() {
    let x = Tensor::input("x", &[256]);
    let rows: Vec<_> = (0..258).map(|row| -(row as f32)).collect();
    for backend in every_backend() {
        assert_eq!(outputs(&backend, x.mean_all(), &rows), [-127.5, -256.5]);
        assert_eq!(outputs(&backend, x.sum_all(), &rows), [-32640.0, -513.0]);
        assert_eq!(outputs(&backend, x.max(&[0]), &rows), [0.0, -256.0]);
        assert_eq!(outputs(&backend, -&x, &rows)[257..], [257.0]);
    }
}

#[test]
fn adam_keeps_its_moments_between_runs() {
    for backend in every_backend() {
        let w = variable("w", &[0.0]);
        let adam = AdamW { weight_decay: 0.0, ..AdamW::new(0.1) };
        let updates =
            adam.minimize(&(&w * Tensor::input("x", &[1])).sum_all(), std::slice::from_ref(&w));
        let mut step = Step::compile(&backend, &[], &updates.unwrap()).unwrap();
        run(&mut step, &backend, &[1.0]);
        assert_near(&floats(&w.value().unwrap()), &[-0.1], &backend);
        run(&mut step, &backend, &[-1.0]);
        assert_near(&floats(&w.value().unwrap()), &[-0.094737], &backend);
    }
}

#[test]
fn the_cosine_schedule_continues_across_runs_and_ends_at_zero() {
    for backend in every_backend() {
        let mut step = Step::compile(&backend, &[Schedule::Cosine.rate(1.0, 4)], &[]).unwrap();
        let rates =
            [run(&mut step, &backend, &[0.0; 2]), run(&mut step, &backend, &[0.0; 4])].concat();
        assert_near(&rates, &[1.0, 0.85355, 0.5, 0.14645, 0.0, 0.0], &backend);
    }
}

#[test]
fn steps_and_variables_see_each_others_changes() {
    for backend in every_backend() {
        let count = variable("count", &[0.0, 10.0]);
        let mut counter = Step::compile(&backend, &[], &[(count.clone(), &count + 1.0)]).unwrap();
        let mut reader = Step::compile(&backend, &[&count * 2.0], &[]).unwrap();
        run(&mut counter, &backend, &[0.0; 77]);
        assert_eq!(run(&mut reader, &backend, &[0.0]), [154.0, 174.0]);
        count.set(vector(&[5.0, 6.0])).unwrap();
        run(&mut counter, &backend, &[0.0]);
        drop(counter);
        assert_eq!(run(&mut reader, &backend, &[0.0]), [12.0, 14.0]);
    }
}

#[test]
fn dropout_masks_are_the_same_on_every_backend_and_new_at_each_step() {
    let masks = |backend: &Backend, seed| {
        let kept = Dropout(0.25).forward(&Tensor::input("x", &[4000]), &mut Pass::training());
        run(
            &mut Step::compile(backend, &[kept], &[]).unwrap().with_seed(seed),
            backend,
            &[3.0; 8000],
        )
    };
    let expected = masks(&oracle(Precision::F32), 7);
    assert!((expected.iter().sum::<f32>() / 8000.0 - 3.0).abs() < 0.06);
    assert_ne!(expected[..4000], expected[4000..]);
    assert_ne!(masks(&oracle(Precision::F32), 8), expected);
    for backend in every_backend() {
        assert_near(&masks(&backend, 7), &expected, &backend);
    }
}

#[test]
fn relu_keeps_nan_and_cross_entropy_survives_large_logits() {
    let x = Tensor::input("x", &[1]);
    let logits = Tensor::from_slice(&[1000_f32, 0.0], &[1, 2]);
    for backend in every_backend() {
        assert!(outputs(&backend, x.relu(), &[f32::NAN])[0].is_nan(), "{}", name(&backend));
        let losses = outputs(&backend, loss::cross_entropy(&logits, &x), &[0.0, 1.0, 2.0, -1.0]);
        assert_eq!(losses[..2], [0.0, 1000.0]);
        assert!(losses[2].is_nan() && losses[3].is_nan(), "labels out of range");
    }
}

#[test]
fn bytes_and_whole_numbers_feed_as_floats() {
    for backend in every_backend() {
        let mut step = Step::compile(&backend, &[Tensor::input("x", &[2]) * 0.5], &[]).unwrap();
        let order = Order::new(vec![1, 0, 1], &backend).unwrap();
        for data in [
            Data::new(&[9_u8, 3, 255], backend.device()),
            Data::new(&[9_u32, 3, 255], backend.device()),
        ] {
            let data = data.unwrap().narrow(0, 1, 2).unwrap();
            assert_eq!(floats(&step.run(&[("x", &data)], &order).unwrap()[0]), [127.5, 1.5, 127.5]);
        }
    }
}

#[test]
fn misuses_are_errors() {
    let (w, unused) = (variable("w", &[1.0]), variable("unused", &[1.0]));
    let error = Sgd::new(0.1).minimize(&w.sum_all(), &[w.clone(), unused]).unwrap_err();
    assert!(error.to_string().contains("does not depend on `unused`"), "{error}");

    let x = Tensor::input("x", &[4, 2]);
    for backend in every_backend() {
        let compile = |outputs: &[Tensor], updates: &[_]| {
            Step::compile(&backend, outputs, updates).err().unwrap()
        };
        let run = |name, shape: &[usize], row| {
            let mut step = Step::compile(&backend, std::slice::from_ref(&x), &[]).unwrap();
            step.run(&[(name, &noise(shape, 0))], &Order::new(vec![row], &backend).unwrap())
                .unwrap_err()
        };
        let errors = [
            (compile(&[], &[(w.clone(), Tensor::arange(2))]), "its update is [2]"),
            (compile(&[], &[(w.clone(), -&w), (w.clone(), -&w)]), "updated twice"),
            (compile(&[x.clone(), Tensor::input("y", &[5])], &[]), "differ in batch size"),
            (compile(&[Tensor::random(&[1 << 20, 1 << 20], 0)], &[]), "too large"),
            (run("y", &[3, 2], 0), "no data was given for the input `x`"),
            (run("x", &[3, 5], 0), "rows of [2]"),
            (run("x", &[3, 2], 3), "needs 4 rows"),
        ];
        for (error, expected) in errors {
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
