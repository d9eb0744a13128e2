//! Charged particles in a bowl, moved by the gradient of their energy. No force is written down.

mod common;

use rushlight::{Step, Tensor, Variable, grad};

const COUNT: usize = 64;
const TICK: f64 = 0.005;

fn potential(positions: &Tensor) -> Tensor {
    let gaps = positions.unsqueeze(0) - positions.unsqueeze(1);
    let repulsion = 1.0 / (gaps.square().sum(-1) + 0.05).sqrt();
    positions.square().sum(..) / 2.0 + repulsion.sum(..) / (2.0 * COUNT as f64)
}

fn main() -> common::Result {
    let backend = common::backend()?;
    let positions = Variable::new("positions", (Tensor::random(&[COUNT, 2], 0) - 0.5).eval()?)?;
    let velocities = Variable::new("velocities", Tensor::full(&[COUNT, 2], 0.0).eval()?)?;

    // A leapfrog step: half a drift, a kick, and half a drift.
    let midway = &positions + &velocities * (TICK / 2.0);
    let kicked = &velocities - grad(&potential(&midway), [&midway])?.remove(0) * TICK;
    let moved = midway + &kicked * (TICK / 2.0);
    let kinetic = velocities.square().sum(..) / 2.0;
    let energies = [&kinetic + potential(&positions), kinetic];
    let mut step = Step::compile(&backend, &energies, &[(positions, moved), (velocities, kicked)])?;

    let energies: Vec<_> = step.repeat(2000)?.into_iter().map(Tensor::from).collect();
    let (total, kinetic) = (&energies[0], energies[1].max(..).item()?);
    let drift = (total.max(..) - total.min(..)).item()?;
    println!("the kinetic energy reached {kinetic:.2}, and the total stayed within {drift:.1e}");
    assert!(drift < 1e-3 * kinetic);
    Ok(())
}
