//! What the commands do with good input.

use std::collections::HashMap;

use rushlight::candle::{Device, safetensors};

use crate::command::{Sandbox, failed, number};
use crate::files::{npy, npz, pets};
use crate::pytorch;
use crate::support::{assert_close, devices, floats};

/// Where Debian's `dataset-fashion-mnist` puts its files.
pub const FASHION_MNIST: &str = "/usr/share/datasets/fashion-mnist";

#[test]
fn digits_reaches_97_percent() {
    let sandbox = Sandbox::new();
    let accuracy = |seed| {
        number(
            &sandbox.json(&format!("train digits --recipe plain --seed {seed}"))["validation"]["accuracy"],
        )
    };
    let mean = (1..=5).map(accuracy).sum::<f64>() / 5.0;
    assert!(mean >= 0.97, "{mean}");
    assert!(sandbox.path("runs/digits-5/model.safetensors").is_file());
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn fashion_mnist_reaches_89_percent_and_eval_agrees_on_every_device() {
    let sandbox = Sandbox::new();
    for device in devices() {
        let test = &sandbox
            .json(&format!("train {FASHION_MNIST} --out run --force --device {device}"))["test"];
        assert!(number(&test["accuracy"]) >= 0.89, "{device}: {test}");
        for other in devices() {
            let scores = sandbox.json(&format!("eval run {FASHION_MNIST} --device {other}"));
            assert_eq!((&scores["rows"], &scores["accuracy"]), (&10_000.into(), &test["accuracy"]));
            assert!((number(&scores["log_loss"]) - number(&test["log_loss"])).abs() < 1e-5);
        }
    }
}

#[test]
fn built_in_tables_train_and_report_on_every_device() {
    let sandbox = Sandbox::new();
    for device in devices() {
        let run = sandbox.json(&format!("train penguins --device {device}"));
        assert_eq!(run["device"], device.to_string());
        assert_eq!(run["precision"], if run["device"] == "cpu" { "f32" } else { "tf32" });
        assert!(number(&run["validation"]["accuracy"]) > 0.94, "{run}");
        assert!(
            ["epochs", "steps", "seconds", "rows_per_second"]
                .iter()
                .all(|key| number(&run[key]) > 0.0)
        );

        let run = sandbox.json(&format!("train diabetes --device {device}"));
        let scores = sandbox
            .json(&format!("eval {} diabetes --device {device}", run["run"].as_str().unwrap()));
        assert!(
            number(&scores["r2"]) > 0.45 && (30.0..58.0).contains(&number(&scores["rmse"])),
            "{scores}"
        );
    }
}

#[test]
fn the_epoch_with_the_least_validation_loss_is_the_one_saved() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.write("contrary.csv", "size,colour,pet\n1,grey,dog\n22,brown,cat\n");
    let run =
        sandbox.json("train pets.csv --out run --members 1 --epochs 5 --validation contrary.csv");
    assert_eq!(run["kept_epoch"], 1);
    assert_eq!(sandbox.json("eval run contrary.csv"), run["validation"]);
    let metrics = String::from_utf8(sandbox.read("run/metrics.csv")).unwrap();
    assert!(
        metrics.starts_with("epoch,steps,seconds,loss,validation_accuracy,validation_log_loss")
    );
    assert_eq!(metrics.lines().count(), 6);
}

#[test]
fn training_from_given_weights_matches_pytorch() {
    let (sandbox, case) = (Sandbox::new(), pytorch::cases().remove(1));
    let array = |name: &str| {
        let (tensor, bytes) = (&case.tensors[name], floats(&case.tensors[name]));
        let bytes: Vec<_> = bytes.into_iter().flat_map(f32::to_le_bytes).collect();
        npy("<f4", &format!("{}, {}", tensor.dims()[0], tensor.dims()[1]), false, &bytes)
    };
    sandbox.write("data.npz", npz(&[("x", array("x")), ("y", array("y"))]));
    let first =
        case.tensors.iter().filter_map(|(key, x)| Some((key.strip_prefix("first.")?, x.clone())));
    safetensors::save(&first.collect::<HashMap<_, _>>(), sandbox.path("first.safetensors"))
        .unwrap();

    for (device, executor) in devices().into_iter().flat_map(|x| [(x, "fused"), (x, "candle")]) {
        sandbox.run(&format!(
            "train data.npz --out run --force --init first.safetensors --no-shuffle --no-scale --validation 0 \
             --hidden 257 --activation gelu --batch 65 --epochs 25 --lr 0.001 --weight-decay 0.1 \
             --schedule constant --precision f32 --device {device} --executor {executor}"
        ));
        let saved = safetensors::load(sandbox.path("run/model.safetensors"), &Device::Cpu).unwrap();
        assert_eq!(saved.len(), 4);
        for (name, value) in saved {
            assert_close(&value, &case.tensors[&format!("last.{name}")], 1e-4, &name);
        }
    }
}

#[test]
fn a_seed_fixes_the_model_file() {
    let sandbox = Sandbox::new();
    for device in devices() {
        let model = |seed| {
            sandbox.run(&format!("train penguins --out run --force --epochs 3 --dropout 0.2 --seed {seed} --device {device}"));
            sandbox.read("run/model.safetensors")
        };
        assert!(model(7) == model(7) && model(7) != model(8));
    }
}

#[test]
fn predictions_need_only_the_features_in_any_order() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.run("train pets.csv --out run");
    sandbox.write("plain.csv", "size,colour,pet\n2,grey,cat\n23,brown,dog\n");
    sandbox.write("other.csv", "note,colour,size\nx,grey,2\ny,brown,23\n");
    let (csv, _) = sandbox.run("predict run plain.csv");
    let lines: Vec<_> = csv.lines().collect();
    assert!(
        lines[0] == "prediction,p_cat,p_dog"
            && lines[1].starts_with("cat,")
            && lines[2].starts_with("dog,")
    );
    sandbox.run("predict run/model.safetensors other.csv --out answers.csv");
    assert_eq!(sandbox.read("answers.csv"), csv.as_bytes());
    assert_eq!(
        sandbox.json("predict run other.csv")["prediction"],
        serde_json::json!(["cat", "dog"])
    );

    sandbox.write("gaps.csv", "size,colour\n,grey\n23,purple\n");
    let (csv, notes) = sandbox.run("predict run gaps.csv");
    assert!(csv.lines().count() == 3 && !csv.contains("NaN"), "{csv}");
    assert!(notes.contains("`size`: 1 of 2") && notes.contains("`colour`: 1 of 2"), "{notes}");
}

#[test]
fn labels_stay_text_in_spreadsheets_and_terminals() {
    let sandbox = Sandbox::new();
    sandbox
        .write("odd.csv", "x,\x1b[31my\n".to_owned() + &"0,=1+1\n10,\x1b[2Jx\n20,-1\n".repeat(9));
    let (_, notes) = sandbox.run("train odd.csv --out run");
    let (csv, _) = sandbox.run("predict run odd.csv");
    let labels: Vec<_> =
        csv.lines().skip(1).take(3).map(|line| line.split(',').next().unwrap()).collect();
    assert_eq!(labels, ["'=1+1", "\\u{1b}[2Jx", "-1"]);
    assert!(!(csv + &notes).contains('\x1b'));
}

#[test]
fn a_large_offset_costs_no_precision() {
    let sandbox = Sandbox::new();
    let rows =
        (0..200_u64).map(|row| row * 37 % 1000).map(|x| format!("{},{x}\n", x + 1_000_000_000_000));
    sandbox.write("offset.csv", "x,y\n".to_owned() + &rows.collect::<String>());
    assert!(number(&sandbox.json("train offset.csv")["validation"]["r2"]) > 0.999);
}

#[test]
fn lone_rows_are_trained_on_and_rows_without_a_target_are_skipped() {
    let sandbox = Sandbox::new();
    sandbox.write("two.csv", "x,y\n0,a\n1,b\n");
    assert!(sandbox.json("train two.csv --validation 0.9")["validation"].is_null());
    sandbox.write("pets.csv", pets() + "99,green,parrot\n3,grey,\n");
    let (_, notes) = sandbox.run("train pets.csv --out run --validation 0.5");
    assert!(notes.contains("1 of 42 rows have no `pet`"), "{notes}");
    let predictions = &sandbox.json("predict run pets.csv")["prediction"];
    assert_eq!((&predictions[40], &predictions[41]), (&"parrot".into(), &"cat".into()));
}

#[test]
fn training_on_from_a_model_reads_the_data_as_it_does() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.run("train pets.csv --out run --validation 0");
    sandbox.write("few.csv", "colour,size,pet\nbrown,21,dog\nbrown,25,dog\n");
    sandbox.run("train few.csv --out more --init run --lr 0 --epochs 1 --validation 0");
    assert!(sandbox.read("more/model.safetensors") == sandbox.read("run/model.safetensors"));
}

#[test]
fn each_optimizer_schedule_and_loss_learns() {
    let sandbox = Sandbox::new();
    for flags in [
        "--optimizer adam --schedule one-cycle --activation mish --label-smoothing 0.1",
        "--optimizer nesterov --schedule step --activation selu --clip 1",
        "--optimizer rmsprop --warmup 20 --activation leaky-relu",
        "--optimizer muon --activation sine --patience 2",
    ] {
        let run =
            sandbox.json(&format!("train digits --recipe plain --epochs 8 --hidden 64 {flags}"));
        assert!(number(&run["validation"]["accuracy"]) > 0.92, "{flags}: {run}");
    }
    // The median of these targets is 0.5, and their mean 10.4.
    sandbox.write("skew.csv", "x,y\n".to_owned() + &"1,0.5\n".repeat(9) + "1,99.5\n");
    for (loss, expected) in [("mse", 10.4), ("mae", 0.5), ("huber", 3.8)] {
        sandbox.run(&format!(
            "train skew.csv --recipe plain --out run --force --validation 0 --loss {loss}"
        ));
        assert!(
            (number(&sandbox.json("predict run skew.csv")["prediction"][0]) - expected).abs() < 0.1,
            "{loss}"
        );
    }
}

#[test]
fn help_has_examples_and_completions_and_no_colour_when_asked() {
    let sandbox = Sandbox::new();
    for command in ["train", "eval", "predict", "inspect", "export", "bench", "completions"] {
        let help = sandbox.run(&format!("help {command}")).0;
        assert!(help.split_once("Examples:").unwrap().1.contains(&format!("rushlight {command} ")));
    }
    for shell in ["bash", "zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}")).0.contains("checkpoint-every"));
    }
    let has_colour = |no_colour| {
        let help = sandbox
            .command("--help")
            .env("CLICOLOR_FORCE", "1")
            .env("NO_COLOR", no_colour)
            .output();
        help.unwrap().stdout.contains(&0x1b)
    };
    assert!(has_colour("") && !has_colour("1"));
}

/// A build with MPI finds no launcher behind the variable, and one without cannot look.
#[test]
fn one_of_several_ranks_that_cannot_reach_the_others_says_so() {
    let (sandbox, line) = (Sandbox::new(), "train penguins --recipe plain --epochs 1");
    for variable in ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"] {
        let run = |line, count| sandbox.command(line).env(variable, count).output().unwrap();
        let said = failed(run(line, "4"), 1, "started as one of 4 ranks");
        assert!(said.contains(if cfg!(feature = "mpi") {
            "finds no others"
        } else {
            "--features mpi"
        }));
        assert!(run(line, "1").status.success());
        assert!(run("train penguins --recipe plain --epochs 1 --alone", "4").status.success());
    }
    assert_eq!(sandbox.files("runs").len(), 6);
}
