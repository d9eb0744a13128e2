//! Every gradient rule against finite differences in f64, and the known answers of the autograd.

use rushlight_autograd::graph::topological_order;
use rushlight_autograd::random::Key;
use rushlight_autograd::{Tensor, grad};

type Function = fn(&[Tensor]) -> Tensor;

/// A name, the shapes of the arguments, and a function of them.
const CASES: &[(&str, &[&[usize]], Function)] = &[
    ("neg", &[&[3]], |x| -&x[0]),
    ("sqrt", &[&[3]], |x| (&x[0] + 2.0).sqrt()),
    ("exp", &[&[3]], |x| x[0].exp()),
    ("log", &[&[3]], |x| (&x[0] + 2.0).log()),
    ("sin", &[&[3]], |x| x[0].sin()),
    ("cos", &[&[3]], |x| x[0].cos()),
    ("tanh", &[&[3]], |x| x[0].tanh()),
    ("sigmoid", &[&[3]], |x| x[0].sigmoid()),
    ("erf", &[&[3]], |x| x[0].erf()),
    ("relu", &[&[9]], |x| x[0].relu()),
    ("gelu", &[&[9]], |x| x[0].gelu()),
    ("silu", &[&[9]], |x| x[0].silu()),
    ("square", &[&[3]], |x| x[0].square()),
    ("add", &[&[2, 3], &[3]], |x| &x[0] + &x[1]),
    ("sub", &[&[2, 1], &[1, 3]], |x| &x[0] - &x[1]),
    ("mul", &[&[2, 1, 4], &[3, 1]], |x| &x[0] * &x[1]),
    ("div", &[&[], &[2, 3]], |x| &x[0] / (&x[1] + 2.0)),
    ("select", &[&[4, 3], &[3]], |x| x[0].gt(&x[1]).select(&x[0], &x[1])),
    ("comparisons", &[&[5]], |x| (x[0].lt(0.0) + x[0].eq(&x[0])) * &x[0]),
    ("matmul", &[&[2, 3], &[3, 4]], |x| x[0].matmul(&x[1])),
    ("matmul of transposes", &[&[3, 2], &[4, 3]], |x| x[0].t().matmul(&x[1].t())),
    ("matmul with itself", &[&[3, 3]], |x| x[0].matmul(&x[0])),
    ("sum", &[&[2, 3, 4]], |x| x[0].sum([0, 2])),
    ("mean", &[&[2, 3, 4]], |x| x[0].mean_keepdim(1)),
    ("max", &[&[2, 3, 4]], |x| x[0].max([1, 2])),
    ("reshape", &[&[2, 6]], |x| x[0].reshape(&[3, 2, 2])),
    ("transpose", &[&[2, 3, 4]], |x| x[0].transpose(0, 2)),
    ("broadcast_to", &[&[3, 1]], |x| x[0].broadcast_to(&[2, 3, 4])),
    ("floor", &[&[3]], |x| x[0].floor() * &x[0]),
    ("pow", &[&[3]], |x| (&x[0] + 2.0).pow(1.7) + x[0].pow(3.0)),
    ("log1p", &[&[3]], |x| (&x[0] * 0.5).log1p()),
    ("elu", &[&[9]], |x| x[0].elu(0.7)),
    ("mish", &[&[9]], |x| x[0].mish()),
    ("softmax", &[&[2, 3]], |x| x[0].softmax(-1) + x[0].log_softmax(0)),
    ("logsumexp", &[&[2, 3]], |x| x[0].logsumexp(1)),
    ("slice", &[&[2, 5]], |x| x[0].slice(1, 1..3) * x[0].slice(1, 3..)),
    ("cat", &[&[2, 1], &[2, 3]], |x| Tensor::cat(&[x[0].clone(), x[1].clone()], 1)),
    ("lookup", &[&[3, 2]], |x| x[0].lookup(&Tensor::from_slice(&[2_u8, 0, 2, 2], &[2, 2]))),
    ("matmul of stacks", &[&[2, 1, 2, 3], &[4, 3, 2]], |x| x[0].matmul(&x[1])),
    ("matmul of a stack", &[&[2, 2, 3], &[3]], |x| x[0].matmul(&x[1])),
];

fn noise(shape: &[usize], stream: u32) -> Tensor {
    let key = Key::new(1, 0, stream);
    let positions = 0..shape.iter().product::<usize>() as u32;
    let values: Vec<_> = positions.map(|at| f64::from(key.uniform(at)) * 2.0 - 1.0).collect();
    Tensor::from_slice(&values, shape)
}

fn scalar(tensor: &Tensor) -> f64 {
    // The f64 zero makes the whole evaluation f64.
    (tensor + Tensor::from_slice(&[0.0], &[])).to_vec().unwrap()[0]
}

/// Compares the slope of `loss` along a random direction in each argument with a central difference.
fn check(name: &str, shapes: &[&[usize]], loss: impl Fn(&[Tensor]) -> Tensor) {
    const STEP: f64 = 1e-6;
    let x: Vec<_> = (0..).zip(shapes).map(|(stream, shape)| noise(shape, stream)).collect();
    for (index, gradient) in grad(&loss(&x), &x).unwrap().iter().enumerate() {
        assert_eq!(gradient.shape(), shapes[index], "{name}");
        let direction = noise(shapes[index], 50);
        let moved = |distance: f64| {
            let mut x = x.clone();
            x[index] = &x[index] + &direction * distance;
            scalar(&loss(&x))
        };
        let measured = (moved(STEP) - moved(-STEP)) / (2.0 * STEP);
        let derived = scalar(&(gradient * &direction).sum(..));
        assert!(
            (measured - derived).abs() < 1e-7,
            "{name}, argument {index}: {derived}, not {measured}"
        );
    }
}

fn weighted_sum(tensor: &Tensor) -> Tensor {
    (tensor * noise(tensor.shape(), 60)).sum(..)
}

#[test]
fn every_rule_matches_finite_differences() {
    for (name, shapes, f) in CASES {
        check(name, shapes, |x| weighted_sum(&f(x)));
    }
}

#[test]
fn contributions_from_two_paths_add_up() {
    for (name, shapes, f) in CASES {
        check(name, shapes, |x| weighted_sum(&f(x)) + (&x[0] * 3.0).sum(..));
    }
}

#[test]
fn gradients_of_gradients_match_finite_differences() {
    for (name, shapes, f) in CASES {
        check(name, shapes, |x| weighted_sum(&grad(&weighted_sum(&f(x).square()), x).unwrap()[0]));
    }
}

fn slopes(f: impl Fn(&Tensor) -> Tensor, at: &[f32]) -> Vec<f64> {
    let x = Tensor::from_slice(at, &[at.len()]);
    grad(&f(&x).sum(..), [&x]).unwrap()[0].to_vec().unwrap()
}

#[test]
fn slopes_at_edges_are_the_conventional_ones() {
    assert_eq!(slopes(Tensor::relu, &[0.0]), [0.0]);
    assert_eq!(slopes(Tensor::silu, &[0.0, -1000.0, 1000.0]), [0.5, 0.0, 1.0]);
    assert_eq!(slopes(Tensor::gelu, &[-1000.0, 1000.0]), [0.0, 1.0]);
    assert_eq!(slopes(|x| x.max_keepdim(0), &[2.0, 1.0, 2.0]), [0.5, 0.0, 0.5]);
}

#[test]
fn no_gradient_passes_a_detach_or_reaches_an_unused_tensor() {
    assert_eq!(slopes(|x| x * x.detach(), &[3.0]), [3.0]);
    assert_eq!(slopes(|_| Tensor::from(1.0), &[3.0, 4.0]), [0.0, 0.0]);
}

#[test]
fn a_chain_of_100_000_ops_needs_no_deep_stack() {
    let chain = |x: &Tensor| (0..100_000).fold(x.clone(), |y, _| -y);
    assert_eq!(slopes(chain, &[2.0]), [1.0]);
}

#[test]
fn a_bad_op_is_reported_later_with_its_shapes_and_line() {
    let (bad, line) = (noise(&[2, 3], 0) + noise(&[4], 0), line!());
    let loss = bad.relu().matmul(&noise(&[3, 1], 0)).mean(..);
    for error in [loss.eval().unwrap_err(), grad(&loss, []).unwrap_err()] {
        let message = error.to_string();
        assert!(
            message.starts_with("add at ") && message.contains(&format!("gradients.rs:{line}:")),
            "{message}"
        );
        assert!(message.ends_with("[2, 3] and [4] do not broadcast together"), "{message}");
    }
}

#[test]
fn misuses_are_errors() {
    let x = noise(&[2, 3], 0);
    let misuses = [
        (x.matmul(&x), "[2, 3] by [2, 3]"),
        (x.sum_keepdim(2), "has no axis 2"),
        (x.transpose(0, 5), "has no axis 5"),
        (x.reshape(&[5]), "does not fill [5]"),
        (x.broadcast_to(&[3]), "does not stretch"),
        (x.slice(1, 2..4), "2..4 is not a part of axis 1"),
        (x.squeeze(0), "is not 1"),
        (x.unsqueeze(-4), "has no axis -4"),
        (Tensor::cat(&[x.clone(), x.t()], 0), "[2, 3] and [3, 2] differ"),
        (Tensor::cat(&[x.clone(), x.sum(1)], 1), "[2] has no axis 1"),
        (Tensor::cat(&[], 0), "no parts"),
        (x.gather(1, &x.t()), "differ off axis 1"),
        (x.sum(..).lookup(&x), "a table has"),
        (x.sum(..).matmul(&x), "[] by [2, 3]"),
        (Tensor::input("x", &[4, 2]).slice(0, ..2), "is the batch axis"),
        (Tensor::arange(0), "no elements"),
        (Tensor::arange((1 << 24) + 1).argmax(0), "longer than 2^24"),
        (Tensor::arange((1 << 24) + 1).gather(0, &Tensor::arange(1)), "longer than 2^24"),
        (Tensor::random(&[usize::MAX, 2], 0), "too large"),
        (Tensor::input("x", &[4, 2]).reshape(&[8]), "batch axis"),
        (Tensor::input("x", &[4, 2]), "has no value"),
    ];
    for (tensor, expected) in misuses {
        let message = tensor.eval().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    for (gradients, expected) in [(vec![], "too few"), (vec![x.t()], "do not broadcast")] {
        let y = x.with_gradient(&[&x], move |_, _, _| gradients.clone());
        assert!(grad(&y.sum(..), [&x]).unwrap_err().to_string().contains(expected));
    }
    assert!(grad(&x, [&x]).unwrap_err().to_string().contains("sum or mean"));
}

#[test]
fn a_tensor_prints_its_values_or_why_it_has_none() {
    assert!(Tensor::arange(4).reshape(&[2, 2]).to_string().starts_with("[[0., 1.],\n [2., 3.]]"));
    assert!(Tensor::input("x", &[4]).to_string().starts_with("Tensor[4]: the input `x`"));
}

#[test]
fn a_snapshot_has_the_value_and_no_history() {
    let x = Tensor::from_slice(&[3.0], &[]);
    let y = x.square().snapshot().unwrap();
    assert_eq!((y.item().unwrap(), topological_order([&y]).unwrap().len()), (9.0, 1));
}

#[test]
fn a_large_sum_over_any_axis_takes_each_term_once() {
    let (shape, count) = ([1023, 3, 201], 1023 * 3 * 201);
    let values: Vec<_> = (0..count).map(|at| (at % 7) as f32).collect();
    for (axis, stride) in [(0, 3 * 201), (1, 201), (2, 1)] {
        let mut expected = vec![0.0; count / shape[axis]];
        for (at, &value) in values.iter().enumerate() {
            expected[at / (stride * shape[axis]) * stride + at % stride] += f64::from(value);
        }
        let sums = Tensor::from_slice(&values, &shape).sum(axis as isize);
        assert!(sums.to_vec().unwrap() == expected, "axis {axis}");
    }
}
