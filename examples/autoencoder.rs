//! Squeezes the 64 pixels of a digit through 8 numbers, with the `Trainer`.

mod common;

use rushlight::Trainer;
use rushlight::nn::{Activation, AdamW, Mlp, Module, Parameters, Sequential, loss, schedule};

fn main() -> common::Result {
    let backend = common::backend()?;
    let [(images, _), (unseen, _)] = common::digits()?;
    let parameters = Parameters::new(0);
    let model = Sequential::new()
        .then(Mlp::new(&parameters.at("encoder"), &[64, 128, 8], Activation::Gelu)?)
        .then(Mlp::new(&parameters.at("decoder"), &[8, 128, 64], Activation::Gelu)?);

    let trainer =
        Trainer::new(&backend, [&images]).validation([&unseen]).epochs(100).on_epoch(|epoch| {
            if epoch.number % 10 == 0 {
                println!("epoch {}: loss {:.4}", epoch.number, epoch.loss);
            }
        });
    let optimizer = AdamW::new(schedule::one_cycle(1e-2, trainer.steps()));
    let history =
        trainer.fit(&parameters, &optimizer, |[x], pass| loss::mse(&model.forward(x, pass), x))?;

    let error = history.kept.validation.ok_or("there was no validation")?;
    println!("mean squared error on unseen digits {error:.4}");
    assert!(error < 0.025);
    Ok(())
}
