//! Files of each released format version, which every later release must open. Never write them anew.

use std::path::Path;

use rushlight::{Answer, Backend, Data, Model};

use crate::command::Sandbox;
use crate::files::{idx, images, pets};
use crate::support::devices;

const TRAIN: &str = "train penguins --hidden 8 --members 2 --epochs 300 --seed 3 --out run";

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1").join(name)).unwrap()
}

#[track_caller]
fn assert_alike(got: &str, stored_name: &str, tolerance: f64) {
    let expected = String::from_utf8(stored(stored_name)).unwrap();
    assert!(got.lines().count() >= expected.lines().count());
    for (got, expected) in got.split([',', '\n']).zip(expected.trim_end().split([',', '\n'])) {
        match (got.parse::<f64>(), expected.parse::<f64>()) {
            (Ok(a), Ok(b)) => {
                assert!((a - b).abs() <= tolerance * b.abs().max(1.0), "{a}, not {b}")
            }
            _ => assert_eq!(got, expected),
        }
    }
}

#[test]
fn models_of_version_1_predict_as_they_did() {
    let sandbox = Sandbox::new();
    sandbox.write("houses.csv", stored("houses.csv"));
    sandbox.write("images/train-images-idx3", idx(&[60, 2, 2], &images().0));
    for (model, data) in [("table", "houses.csv"), ("plain", "images")] {
        sandbox.write("model.safetensors", stored(&format!("{model}.safetensors")));
        assert_alike(
            &sandbox.run(&format!("predict model.safetensors {data}")).0,
            &format!("{model}.csv"),
            1e-5,
        );
    }
}

#[test]
fn a_checkpoint_of_version_1_goes_on_as_it_did() {
    let (sandbox, checkpoint) = (Sandbox::new(), stored("checkpoint.safetensors"));
    let at = checkpoint.windows(11).position(|x| x == b"version\\\":1").unwrap() + 10;
    let mut changed = checkpoint.clone();
    changed[at] = b'2';
    sandbox.write("run/checkpoint.safetensors", changed);
    sandbox.fails(
        &format!("{TRAIN} --resume"),
        1,
        "format version 2, and this rushlight reads up to 1",
    );
    let mut changed = checkpoint.clone();
    *changed.last_mut().unwrap() ^= 1;
    sandbox.write("run/checkpoint.safetensors", changed);
    sandbox.fails(&format!("{TRAIN} --resume"), 1, "does not match its `checksum`");

    sandbox.write("run/checkpoint.safetensors", checkpoint);
    assert!(sandbox.run(&format!("{TRAIN} --resume")).1.contains("resuming"));
    assert_alike(&sandbox.run("predict run penguins").0, "checkpoint.csv", 1e-3);
}

#[test]
fn a_program_gets_the_command_lines_answers_from_several_threads() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.run("train pets.csv --out run --hidden 8 --epochs 5");
    sandbox.write("plain.safetensors", stored("plain.safetensors"));
    let (expected, table) = (sandbox.json("predict run pets.csv"), pets());
    let rows: Vec<_> =
        table.lines().skip(1).map(|line| Vec::from_iter(line.rsplit(',').skip(1))).collect();
    for device in devices() {
        let backend = Backend::new(device).unwrap();
        let model = Model::load(sandbox.path("run")).unwrap().on(&backend);
        let check = |first: usize| {
            let answers = model.predict(&["colour", "size"], &rows[first..]).unwrap();
            assert_eq!(answers.len(), rows.len() - first);
            for (row, answer) in (first..).zip(answers) {
                let Answer::Class { label, probabilities } = answer else { panic!("{answer:?}") };
                assert_eq!(expected["prediction"][row], label);
                assert!((expected["p_dog"][row].as_f64().unwrap() - probabilities[1]).abs() < 1e-5);
            }
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|_| _ = scope.spawn(|| [0, 39, 1, 39].map(check)))
        });
        let error = |cells: [&str; 2]| {
            model.predict(&["size", "colour"], &[cells]).unwrap_err().to_string()
        };
        assert!(error(["big", "grey"]).contains("row 1, column `size`: `big` is not"));

        for twice in ["size", ""] {
            let error =
                model.predict(&[twice, "colour", twice], &[["1", "grey", "1"]]).unwrap_err();
            assert!(error.to_string().contains("two columns are named"), "{error}");
        }
        let mut many = vec![["1", "grey"]; 70_000];
        many[69_998][0] = "big";
        let error = model.predict(&["size", "colour"], &many).unwrap_err().to_string();
        assert!(error.contains("row 69999, column `size`"), "{error}");

        let model = Model::load(sandbox.path("plain.safetensors")).unwrap().on(&backend);
        let pixels = Data::from_vec(images().0, (60, 2, 2), backend.device()).unwrap();
        let answer = model.predict_array(&pixels).unwrap().remove(2);
        assert!(matches!(answer, Answer::Class { label, .. } if label == "9"));
    }
}
