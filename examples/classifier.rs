//! A model of your own, trained by a loop of your own.

mod common;

use rushlight::nn::{AdamW, Dropout, LayerNorm, Linear, Module, Optimizer, Parameters, Pass, loss};
use rushlight::{Order, Predictor, Step, Tensor};

struct Classifier {
    hidden: Linear,
    norm: LayerNorm,
    output: Linear,
}

impl Module for Classifier {
    fn forward(&self, x: &Tensor, pass: &mut Pass) -> Tensor {
        let x = self.norm.forward(&self.hidden.forward(x, pass), pass).gelu();
        self.output.forward(&Dropout(0.2).forward(&x, pass), pass)
    }
}

fn main() -> common::Result {
    let backend = common::backend()?;
    let [(x, y), (test_x, test_y)] = common::digits()?;
    let parameters = Parameters::new(0);
    let model = Classifier {
        hidden: Linear::new(&parameters.at("hidden"), 64, 128)?,
        norm: LayerNorm::new(&parameters.at("norm"), 128)?,
        output: Linear::new(&parameters.at("output"), 128, 10)?,
    };

    let logits = model.forward(&Tensor::input("x", &[32, 64]), &mut Pass::training());
    let loss = loss::cross_entropy(&logits, &Tensor::input("y", &[32]));
    let updates = AdamW::new(3e-3).minimize(&loss, &parameters)?;
    let mut step = Step::compile(&backend, &[loss], &updates)?;
    for epoch in 1..=20 {
        let order = Order::shuffled(x.dim(0)?, epoch, &backend)?;
        let losses = step.run_in_order(&[("x", &x), ("y", &y)], &order)?.remove(0);
        println!("epoch {epoch}: loss {:.4}", Tensor::from(losses).mean(..).item()?);
    }

    let logits = Tensor::from(Predictor::new(&backend, model).predict(&test_x)?);
    let accuracy = logits.argmax(1).eq(test_y).mean(..).item()?;
    println!("test accuracy {accuracy:.3}");
    assert!(accuracy > 0.9);
    Ok(())
}
