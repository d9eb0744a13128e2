//! Steps that are compiled and run together.

use rushlight::nn::{Activation, AdamW, Mlp, Module, Optimizer, Parameters, Pass, loss, schedule};
use rushlight::{Backend, Order, Precision, Step, Tensor, Variable};

use crate::support::{
    assert_close, assert_losses_close, every_backend, floats, fused, name, noise,
};

const BATCH: usize = 40;

/// The hidden width, seed, rows, learning rate, decay and dropout.
type Member = (usize, u64, usize, f64, f64, f64);

/// The first four share a plan. They end in different steps, and some with a short batch.
const MEMBERS: [Member; 6] = [
    (48, 1, 400, 1e-2, 0.01, 0.1),
    (48, 2, 401, 3e-3, 0.3, 0.2),
    (48, 3, 39, 1e-3, 0.0, 0.3),
    (48, 4, 1500, 2e-3, 0.1, 0.1),
    (48, 5, 400, 1e-2, 0.01, 0.0),
    (20, 6, 90, 1e-2, 0.01, 0.1),
];

/// Each member's losses and first weights after two runs, of which the first member sits out the second.
fn train(
    backend: &Backend,
    members: &[Member],
    first_rests: bool,
) -> Vec<(Vec<f32>, rushlight::Data)> {
    let (mut graphs, mut weights, mut orders) = (vec![], vec![], vec![]);
    for &(width, seed, rows, rate, weight_decay, dropout) in members {
        let parameters = Parameters::new(seed);
        let mlp = Mlp::new(&parameters, &[9, width, width, 2], Activation::Tanh).unwrap();
        let x = Tensor::input("x", &[BATCH, 9]);
        let output = mlp.with_dropout(dropout).forward(&x, &mut Pass::training());
        let loss = loss::mse(&output, &Tensor::input("y", &[BATCH, 2]));
        let optimizer = AdamW { weight_decay, ..AdamW::new(schedule::cosine(rate, 80)) };
        graphs.push((vec![loss.clone()], optimizer.minimize(&loss, &parameters).unwrap()));
        weights.push(parameters.all()[0].clone());
        orders.push(Order::shuffled(rows, seed, backend).unwrap());
    }
    let steps = Step::compile_members(backend, &graphs).unwrap().into_iter().zip(members);
    let mut steps: Vec<_> = steps.map(|(step, member)| step.with_seed(member.1)).collect();
    let (x, y) = (noise(&[1500, 9], 1), noise(&[1500, 2], 2));
    let (data, mut losses) = ([("x", &x), ("y", &y)], vec![vec![]; members.len()]);
    for skipped in [0, usize::from(first_rests)] {
        let runs = steps.iter_mut().zip(&orders).map(|(step, order)| (step, &data[..], order));
        let outputs = Step::run_members(runs.skip(skipped)).unwrap();
        losses[skipped..].iter_mut().zip(outputs).for_each(|(all, x)| all.extend(floats(&x[0])));
    }
    losses.into_iter().zip(weights.iter().map(|x| x.value().unwrap())).collect()
}

#[test]
fn a_member_agrees_with_training_it_alone() {
    for backend in every_backend() {
        let together = train(&backend, &MEMBERS, true);
        for (index, (losses, weights)) in together.iter().enumerate() {
            let (what, alone) =
                (name(&backend), train(&backend, &MEMBERS[index..=index], index == 0));
            assert_losses_close(losses, &alone[0].0, &what);
            assert_close(weights, &alone[0].1, 1e-4, &what);
        }
    }
}

#[test]
fn a_member_keeps_its_bits_whatever_the_others_do() {
    let mut others = MEMBERS;
    others[0] = (48, 9, 1499, 1e30, 5.0, 0.9);
    others[2].2 = 1000;
    for backend in fused(Precision::Bf16) {
        let (usual, changed) =
            (train(&backend, &MEMBERS, false), train(&backend.with_threads(5), &others, true));
        for index in [1, 3, 4, 5] {
            assert_eq!(usual[index].0, changed[index].0, "{}", name(&backend));
            assert_eq!(floats(&usual[index].1), floats(&changed[index].1));
        }
    }
}

#[test]
fn two_members_may_not_update_one_variable() {
    let count = Variable::new("count", noise(&[1], 0)).unwrap();
    let member = (vec![], vec![(count.clone(), &count + 1.0)]);
    let backend = fused(Precision::F32).next().unwrap();
    let error = Step::compile_members(&backend, &[member.clone(), member]).err().unwrap();
    assert_eq!(error.to_string(), "`count` is updated twice");
}
