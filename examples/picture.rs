//! Learns a picture from its pixels' coordinates, and writes what it learnt to `picture.png`.

mod common;

use rushlight::candle::DType;
use rushlight::nn::{Activation, Adam, Mlp, Module, Parameters, Pass, loss, schedule};
use rushlight::{Predictor, Tensor, Trainer};

const SIDE: usize = 128;

/// The position of each pixel, from -1 to 1, and its colour in a swirl.
fn picture() -> (Tensor, Tensor) {
    let along = Tensor::arange(SIDE) * (2.0 / SIDE as f64) - 1.0;
    let [x, y] = [along.clone(), along.unsqueeze(1)]
        .map(|at| at.broadcast_to(&[SIDE, SIDE]).reshape(&[SIDE * SIDE, 1]));
    let radius = (x.square() + y.square()).sqrt();
    let phases =
        &radius * 14.0 + (&x * 4.0).sin() * (&y * 5.0).cos() * 2.0 + Tensor::arange(3) * 1.2;
    (Tensor::cat(&[x, y], 1), (phases.sin() * 0.5 + 0.5) * (1.0 - radius * 0.5))
}

fn main() -> common::Result {
    let backend = common::backend()?;
    let (positions, colours) = picture();
    let (positions, colours) = (positions.eval()?, colours.eval()?);

    // A network of sines sees fine detail when its inputs are stretched.
    let parameters = Parameters::new(0);
    let mlp = Mlp::new(&parameters, &[2, 64, 64, 64, 3], Activation::Sine)?;
    let model = |x: &Tensor, pass: &mut Pass| mlp.forward(&(x * 12.0), pass);
    let trainer = Trainer::new(&backend, [&positions, &colours]).batch(256).epochs(40);
    let optimizer = Adam::new(schedule::cosine(5e-3, trainer.steps()));
    let history =
        trainer.fit(&parameters, &optimizer, |[x, y], pass| loss::mse(&model(x, pass), y))?;

    let learnt = Tensor::from(Predictor::new(&backend, model).predict(&positions)?);
    let bytes = (learnt.clamp(0.0, 1.0) * 255.0).eval()?.to_dtype(DType::U8)?.flatten_all()?;
    let mut png =
        png::Encoder::new(std::fs::File::create("picture.png")?, SIDE as u32, SIDE as u32);
    png.set_color(png::ColorType::Rgb);
    png.write_header()?.write_image_data(&bytes.to_vec1()?)?;

    let decibels = -10.0 * history.kept.loss.log10();
    println!("wrote picture.png, at a peak signal-to-noise ratio of {decibels:.1} dB");
    assert!(decibels > 30.0);
    Ok(())
}
