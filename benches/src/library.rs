//! Models as a user of the library would compose them. `peer_jax.py` has their twins.

use anyhow::{Context, Result};
use rushlight::nn::{
    Activation, AdamW, Embedding, LayerNorm, Linear, Mlp, Module, Optimizer, Parameters, Pass,
    Residual, Sequential, loss,
};
use rushlight::{Backend, Order, Predictor, Step, Tensor};

use crate::{RATE, Run, STEPS, Task};

const CATEGORIES: usize = 1000;
const EMBEDDING_WIDTH: usize = 16;

pub fn prepare(task: &Task, backend: &Backend) -> Result<Run> {
    let parameters = Parameters::new(0);
    let activation = Activation::named(&task.activation).context("unknown activation")?;
    let model = match task.kind.as_str() {
        "residual" => residual(task, activation, &parameters)?,
        _ => Sequential::new().then(Mlp::new(&parameters, &task.widths, activation)?),
    };
    let (backend, batch) = (backend.clone(), task.batch);
    if task.kind == "predict" {
        let (predictor, x) = (Predictor::new(&backend, model), task.data(batch, &backend)?.0);
        return Ok(Box::new(move |times| {
            (0..times).try_for_each(|_| {
                predictor.predict(&x)?;
                Ok(backend.device().synchronize()?)
            })
        }));
    }

    let (mut x, y) = task.data(STEPS * batch, &backend)?;
    if task.kind == "residual" {
        x = x.rand_like(0.0, CATEGORIES as f64 - 0.01)?.floor()?;
    }
    let input = Tensor::input("x", &[batch, task.widths[0]]);
    let output = model.forward(&input, &mut Pass::training());
    let loss = match (task.kind.as_str(), task.loss.as_str()) {
        ("autoencoder", _) => loss::mse(&output, &input),
        (_, "mse") => loss::mse(&output, &Tensor::input("y", output.shape())),
        _ => loss::cross_entropy(&output, &Tensor::input("y", &[batch])),
    };
    let updates = AdamW::new(RATE).minimize(&loss, &parameters)?;
    let mut step = Step::compile(&backend, &[loss], &updates)?;
    let mut order = Order::sequential(1, &backend)?;
    Ok(Box::new(move |steps| {
        if order.count() != steps * batch {
            // A prime stride scatters the rows as a shuffle would.
            let rows = (0..steps * batch).map(|at| (at * 7919 % (STEPS * batch)) as u32);
            order = Order::new(rows.collect(), &backend)?;
        }
        step.run_in_order(&[("x", &x), ("y", &y)], &order)?;
        Ok(backend.device().synchronize()?)
    }))
}

/// An embedding for each input, and then a pre-norm residual block for each hidden width but the first.
fn residual(task: &Task, activation: Activation, parameters: &Parameters) -> Result<Sequential> {
    let (features, width, last) = (task.widths[0], task.widths[1], task.widths.len() - 1);
    let embedding =
        Embedding::new(&parameters.at("embedding"), features * CATEGORIES, EMBEDDING_WIDTH)?;
    let offsets = Tensor::arange(features) * CATEGORIES as f64;
    let mut model = Sequential::new()
        .then(move |x: &Tensor, pass: &mut Pass| {
            embedding.forward(&(x + &offsets), pass).flatten(1)
        })
        .then(Linear::new(&parameters.at("in"), features * EMBEDDING_WIDTH, width)?);
    for (index, &inner) in task.widths[2..last].iter().enumerate() {
        let block = parameters.at(index);
        let mlp = Mlp::new(&block, &[width, inner, width], activation)?.with_dropout(task.dropout);
        model =
            model.then(Residual(Sequential::new().then(LayerNorm::new(&block, width)?).then(mlp)));
    }
    Ok(model.then(Linear::new(&parameters.at("out"), width, task.widths[last])?))
}
