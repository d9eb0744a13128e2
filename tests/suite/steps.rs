//! Known answers from compiled steps, on every backend.

use rushlight::candle::{Device, Tensor as Data};
use rushlight::nn::{
    AdamW, Dropout, Embedding, Init, LayerNorm, Module, Optimizer, Parameters, Pass, Sgd, loss,
    schedule,
};
use rushlight::{Backend, Order, Precision, Step, Tensor, Variable, grad};

use crate::support::{assert_close, every_backend, floats, fused, name, noise, oracle};

fn vector(values: &[f32]) -> Data {
    Data::new(values, &Device::Cpu).unwrap()
}

fn variable(name: &str, values: &[f32]) -> Variable {
    Variable::new(name, vector(values)).unwrap()
}

/// The first output of a run over `x`, in order.
fn run(step: &mut Step, backend: &Backend, x: &[f32]) -> Vec<f32> {
    let outputs = step
        .run_in_order(&[("x", &vector(x))], &Order::sequential(x.len(), backend).unwrap())
        .unwrap();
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
        assert_eq!(outputs(&backend, x.mean(..), &rows), [-127.5, -256.5]);
        assert_eq!(outputs(&backend, x.sum(..), &rows), [-32640.0, -513.0]);
        assert_eq!(outputs(&backend, x.max_keepdim(0), &rows), [0.0, -256.0]);
        assert_eq!(outputs(&backend, -&x, &rows)[257..], [257.0]);
    }
}

#[test]
fn adam_keeps_its_moments_between_runs() {
    for backend in every_backend() {
        let parameters = Parameters::new(0);
        let w = parameters.parameter("w", &[1], Init::Constant(0.0)).unwrap();
        let adam = AdamW { weight_decay: 0.0, ..AdamW::new(0.1) };
        let updates = adam.minimize(&(&w * Tensor::input("x", &[1])).sum(..), &parameters);
        let mut step = Step::compile(&backend, &[], &updates.unwrap()).unwrap();
        run(&mut step, &backend, &[1.0]);
        assert_near(&floats(&w.value().unwrap()), &[-0.1], &backend);
        run(&mut step, &backend, &[-1.0]);
        assert_near(&floats(&w.value().unwrap()), &[-0.094737], &backend);
    }
}

#[test]
fn a_new_step_goes_on_from_the_state_of_another() {
    for backend in every_backend() {
        let compile = || {
            let parameters = Parameters::new(0);
            let weight = parameters.parameter("w", &[], Init::Constant(0.0)).unwrap();
            let loss = (Tensor::input("slope", &[1]) * &weight).sum(..);
            let updates =
                AdamW { weight_decay: 0.0, ..AdamW::new(0.1) }.minimize(&loss, &parameters);
            (
                Step::compile(&backend, &[schedule::cosine(1.0, 4)], &updates.unwrap()).unwrap(),
                weight,
            )
        };
        let ((mut first, _), (mut second, weight)) = (compile(), compile());
        first.run(&[("slope", &vector(&[1.0]))]).unwrap();
        for (saved, loaded) in first.state().iter().zip(second.state()) {
            loaded.set(saved.value().unwrap()).unwrap();
        }
        second.set_steps_taken(first.steps_taken());
        second.run(&[("slope", &vector(&[-1.0]))]).unwrap();
        assert!((weight.item().unwrap() + 0.094_737).abs() < 1e-6, "{}", name(&backend));

        let mut third = compile().0;
        third.set_steps_taken(2);
        let rates = third.run(&[("slope", &vector(&[0.0; 3]))]).unwrap().remove(0);
        assert_close(&rates, &vector(&[0.5, 0.146_447, 0.0]), 1e-5, &name(&backend));
    }
}

#[test]
fn the_cosine_schedule_continues_across_runs_and_ends_at_zero() {
    for backend in every_backend() {
        let mut step = Step::compile(&backend, &[schedule::cosine(1.0, 4)], &[]).unwrap();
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
        let losses =
            outputs(&backend, loss::cross_entropy(&logits, &x), &[0.0, 1.0, 2.0, -1.0, 0.5]);
        assert_eq!(losses[..2], [0.0, 1000.0]);
        assert!(losses[2..].iter().all(|loss| loss.is_nan()), "labels out of range");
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
            assert_eq!(
                floats(&step.run_in_order(&[("x", &data)], &order).unwrap()[0]),
                [127.5, 1.5, 127.5]
            );
        }
    }
}

#[test]
fn long_vectors_agree_with_the_oracle() {
    for shape in
        [&[63][..], &[1025], &[2048], &[4099], &[70_001], &[3, 4101], &[4_200_001], &[2051, 2051]]
    {
        let results = |backend: &Backend| {
            let x = Variable::new("x", noise(shape, 1)).unwrap();
            let y = Tensor::from(noise(shape, 2));
            // All below the zeros that pad a row.
            let negative = -(&*x * &y).exp();
            let outputs = [negative.sum(-1), negative.max(-1), negative.argmax(-1), negative];
            let updates = [(x.clone(), (&*x * &y + 1.0).relu() * &*x - y.max(..))];
            let mut results =
                Step::compile(backend, &outputs, &updates).unwrap().repeat(2).unwrap();
            results.push(x.value().unwrap());
            results
        };
        let expected = results(&oracle(Precision::F32));
        for backend in fused(Precision::F32) {
            for (got, want) in results(&backend).iter().zip(&expected) {
                assert_close(got, want, 1e-5, &format!("{} {shape:?}", name(&backend)));
            }
        }
    }
}

#[test]
fn misuses_are_errors() {
    let parameters = Parameters::new(0);
    let [w, _] =
        ["w", "unused"].map(|name| parameters.parameter(name, &[1], Init::Normal(1.0)).unwrap());
    let error = Sgd::new(0.1).minimize(&w.sum(..), &parameters).unwrap_err();
    assert!(error.to_string().contains("does not depend on `unused`"), "{error}");

    let x = Tensor::input("x", &[4, 2]);
    for backend in every_backend() {
        let compile = |outputs: &[Tensor], updates: &[_]| {
            Step::compile(&backend, outputs, updates).err().unwrap()
        };
        let run = |name, shape: &[usize], row| {
            let mut step = Step::compile(&backend, std::slice::from_ref(&x), &[]).unwrap();
            step.run_in_order(
                &[(name, &noise(shape, 0))],
                &Order::new(vec![row], &backend).unwrap(),
            )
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

/// The values and then the slopes of `function` at `points`.
fn values_and_slopes(
    backend: &Backend,
    function: impl Fn(&Tensor) -> Tensor,
    points: &[f32],
) -> Vec<f32> {
    let x = Tensor::from_slice(points, &[points.len()]);
    let y = function(&x);
    let both = Tensor::cat(
        &[y.reshape(&[y.element_count()]), grad(&y.sum(..), [&x]).unwrap().remove(0)],
        0,
    );
    outputs(backend, both, &[0.0])
}

#[test]
fn functions_hold_at_their_edges() {
    let mut norm = LayerNorm::new(&Parameters::new(0), 3).unwrap();
    norm.epsilon = 0.0;
    let first_normed = |x: &Tensor| norm.forward(x, &mut Pass::training()).at(0, 0);
    let all = |x: &Tensor| {
        let each = [Tensor::mish, Tensor::gelu, Tensor::softplus, Tensor::silu, Tensor::relu];
        each.iter().fold(x.elu(1.0) + x.selu(), |sum, function| sum + function(x)) / 1000.0
    };
    for backend in every_backend() {
        let check = |function: &dyn Fn(&Tensor) -> Tensor, points: &[f32], expected: &[f32]| {
            assert_near(&values_and_slopes(&backend, function, points), expected, &backend);
        };
        check(&first_normed, &[1.0, 2.0, 3.0], &[-1.22474, 0.20412, -0.40825, 0.20412]);
        check(
            &|x| loss::binary_cross_entropy(x, &Tensor::full(&[1], 0.0)),
            &[100.0],
            &[100.0, 1.0],
        );
        check(&|x| x.relu() + x.silu() + x.elu(1.0) * 10.0, &[0.0], &[0.0, 10.5]);
        check(&|x| x.elu(1.0), &[1000.0], &[1000.0, 1.0]);
        check(&all, &[-1000.0, 1000.0], &[-0.002758, 7.0507, 0.0, 0.0070507]);
    }
}

#[test]
fn a_sum_of_2_to_the_26_ones_is_exact() {
    for backend in every_backend() {
        for shape in [&[1 << 26][..], &[1 << 20, 64]] {
            assert_eq!(outputs(&backend, Tensor::full(shape, 1.0).sum(..), &[0.0]), [67_108_864.0]);
        }
    }
}

#[test]
fn one_category_in_every_row_gives_the_same_bits_each_time() {
    let embedding = Embedding::new(&Parameters::new(0), 5, 24).unwrap();
    let embedded = embedding.forward(&Tensor::input("x", &[4096]), &mut Pass::training());
    let weights = Tensor::from(noise(&[4096, 24], 1));
    let gradient = grad(&(embedded * &weights).sum(..), [&*embedding.weight]).unwrap();
    let expected: Vec<_> = weights.mean(0).to_vec().unwrap().iter().map(|&x| x as f32).collect();
    for backend in every_backend() {
        let mut step = Step::compile(&backend, &[&gradient[0] / 4096.0], &[]).unwrap();
        let first = run(&mut step, &backend, &[3.0; 4096]);
        assert_near(&first, &[&[0.0; 72][..], &expected, &[0.0; 24]].concat(), &backend);
        assert!(
            (0..20).all(|_| run(&mut step, &backend, &[3.0; 4096]) == first),
            "{}",
            name(&backend)
        );
    }
}

#[test]
fn an_index_out_of_range_gives_nan_and_no_gradient() {
    let table = Tensor::from_slice(&[5_f32, 6.0], &[2]);
    let found = table.lookup(&Tensor::input("x", &[6]));
    let indices = [1.0, 2.0, -1.0, 0.5, f32::NAN, 1e30];
    for backend in every_backend() {
        let values = outputs(&backend, found.clone(), &indices);
        assert!(values[0] == 6.0 && values[1..].iter().all(|x| x.is_nan()), "{}", name(&backend));
        assert_eq!(
            outputs(&backend, grad(&found.sum(..), [&table]).unwrap().remove(0), &indices),
            [0.0, 1.0]
        );
    }
}
