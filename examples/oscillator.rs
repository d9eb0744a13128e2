//! Solves `u'' + u = 0` with `u(0) = 1` and `u'(0) = 0`, by training a network to satisfy it.

mod common;

use std::f64::consts::TAU;

use rushlight::nn::{Activation, Adam, Mlp, Module, Optimizer, Parameters, Pass, schedule};
use rushlight::{Step, Tensor, grad};

const STEPS: usize = 5000;

fn main() -> common::Result {
    let backend = common::backend()?;
    let parameters = Parameters::new(0);
    let network = Mlp::new(&parameters, &[1, 32, 32, 1], Activation::Tanh)?;
    // In this form, the starting conditions hold whatever the network gives.
    let solution = |t: &Tensor| 1.0 + t.tanh().square() * network.forward(t, &mut Pass::training());

    // Rows do not interact, so the gradient of their sum is each row's own derivative.
    let t = Tensor::input("t", &[64, 1]);
    let u = solution(&t);
    let speed = grad(&u.sum(..), [&t])?.remove(0);
    let acceleration = grad(&speed.sum(..), [&t])?.remove(0);
    let residual = (acceleration + u).square().mean(..);
    let updates =
        Adam::new(schedule::cosine(1e-2, STEPS as u64)).minimize(&residual, &parameters)?;
    let times = (Tensor::random(&[64 * STEPS, 1], 0) * TAU).eval()?;
    Step::compile(&backend, &[], &updates)?.run(&[("t", &times)])?;

    let t = Tensor::arange(100).unsqueeze(1) * (TAU / 100.0);
    let error = (solution(&t) - t.cos()).abs().max(..).item()?;
    println!("the solution is within {error:.1e} of cos t");
    assert!(error < 0.01);
    Ok(())
}
