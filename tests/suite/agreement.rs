//! The fused executors against the candle executor, on networks that reach each kind of plan.

use rushlight::nn::{Activation, AdamW, schedule};
use rushlight::{Backend, DeviceChoice, Precision};

use crate::network::Network;
use crate::support::{assert_close, assert_losses_close, floats, fused, name, oracle};

/// Widths, batch, activation and dropout.
pub type Shape = (&'static [usize], usize, Activation, f64);

macro_rules! shapes {
    ($($test:ident: $shape:expr,)*) => {
        pub const SHAPES: &[Shape] = &[$($shape),*];
        $(#[test]
        fn $test() {
            check($shape);
        })*
    };
}

shapes! {
    all_ones: (&[1, 1, 1], 1, Activation::Tanh, 0.0),
    no_hidden_layer: (&[17, 3], 65, Activation::Relu, 0.0),
    one_row: (&[65, 17, 257, 2], 1, Activation::Silu, 0.2),
    tiny: (&[16, 64, 64, 3], 32, Activation::Relu, 0.0),
    awkward_widths: (&[257, 65, 17, 1], 17, Activation::Gelu, 0.1),
    awkward_batch: (&[17, 257, 65, 17], 257, Activation::Relu, 0.3),
    long_rows: (&[784, 100, 40], 50, Activation::Sigmoid, 0.0),
    larger_chunks: (&[30, 50, 5], 1100, Activation::Tanh, 0.1),
    partial_sums: (&[32, 64, 17, 8], 4099, Activation::Silu, 0.1),
    partial_sums_of_relu: (&[5, 20, 1], 9000, Activation::Relu, 0.0),
    partial_sums_of_many_chunks: (&[12, 40, 3], 17_001, Activation::Elu, 0.0),
    partial_sums_beyond_shared_memory: (&[1500, 7, 2], 2100, Activation::Tanh, 0.0),
    partial_sums_of_wide_rows: (&[20, 96, 96, 40, 5], 2250, Activation::Relu, 0.0),
    partial_sums_of_a_deep_network: (&[7, 60, 60, 60, 60, 2], 2120, Activation::Tanh, 0.1),
    shared_sums: (&[1150, 20, 700, 6], 43, Activation::Tanh, 0.0),
    largest_tiles: (&[270, 1700, 3], 1900, Activation::Tanh, 0.0),
    several_tiles_to_a_block: (&[70, 2100, 3], 2040, Activation::Tanh, 0.0),
    long_sums: (&[9, 300, 220, 3], 2100, Activation::Tanh, 0.0),
    wide_layers: (&[515, 601, 530, 10], 33, Activation::Relu, 0.0),
    wide_layers_with_dropout: (&[20, 600, 600, 600], 24, Activation::Gelu, 0.1),
    rows_beyond_shared_memory: (&[3, 9000, 2], 9, Activation::Silu, 0.0),
}

fn check((widths, batch, activation, dropout): Shape) {
    let network = || Network::random(widths, batch, activation, dropout);
    for precision in Precision::ALL {
        let tolerance = if precision == Precision::F32 { 1e-5 } else { 1e-2 };
        let expected = network().gradients(&oracle(precision));
        for backend in fused(precision) {
            for (index, (got, want)) in
                network().gradients(&backend).iter().zip(&expected).enumerate()
            {
                assert_close(got, want, tolerance, &format!("{} gradient {index}", name(&backend)));
            }
        }
    }

    let optimizer = AdamW::new(schedule::cosine(3e-4, 50));
    let expected = network().train(&oracle(Precision::F32), &optimizer, 50);
    for backend in fused(Precision::F32) {
        assert_losses_close(&network().train(&backend, &optimizer, 50), &expected, &name(&backend));
    }
    // The rounded copies of the weights must follow the updates too.
    for backend in fused(Precision::Tf32).chain(fused(Precision::Bf16)) {
        let last = network().train(&backend, &optimizer, 50)[49];
        let (error, progress) =
            ((last - expected[49]).abs(), (expected[49] - expected[49 % 3]).abs());
        assert!(
            error <= 0.05 * progress + 5e-3 * last,
            "{}: {last}, not {}",
            name(&backend),
            expected[49]
        );
    }
}

#[test]
fn a_run_repeats_bit_for_bit_on_any_number_of_threads() {
    let on_threads =
        [1, 3].map(|threads| Backend::new(DeviceChoice::Cpu).unwrap().with_threads(threads));
    let twice = fused(Precision::Bf16).map(|backend| [backend.clone(), backend]);
    for backends in twice.chain([on_threads]) {
        for &(widths, batch, activation, dropout) in SHAPES.iter().skip(5).step_by(3) {
            let weights = backends.each_ref().map(|backend| {
                let network = Network::random(widths, batch, activation, dropout);
                network.train(backend, &AdamW::new(1e-2), 9);
                network
                    .parameters
                    .all()
                    .iter()
                    .map(|x| floats(&x.value().unwrap()))
                    .collect::<Vec<_>>()
            });
            assert!(weights[0] == weights[1], "{} {widths:?}", name(&backends[0]));
        }
    }
}

#[test]
fn a_network_takes_two_phases() {
    for backend in fused(Precision::Bf16) {
        for (activation, batch) in
            Activation::ALL.iter().copied().zip([1, 64, 64, 300, 8192].into_iter().cycle())
        {
            let network = Network::random(&[64, 64, 64, 1 + batch % 7], batch, activation, 0.1);
            let plan = network.compile(&backend, &AdamW::new(1e-3)).to_string();
            assert_eq!(plan.matches("phase").count(), 2, "{}:\n{plan}", name(&backend));
        }
    }
}
