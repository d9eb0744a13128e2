//! Data that is too long to hold at once gives the same results.

use crate::command::{Sandbox, number};
use crate::files::{idx, images, npy, npz, pets};

#[test]
fn long_files_are_predicted_and_scored_a_piece_at_a_time() {
    const COPIES: usize = 7000;
    let (sandbox, (pixels, labels)) = (Sandbox::new(), images());
    let table = pets();
    let (header, rows) = table.split_once('\n').unwrap();
    for (name, copies) in [("short", 1), ("long", COPIES)] {
        let (count, pixels, labels) = (60 * copies, pixels.repeat(copies), labels.repeat(copies));
        sandbox.write(&format!("{name}.csv"), format!("{header}\n{}", rows.repeat(copies)));
        sandbox.write(&format!("{name}/train-images-idx3"), idx(&[count as u32, 2, 2], &pixels));
        sandbox.write(&format!("{name}/train-labels-idx1"), idx(&[count as u32], &labels));
        let floats: Vec<_> = pixels.iter().flat_map(|&x| f32::from(x).to_le_bytes()).collect();
        let (x, y) = (
            npy("<f4", &format!("{count}, 4"), false, &floats),
            npy("|u1", &count.to_string(), false, &labels),
        );
        sandbox.write(&format!("{name}.npz"), npz(&[("x", x), ("y", y)]));
    }
    for ending in ["", ".npz", ".csv"] {
        sandbox.run(&format!(
            "train short{ending} --out run --force --hidden 8 --epochs 2 --members 2"
        ));
        let [short, long] =
            ["short", "long"].map(|x| sandbox.run(&format!("predict run {x}{ending}")).0);
        let (header, rows) = short.split_once('\n').unwrap();
        assert!(long == format!("{header}\n{}", rows.repeat(COPIES)), "{ending}");
        let [short, long] =
            ["short", "long"].map(|x| sandbox.json(&format!("eval run {x}{ending}")));
        for (score, value) in short.as_object().unwrap() {
            let times = if score == "rows" { COPIES as f64 } else { 1.0 };
            assert!((number(&long[score]) / times - number(value)).abs() < 1e-9, "{short} {long}");
        }
    }

    sandbox.write("long.csv", format!("{header}\n{}big,grey,cat\n", rows.repeat(COPIES)));
    sandbox.write("answers.csv", "earlier");
    sandbox.fails("predict run long.csv --out answers.csv", 1, "line 280002, column `size`");
    assert_eq!(sandbox.read("answers.csv"), b"earlier");
}

#[cfg(feature = "cuda")]
#[test]
fn steps_on_data_that_stays_on_the_host_give_the_same_bits() {
    use rushlight::nn::{Activation, AdamW, Mlp, Module, Optimizer, Parameters, Pass, loss};
    use rushlight::{Backend, Data, DeviceChoice, Order, Step, Tensor};

    use crate::support::{floats, noise};

    let backend = &Backend::new(DeviceChoice::Cuda(0)).unwrap();
    let train = |x: &Data, y: &Data| {
        let member = |seed| {
            let parameters = Parameters::new(seed);
            let mlp =
                Mlp::new(&parameters, &[301, 32, 1], Activation::Relu).unwrap().with_dropout(0.1);
            let output = mlp.forward(&Tensor::input("x", &[100, 301]), &mut Pass::training());
            let loss = loss::mse(&output, &Tensor::input("y", &[100, 1]));
            let updates = AdamW::new(1e-3).minimize(&loss, &parameters).unwrap();
            (vec![loss, output], updates)
        };
        let mut steps = Step::compile_members(backend, &[member(0), member(1)]).unwrap();
        let (orders, data) = (
            [70_001, 20_050].map(|rows| Order::shuffled(rows, 1, backend).unwrap()),
            [("x", x), ("y", y)],
        );
        let outputs =
            Step::run_members(steps.iter_mut().zip(&orders).map(|(step, x)| (step, &data[..], x)));
        outputs.unwrap().iter().flatten().map(floats).collect::<Vec<_>>()
    };
    let (x, y) = (noise(&[70_001, 301], 1), noise(&[70_001, 1], 2));
    let [moved_x, moved_y] = [&x, &y].map(|x| x.to_device(backend.device()).unwrap());
    let expected = train(&moved_x, &moved_y);
    assert!(train(&x, &y) == expected && train(&x, &moved_y) == expected);
}
