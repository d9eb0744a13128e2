//! A run that is stopped at any moment goes on to the same model.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rushlight_autograd::random::Key;

use crate::command::{Sandbox, number};
use crate::files::pets;
use crate::support::devices;

/// Between them they have every kind of state: averages, members that stop or diverge, two classes of
/// members, and no validation.
const RUNS: [&str; 4] = [
    "penguins --hidden 48,48 --epochs 40",
    "digits --recipe plain --dropout 0.2 --members 2 --patience 2 --batch 8 --precision bf16",
    "diabetes --recipe plain --hidden 16 --sweep 70 --epochs 12 --optimizer sgd --lr 0.3",
    "digits --recipe plain --validation 0 --optimizer muon --clip 1 --hidden 32 --epochs 8",
];
pub const CHECKPOINT: &str = "run/checkpoint.safetensors";
/// Long enough to be stopped, however fast the machine is.
const ENDLESS: &str = "train pets.csv --recipe plain --epochs 100000000 --checkpoint-every 0.01";

fn start(sandbox: &Sandbox, line: &str) -> Child {
    sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Starts a run, and waits for a checkpoint.
fn started(sandbox: &Sandbox, line: &str, checkpoint: &str) -> Child {
    let mut child = start(sandbox, line);
    while !sandbox.path(checkpoint).exists() {
        assert!(child.try_wait().unwrap().is_none(), "{line}: {:?}", child.wait_with_output());
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

/// Returns what the run said.
fn interrupt(child: Child, signal: &str) -> String {
    // Twice, as `timeout` does.
    let kill = format!("kill -{signal} {0}; kill -{signal} {0}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(130), 0), "{said}");
    said
}

fn with_pets() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox
}

/// The model, and the metrics without their seconds.
pub fn results(sandbox: &Sandbox) -> (Vec<u8>, Vec<String>) {
    let metrics = String::from_utf8(sandbox.read("run/metrics.csv")).unwrap();
    let timeless =
        |line: &str| line.split(',').enumerate().filter(|x| x.0 != 2).map(|x| x.1).collect();
    (sandbox.read("run/model.safetensors"), metrics.lines().map(timeless).collect())
}

/// `KILLS=25` makes it a hundred runs.
#[test]
fn runs_killed_at_random_moments_end_with_the_same_bits() {
    let kills = std::env::var("KILLS").map_or(2, |kills| kills.parse().unwrap());
    for (device, run) in devices().into_iter().flat_map(|device| RUNS.map(|run| (device, run))) {
        let (sandbox, line) = (Sandbox::new(), format!("train {run} --out run --device {device}"));
        sandbox.run(&line);
        let (expected, line) = (results(&sandbox), line + " --resume --checkpoint-every 0.005");
        let (clock, mut resumed) = (Instant::now(), 0);
        std::fs::remove_dir_all(sandbox.path("run")).unwrap();
        sandbox.run(&line);
        let whole = clock.elapsed();
        let mut moments = (0..).map(|at| whole.mul_f32(Key::new(0, 0, 0).uniform(at)));
        let mut is_killed = |threads: u32| {
            let mut child = start(&sandbox, &format!("{line} --threads {threads}"));
            std::thread::sleep(moments.next().unwrap() / (3 - threads));
            child.kill().and_then(|()| child.wait()).unwrap().code().is_none()
        };
        for kill in 0..kills {
            loop {
                std::fs::remove_dir_all(sandbox.path("run")).unwrap();
                if is_killed(2) {
                    break;
                }
            }
            resumed += u64::from(sandbox.path(CHECKPOINT).exists());
            is_killed(1);
            sandbox.run(&line);
            assert!(results(&sandbox) == expected, "{line}: kill {kill}");
            assert_eq!(
                sandbox.files("run"),
                ["metrics.csv", "model.safetensors", "report.html", "run.json"]
            );
        }
        println!("{line}: {resumed} of {kills} went on from a checkpoint, and the rest had none");
    }
}

#[test]
fn a_signal_saves_a_checkpoint_that_another_device_goes_on_from() {
    let (sandbox, run) =
        (Sandbox::new(), "train digits --recipe plain --batch 4 --epochs 30 --precision f32");
    let whole = sandbox.json(&format!("{run} --out whole"));
    for (signal, device) in ["INT", "TERM"].into_iter().zip(devices().into_iter().cycle()) {
        let line = format!("{run} --out run --force --checkpoint-every 0.001");
        let said = interrupt(started(&sandbox, &line, CHECKPOINT), signal);
        assert!(said.contains("add --resume to go on"), "{said}");
        sandbox.fails(&format!("{run} --out run"), 1, "an unfinished run; give --resume");
        let rest = sandbox.json(&format!("{run} --out run --resume --device {device}"));
        assert_eq!(
            (&rest["steps"], rest["device"].as_str()),
            (&whole["steps"], Some(&*device.to_string()))
        );
        assert!(number(&rest["validation"]["accuracy"]) > 0.94);
        let is_same =
            sandbox.read("run/model.safetensors") == sandbox.read("whole/model.safetensors");
        assert!(is_same || rest["device"] != "cpu");
    }
}

#[test]
fn a_resumed_run_keeps_its_device_and_precision() {
    let (sandbox, device) = (with_pets(), devices().pop().unwrap());
    let line = format!("{ENDLESS} --out run --device {device} --precision bf16");
    interrupt(started(&sandbox, &line, CHECKPOINT), "TERM");
    let mut child = start(&sandbox, &format!("{ENDLESS} --out run --resume --device auto"));
    let mut said = std::io::BufRead::lines(std::io::BufReader::new(child.stderr.take().unwrap()))
        .map(Result::unwrap);
    let training = said.find(|line| line.starts_with("training on"));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(training.unwrap().contains(&format!("{device} in bf16")));
}

#[test]
fn changed_data_or_settings_are_refused_by_name() {
    let sandbox = with_pets();
    interrupt(started(&sandbox, ENDLESS, "runs/pets-1/checkpoint.safetensors"), "TERM");
    let checkpoint = sandbox.read("runs/pets-1/checkpoint.safetensors");
    for (flags, difference) in [
        ("--lr 0.01", "--lr was 0.002, and is now 0.01"),
        ("--seed 1 --out runs/pets-1 --force", "--seed was 0, and is now 1"),
        ("--clip 2", "--clip was not given, and is now 2.0"),
        ("--validation 0.2", "--validation was not given"),
        ("--drop size", "the use of the column `size`"),
        ("--target colour", "--target was pet, and is now colour"),
    ] {
        sandbox.fails(&format!("{ENDLESS} --resume {flags}"), 1, difference);
    }
    for (table, difference) in [
        (pets().replacen("0.5", "0.6", 1), "the column `size` has changed"),
        (pets().replacen("cat", "dog", 1), "the target has changed"),
        (pets().replace("cat", "bat"), "the target has changed"),
        (pets().replace("grey", "green"), "the column `colour` has changed"),
        (pets().replace(".5,", ".5e3,"), "the column `size` has changed"),
        (pets() + "1,grey,cat\n", "the number of rows was 40, and is now 41"),
    ] {
        sandbox.write("pets.csv", table);
        sandbox.fails(&format!("{ENDLESS} --resume"), 1, difference);
    }
    sandbox.fails("train pets.csv --out runs/pets-1 --force --hidden 9000000,9000000", 1, "GB");
    assert!(sandbox.read("runs/pets-1/checkpoint.safetensors") == checkpoint);
    assert_eq!(sandbox.files("runs"), ["pets-1"]);
}

#[test]
fn a_finished_run_is_neither_repeated_nor_replaced() {
    let (sandbox, line) = (with_pets(), "train pets.csv --recipe plain --epochs 3 --resume");
    let (first, again) = (sandbox.json(line), sandbox.json(line));
    assert_eq!(
        (&first["run"], &first["rows_per_second"]),
        (&again["run"], &again["rows_per_second"])
    );
    assert_eq!(sandbox.json(&format!("{line} --seed 1"))["run"], "runs/pets-2");
    sandbox.fails(&format!("{line} --seed 1 --out runs/pets-1"), 1, "--seed was 0");
    std::fs::remove_file(sandbox.path("runs/pets-1/run.json")).unwrap();
    sandbox.fails(&format!("{line} --out runs/pets-1"), 1, "no record of its run");
}

#[test]
fn a_time_limit_goes_on_with_the_course_that_it_chose() {
    let (sandbox, line) = (with_pets(), format!("{ENDLESS} --out run --resume --time-limit 3"));
    interrupt(started(&sandbox, &line, CHECKPOINT), "TERM");
    assert!(sandbox.run(&line).1.contains("resuming"));
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let (sandbox, line) = (with_pets(), format!("{ENDLESS} --out run"));
    let first = started(&sandbox, &line, CHECKPOINT);
    for flag in ["--force", "--resume"] {
        sandbox.fails(&format!("{line} {flag}"), 1, "another run is using it");
    }
    interrupt(first, "INT");
    assert_eq!(sandbox.files("run"), ["checkpoint.safetensors"]);
}
