//! Every executor against runs that `tests/reference/networks.py` made with PyTorch.

use std::collections::HashMap;

use rushlight::candle::{Device, Tensor as Data, safetensors::load_buffer};
use rushlight::nn::{Activation, AdamW, Mlp, Optimizer, Parameters, Sgd, schedule};
use serde::Deserialize;

use crate::network::Network;
use crate::support::{assert_close, assert_losses_close, every_backend, floats, name};

const FILE: &[u8] = include_bytes!("../reference/networks.safetensors");
const STEPS: usize = 50;

#[derive(Debug, Deserialize)]
pub struct Case {
    pub widths: Vec<usize>,
    pub batch: usize,
    pub activation: String,
    pub optimizer: String,
    pub rate: f64,
    pub weight_decay: f64,
    pub schedule: String,
    pub momentum: f64,
    #[serde(skip)]
    pub tensors: HashMap<String, Data>,
}

pub fn cases() -> Vec<Case> {
    let (_, header) = safetensors::SafeTensors::read_metadata(FILE).unwrap();
    let mut cases: Vec<Case> =
        serde_json::from_str(&header.metadata().as_ref().unwrap()["cases"]).unwrap();
    for (key, tensor) in load_buffer(FILE, &Device::Cpu).unwrap() {
        let (case, key) = key.split_once('.').unwrap();
        cases[case.parse::<usize>().unwrap()].tensors.insert(key.to_owned(), tensor);
    }
    cases
}

impl Case {
    fn network(&self) -> Network {
        let parameters = Parameters::new(0);
        let model =
            Mlp::new(&parameters, &self.widths, Activation::named(&self.activation).unwrap())
                .unwrap();
        for parameter in parameters.all() {
            parameter.set(self.tensors[&format!("first.{}", parameter.name())].clone()).unwrap();
        }
        Network::new(
            &model,
            parameters,
            self.batch,
            self.tensors["x"].clone(),
            self.tensors["y"].clone(),
        )
    }

    fn optimizer(&self) -> Box<dyn Optimizer> {
        let rate = if self.schedule == "cosine" {
            schedule::cosine(self.rate, STEPS as u64)
        } else {
            self.rate.into()
        };
        let weight_decay = self.weight_decay;
        match self.optimizer.as_str() {
            "adamw" => Box::new(AdamW { weight_decay, ..AdamW::new(rate) }),
            _ => Box::new(Sgd { rate, momentum: self.momentum, weight_decay, nesterov: false }),
        }
    }
}

#[test]
fn gradients_losses_and_weights_match_pytorch() {
    for backend in every_backend() {
        for case in cases() {
            let (network, what) = (case.network(), format!("{} {:?}", name(&backend), case.widths));
            for (parameter, gradient) in
                network.parameters.all().iter().zip(network.gradients(&backend))
            {
                let key = format!("gradient.{}", parameter.name());
                assert_close(&gradient, &case.tensors[&key], 1e-5, &format!("{what} {key}"));
            }
            let losses = network.train(&backend, &*case.optimizer(), STEPS);
            assert_losses_close(&losses, &floats(&case.tensors["losses"]), &what);
            for parameter in network.parameters.all() {
                let key = format!("last.{}", parameter.name());
                assert_close(
                    &parameter.value().unwrap(),
                    &case.tensors[&key],
                    1e-4,
                    &format!("{what} {key}"),
                );
            }
        }
    }
}
