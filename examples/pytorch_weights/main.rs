//! Runs a model that `train.py` trained in PyTorch, as a candle module.

#[path = "../common/mod.rs"]
mod common;

use rushlight::nn::{Activation, BatchNorm, Linear, Parameters, Sequential};
use rushlight::{Predictor, Tensor, load_weights};

fn main() -> common::Result {
    let backend = common::backend()?;
    // PyTorch's `Sequential` names each layer by its position.
    let parameters = Parameters::new(0);
    let model = Sequential::new()
        .then(Linear::new(&parameters.at(0), 64, 32)?)
        .then(BatchNorm::new(&parameters.at(1), 32)?)
        .then(Activation::Gelu)
        .then(Linear::new(&parameters.at(3), 32, 10)?);
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pytorch_weights");
    load_weights(&parameters, format!("{folder}/digits.safetensors"))?;

    let [_, (images, labels)] = common::digits()?;
    let logits = images.apply(&Predictor::new(&backend, model))?;
    let accuracy = Tensor::from(logits).argmax(1).eq(labels).mean(..).item()?;
    println!("test accuracy {accuracy:.3}");
    assert!(accuracy > 0.9);
    Ok(())
}
