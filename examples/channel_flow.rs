//! A lattice-Boltzmann (D2Q9) flow between two walls, checked against Poiseuille's parabola.

mod common;

use rushlight::{Step, Tensor, Variable};

const HEIGHT: usize = 16;
const LENGTH: usize = 8;
const FORCE: f64 = 1e-4;
/// The relaxation time at which a bounce-back wall lies just half a cell outside the fluid.
const TAU: f64 = 0.933;
/// Direction `8 - i` is the reverse of direction `i`.
const DIRECTIONS: [(isize, isize); 9] =
    [(-1, -1), (0, -1), (1, -1), (-1, 0), (0, 0), (1, 0), (-1, 1), (0, 1), (1, 1)];

fn each_direction(value: impl Fn(f32, f32) -> f32) -> Tensor {
    Tensor::from_slice(&DIRECTIONS.map(|(x, y)| value(x as f32, y as f32)), &[9, 1, 1])
}

fn main() -> common::Result {
    let backend = common::backend()?;
    let (cx, cy) = (each_direction(|x, _| x), each_direction(|_, y| y));
    let weights = each_direction(|x, y| 4.0 / 9.0 / 4_f32.powf(x * x + y * y));
    let f = Variable::new("populations", weights.broadcast_to(&[9, HEIGHT, LENGTH]).eval()?)?;

    let density = f.sum(0);
    let (ux, uy) = ((&f * &cx).sum(0) / &density, (&f * &cy).sum(0) / &density);
    let along = &cx * &ux + cy * &uy;
    let expansion = 1.0 + &along * 3.0 + along.square() * 4.5 - (ux.square() + uy.square()) * 1.5;
    let collided = &f + (&weights * density * expansion - &f) / TAU + weights * cx * (3.0 * FORCE);

    // What would stream in from a wall is what left toward it, turned round.
    let row = Tensor::arange(HEIGHT).unsqueeze(1);
    let stream = |(i, (x, y)): (usize, (isize, isize))| {
        let source = &row - y as f64;
        let is_fluid = source.ge(0.0) * source.lt(HEIGHT as f64);
        is_fluid.select(collided.at(0, i).roll(0, y).roll(1, x), collided.at(0, 8 - i))
    };
    let streamed: Vec<_> = DIRECTIONS.into_iter().enumerate().map(stream).collect();
    Step::compile(&backend, &[], &[(f.clone(), Tensor::stack(&streamed, 0))])?.repeat(3000)?;

    let (y, viscosity) = (row + 0.5, (TAU - 0.5) / 3.0);
    let parabola = &y * (HEIGHT as f64 - &y) * (FORCE / (2.0 * viscosity));
    let error = ((ux + FORCE / 2.0 - &parabola).abs().max(..) / parabola.max(..)).item()?;
    println!("the flow is within {:.3}% of the parabola", error * 100.0);
    assert!(error < 0.005);
    Ok(())
}
