//! A first gradient, and the gradient of that.

mod common;

use rushlight::{Data, Tensor, grad};

fn main() -> common::Result {
    let backend = common::backend()?;
    let x = Tensor::from(Data::new(&[1_f32, 2.0, 3.0], backend.device())?);

    let y = x.pow(3.0).sum(..);
    let slope = grad(&y, [&x])?.remove(0);
    let curvature = grad(&slope.sum(..), [&x])?.remove(0);

    println!("x\n{x}\n\nthe slope of x³\n{slope}\n\nits curvature\n{curvature}");
    assert_eq!(
        (slope.to_vec()?, curvature.to_vec()?),
        (vec![3.0, 12.0, 27.0], vec![6.0, 12.0, 18.0])
    );
    Ok(())
}
