//! The trainer, the predictor and weight files.

use rushlight::candle::{DType, Device};
use rushlight::nn::loss::{self, CrossEntropy};
use rushlight::nn::{
    Activation, Adam, BatchNorm, Dropout, Init, Linear, Mlp, Module, Optimizer, Parameters, Pass,
    Sequential, Sgd,
};
use rushlight::{Data, Precision, Predictor, Tensor, Trainer, load_weights, save_weights};

use crate::support::{assert_close, every_backend, floats, name, noise, oracle};

fn values(parameters: &Parameters) -> Vec<Vec<f32>> {
    parameters.all().iter().map(|x| floats(&x.value().unwrap())).collect()
}

fn zeros(rows: usize) -> Data {
    Data::zeros(rows, DType::F32, &Device::Cpu).unwrap()
}

#[test]
fn patience_stops_the_run_and_the_best_epoch_is_kept() {
    for backend in every_backend() {
        // Each epoch adds 1 to `epoch`, and the validation loss is looked up by it.
        let parameters = Parameters::new(0);
        let epoch = parameters.parameter("epoch", &[], Init::Constant(0.0)).unwrap();
        let losses = Tensor::from_slice(&[9_f32, 0.9, 0.5, 0.6, 0.7, 0.1], &[6]);
        let loss = |_: [&Tensor; 1], pass: &mut Pass| {
            if pass.is_training() { -&epoch } else { losses.lookup(&epoch) }
        };
        let (data, mut seen) = (zeros(1), Vec::new());
        let trainer = Trainer::new(&backend, [&data]).validation([&data]).patience(2);
        let history = trainer
            .on_epoch(|epoch| seen.push(epoch.number))
            .fit(&parameters, &Sgd::new(1.0), loss)
            .unwrap();
        assert_eq!((seen, history.kept.number, epoch.item().unwrap()), (vec![1, 2, 3, 4], 2, 2.0));

        let trainer = Trainer::new(&backend, [&data]).stop_when(|epoch| epoch.number == 3);
        assert_eq!(trainer.fit(&parameters, &Sgd::new(1.0), loss).unwrap().epochs.len(), 3);
        assert_eq!(epoch.item().unwrap(), 5.0);
    }
}

#[test]
fn losses_are_means_over_rows_and_not_over_batches() {
    let x = Tensor::arange(257).eval().unwrap();
    for backend in every_backend() {
        let parameters = Parameters::new(0);
        let offset = parameters.parameter("offset", &[], Init::Constant(0.0)).unwrap();
        let trainer = Trainer::new(&backend, [&x]).validation([&x]).batch(256).epochs(1);
        let kept =
            trainer.fit(&parameters, &Sgd::new(0.0), |[x], _| (x + &offset).mean(..)).unwrap().kept;
        assert_eq!((kept.loss, kept.validation, kept.steps), (128.0, Some(128.0), 2));
    }
}

#[test]
fn weights_tilt_a_constant_model() {
    let labels = Data::new(&[0_u32, 1], &Device::Cpu).unwrap();
    let weights = Data::new(&[1_f32, 3.0], &Device::Cpu).unwrap();
    for backend in every_backend() {
        let parameters = Parameters::new(0);
        let logits = parameters.parameter("logits", &[2], Init::Constant(0.0)).unwrap();
        let loss = |[labels, weights]: [&Tensor; 2], _: &mut Pass| {
            CrossEntropy { row_weights: Some(weights.clone()), ..Default::default() }
                .of(&logits.broadcast_to(&[2, 2]), labels)
        };
        Trainer::new(&backend, [&labels, &weights])
            .epochs(60)
            .fit(&parameters, &Sgd::new(1.0), loss)
            .unwrap();
        assert!(
            (logits.softmax(0).at(0, 1).item().unwrap() - 0.75).abs() < 1e-4,
            "{}",
            name(&backend)
        );
    }
}

fn model(parameters: &Parameters) -> Sequential {
    Sequential::new()
        .then(Linear::new(&parameters.at("body"), 3, 8).unwrap())
        .then(BatchNorm::new(&parameters.at("norm"), 8).unwrap())
        .then(Dropout(0.5))
        .then(Mlp::new(&parameters.at("head"), &[8, 4, 1], Activation::Tanh).unwrap())
}

#[test]
fn a_model_trains_around_frozen_weights_and_predicts_the_same_after_saving() {
    let (x, y, folder) = (noise(&[100, 3], 1), noise(&[100, 1], 2), tempfile::tempdir().unwrap());
    for backend in every_backend() {
        let parameters = Parameters::new(0);
        let network = model(&parameters);
        let predictor = Predictor::new(&backend, network.clone());
        let (untrained, before) = (floats(&predictor.predict(&x).unwrap()), values(&parameters));
        parameters.at("body").freeze();
        let loss = |[x, y]: [&Tensor; 2], pass: &mut Pass| loss::mse(&network.forward(x, pass), y);
        Trainer::new(&backend, [&x, &y]).fit(&parameters, &Adam::new(0.01), loss).unwrap();
        let changed: Vec<_> =
            values(&parameters).iter().zip(&before).map(|(now, then)| now != then).collect();
        assert_eq!(changed, [[false; 2].as_slice(), &[true; 8]].concat());

        let trained = x.apply(&predictor).unwrap();
        assert_ne!(floats(&trained), untrained);
        // Neither dropout nor the other rows affect a prediction.
        let last = |rows: &Data| rows.narrow(0, 99, 1).unwrap();
        assert_close(
            &predictor.predict(&last(&x)).unwrap(),
            &last(&trained),
            1e-4,
            &name(&backend),
        );

        let (path, other) =
            (folder.path().join("weights.safetensors"), Parameters::new(1).at("inner"));
        let reloaded = Predictor::new(&oracle(Precision::F32), model(&other));
        save_weights(&parameters, &path).and_then(|()| load_weights(&other, &path)).unwrap();
        assert_close(&reloaded.predict(&x).unwrap(), &trained, 1e-5, &name(&backend));
    }
}

#[test]
fn a_file_that_does_not_fit_changes_nothing() {
    let (folder, saved, other) =
        (tempfile::tempdir().unwrap(), Parameters::new(0), Parameters::new(1));
    let path = folder.path().join("weights.safetensors");
    Mlp::new(&saved, &[2, 3, 4], Activation::Relu)
        .and(Mlp::new(&other, &[2, 3, 5], Activation::Relu))
        .unwrap();
    save_weights(&saved, &path).unwrap();
    let before = values(&other);
    let error = load_weights(&other, &path).unwrap_err().to_string();
    assert!(error.contains("`layers.1.weight` is [4, 3], but the network needs [5, 3]"), "{error}");
    assert_eq!(values(&other), before);
}

#[test]
fn misuses_are_errors() {
    let (backend, parameters, x) = (oracle(Precision::F32), Parameters::new(0), noise(&[6, 2], 0));
    let layer = Linear::new(&parameters, 2, 3).unwrap();
    let fit = |trainer: Trainer<2>, optimizer: &dyn Optimizer| {
        let loss =
            |[x, y]: [&Tensor; 2], pass: &mut Pass| loss::cross_entropy(&layer.forward(x, pass), y);
        trainer
            .fit(&parameters, &|gradients: &[_]| optimizer.updates(gradients), loss)
            .unwrap_err()
            .to_string()
    };
    let (sgd, labels) = (Sgd::new(0.1), zeros(6));
    let errors = [
        (Linear::new(&parameters, 2, 3).unwrap_err().to_string(), "`weight` exists"),
        (Linear::new(&Parameters::new(0), 0, 3).unwrap_err().to_string(), "no elements"),
        (
            Linear::new(&Parameters::new(0), 1 << 40, 1 << 40).unwrap_err().to_string(),
            "does not fit",
        ),
        (fit(Trainer::new(&backend, [&x, &zeros(5)]), &sgd), "[[6, 2], [5]]"),
        (fit(Trainer::new(&backend, [&x, &x]), &sgd), "cross_entropy at tests/suite/training.rs"),
        (fit(Trainer::new(&backend, [&labels, &labels]), &sgd), "expected [..., 2], not [6]"),
        (fit(Trainer::new(&backend, [&x, &labels]).batch(0), &sgd), "a batch of a row or more"),
        (
            fit(Trainer::new(&backend, [&x, &(&labels + 3.0).unwrap()]), &sgd),
            "label or index out of range",
        ),
        (
            fit(
                Trainer::new(&backend, [&x, &labels]),
                &sgd.clone().with_group(|_| false, sgd.clone()),
            ),
            "in the group",
        ),
        (
            Predictor::new(&backend, |x: &Tensor, _: &mut Pass| x.sum(0))
                .predict(&x)
                .unwrap_err()
                .to_string(),
            "a row for each",
        ),
    ];
    for (error, expected) in errors {
        assert!(error.contains(expected), "{error}");
    }
}
