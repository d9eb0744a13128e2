//! The generated CUDA kernels compile. These tests need NVRTC, but no GPU.

use rushlight::nn::{Activation, AdamW, Average, Linear, Mlp, Module, Optimizer, Parameters, Pass};
use rushlight::{Precision, Tensor};
use rushlight_autograd::random::Key;
use rushlight_engine::compile_without_device;

use crate::agreement::SHAPES;
use crate::network::Network;
use crate::random_graphs::Graph;

const CAPABILITIES: [(i32, i32); 2] = [(8, 0), (9, 0)];

#[test]
fn networks_compile() {
    for (index, &(widths, batch, activation, dropout)) in SHAPES.iter().enumerate() {
        let network = Network::random(widths, batch, activation, dropout);
        let updates = AdamW::new(1e-3).minimize(&network.loss, &network.parameters).unwrap();
        let (precision, capability) = (Precision::ALL[index % 3], CAPABILITIES[index % 2]);
        let source = compile_without_device(
            &[network.loss],
            &updates,
            precision,
            (capability, 1 + index % 5 / 4 * 63),
        );
        assert!(
            source.unwrap_or_else(|error| panic!("{widths:?}: {error}")).contains("void phase0(")
        );
    }
}

#[test]
fn random_graphs_compile() {
    for (seed, batch) in (0..12).zip([1, 9, 300, 2100].into_iter().cycle()) {
        let key = Key::new(seed, 0, 0);
        let ops: Vec<_> =
            (0..10).map(|at| (f64::from(key.uniform(at)) * 1.234_567e17) as u64 / 1021).collect();
        let (outputs, updates) = Graph::new(batch, 17, &ops).step();
        let source = compile_without_device(
            &outputs,
            &updates,
            Precision::ALL[seed as usize % 3],
            (CAPABILITIES[1], 1),
        );
        assert!(
            source.unwrap_or_else(|error| panic!("seed {seed}: {error}")).contains("void phase0(")
        );
    }
}

/// The shape of the `table` recipe's step: a fixed layer joined to its input, and averaged weights.
#[test]
fn a_joined_and_averaged_network_compiles() {
    let (parameters, x) = (Parameters::new(0), Tensor::input("x", &[256, 21]));
    let ramps =
        Linear::new(&Parameters::new(1), 21, 230).unwrap().forward(&x, &mut Pass::training());
    let mlp = Mlp::new(&parameters, &[251, 256, 256, 256, 2], Activation::Selu).unwrap();
    let joined = Tensor::cat(&[x, ramps.clamp(-0.5, 0.5)], 1);
    let loss = mlp.with_dropout(0.2).forward(&joined, &mut Pass::training()).square().mean(..);
    let average = Average::exponential(&parameters, 0.99).unwrap();
    let updates = AdamW::new(1e-3).averaged(&average).minimize(&loss, &parameters).unwrap();
    let source = compile_without_device(&[loss], &updates, Precision::Tf32, (CAPABILITIES[1], 6));
    assert!(source.unwrap().contains("void phase0("));
}
