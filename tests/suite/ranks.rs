//! Training under `mpirun`.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rushlight::candle::{Device, safetensors};

use crate::command::{Sandbox, failed, number};
use crate::files::pets;
use crate::resume::{CHECKPOINT, results};
use crate::support::{assert_close, assert_losses_close, devices};

/// Averaged members with a front, members that stop apart, and a sweep in several classes with failures.
const ENSEMBLES: [&str; 3] = [
    "penguins --hidden 48,48 --epochs 40",
    "digits --recipe plain --dropout 0.2 --members 2 --patience 2 --batch 8 --precision bf16",
    "diabetes --recipe plain --hidden 16 --sweep 140 --epochs 12 --optimizer sgd --lr 0.3",
];
/// Each takes 50 steps or more, with a short last batch.
const LONE_MODELS: [&str; 3] = [
    "digits --recipe plain --dropout 0.2 --batch 161 --epochs 5",
    "diabetes --members 1 --hidden 40,40 --epochs 4 --clip 1 --weight age",
    "penguins --recipe plain --hidden 8 --batch 2 --epochs 1 --optimizer nesterov --executor candle",
];

/// With `programs` for `mpirun`, in which `@` stands for the command of `line`.
fn mpirun(sandbox: &Sandbox, programs: &str, line: &str) -> Command {
    let (own, mut launcher) = (sandbox.command(line), Command::new("mpirun"));
    launcher.args(["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
    for word in programs.split(' ') {
        match word {
            "@" => launcher.arg(own.get_program()).args(own.get_args()),
            _ => launcher.arg(word),
        };
    }
    // Tests run side by side, so a rank that waits must give up its core.
    launcher.env("OMPI_MCA_mpi_yield_when_idle", "1").env("TMPDIR", sandbox.path(""));
    launcher.envs(own.get_envs().filter_map(|(name, value)| Some((name, value?))));
    launcher.current_dir(sandbox.path("")).stdin(Stdio::null());
    launcher
}

/// The one summary, and what was said.
#[track_caller]
fn train(sandbox: &Sandbox, ranks: usize, line: &str) -> (serde_json::Value, String) {
    let line = format!("{line} --json");
    let output = mpirun(sandbox, &format!("-n {ranks} @"), &line).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{line}: {said}");
    (serde_json::from_slice(&output.stdout).unwrap(), said)
}

/// Starts a job, and waits for a checkpoint. Rank N leaves its process's number in `pid-N`.
fn started(sandbox: &Sandbox, ranks: usize, line: &str) -> Child {
    sandbox.write("rank.sh", "echo $$ >pid-$OMPI_COMM_WORLD_RANK; exec \"$@\"");
    let line = format!("{line} --checkpoint-every 0.005");
    let mut job = mpirun(sandbox, &format!("-n {ranks} sh rank.sh @"), &line);
    let mut job = job.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    while !sandbox.path(CHECKPOINT).exists() {
        assert!(job.try_wait().unwrap().is_none(), "{line}: {:?}", job.wait_with_output());
        std::thread::sleep(Duration::from_millis(1));
    }
    job
}

fn signal(sandbox: &Sandbox, name: &str, rank: usize) {
    let kill = format!("kill -{name} $(cat pid-{rank})");
    let status = Command::new("sh").args(["-c", &kill]).current_dir(sandbox.path("")).status();
    assert!(status.unwrap().success());
}

#[track_caller]
fn assert_runs_agree(sandbox: &Sandbox, [got, want]: [&str; 2], what: &str) {
    let losses = |run: &str| -> Vec<f32> {
        let metrics = String::from_utf8(sandbox.read(&format!("{run}/metrics.csv"))).unwrap();
        metrics.lines().skip(1).map(|x| x.split(',').nth(3).unwrap().parse().unwrap()).collect()
    };
    assert_losses_close(&losses(got), &losses(want), what);
    let [got, want] = [got, want].map(|run| {
        safetensors::load(sandbox.path(run).join("model.safetensors"), &Device::Cpu).unwrap()
    });
    want.iter().for_each(|(name, x)| assert_close(&got[name], x, 1e-3, &format!("{what}: {name}")));
}

#[test]
fn members_and_sweeps_are_those_of_one_process() {
    for (device, run) in devices().into_iter().flat_map(|x| ENSEMBLES.map(|run| (x, run))) {
        let (sandbox, line) =
            (Sandbox::new(), format!("train {run} --out run --force --device {device}"));
        let (alone, expected) = (sandbox.json(&line), results(&sandbox));
        for ranks in [2, 3] {
            let (summary, said) = train(&sandbox, ranks, &line);
            assert!(results(&sandbox) == expected, "{line} on {ranks} ranks");
            for key in ["validation", "verdict", "leaderboard", "steps"] {
                assert_eq!(summary[key], alone[key], "{line}: {key}");
            }
            assert_eq!(
                (&summary["ranks"], said.matches("training on").count()),
                (&ranks.into(), 1)
            );
        }
    }
}

#[test]
fn a_lone_model_agrees_with_that_of_one_process() {
    for (device, run) in devices().into_iter().flat_map(|x| LONE_MODELS.map(|run| (x, run))) {
        let (sandbox, line) =
            (Sandbox::new(), format!("train {run} --precision f32 --device {device}"));
        let alone = sandbox.json(&format!("{line} --out alone"));
        for ranks in [2, 3] {
            let (summary, _) = train(&sandbox, ranks, &line);
            assert_runs_agree(&sandbox, [summary["run"].as_str().unwrap(), "alone"], &line);
            assert!(summary["steps"] == alone["steps"] && number(&summary["steps"]) >= 50.0);
            let scores = alone["validation"].as_object().unwrap();
            for (name, want) in scores.iter().map(|(name, x)| (name, number(x))) {
                let got = number(&summary["validation"][name]);
                assert!((got - want).abs() <= 1e-3 * want.abs(), "{line}: {name} is {got}");
            }
        }
        assert_eq!(sandbox.files("runs").len(), 2);
    }
}

#[test]
fn members_go_on_from_a_killed_rank_on_another_number_of_ranks() {
    let slow = [ENSEMBLES[0].replace("40", "400"), ENSEMBLES[2].replace("12", "60")];
    for (run, device) in slow.iter().zip(devices().into_iter().cycle()) {
        let (sandbox, line) =
            (Sandbox::new(), format!("train {run} --out run --resume --device {device}"));
        sandbox.run(&line);
        let expected = results(&sandbox);
        for (before, after) in [(2, 3), (3, 1), (1, 2)] {
            std::fs::remove_dir_all(sandbox.path("run")).unwrap();
            let job = started(&sandbox, before, &line);
            signal(&sandbox, "KILL", before - 1);
            assert!(!job.wait_with_output().unwrap().status.success());
            assert!(train(&sandbox, after, &line).1.contains("resuming"));
            assert!(results(&sandbox) == expected, "{line}: {before} ranks, and then {after}");
        }
        assert_eq!(train(&sandbox, 3, &line).0["ranks"], 2, "a finished run is not repeated");
    }
}

#[test]
fn a_signal_to_any_rank_saves_a_lone_model_that_other_ranks_go_on_with() {
    let run = "train digits --recipe plain --activation tanh --lr 1e-5 --dropout 0.1 --epochs 150";
    for device in devices() {
        let (sandbox, line) = (Sandbox::new(), format!("{run} --precision f32 --device {device}"));
        sandbox.run(&format!("{line} --out alone"));
        let line = line + " --out run --resume";
        let job = started(&sandbox, 3, &line);
        signal(&sandbox, "TERM", 1);
        let output = job.wait_with_output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.code(), said.matches("add --resume").count()),
            (Some(130), 1),
            "{said}"
        );
        assert!(train(&sandbox, 2, &line).1.contains("resuming"));
        assert_runs_agree(&sandbox, ["run", "alone"], &line);
    }
}

#[test]
fn a_time_limit_ends_every_rank() {
    let sandbox = Sandbox::new();
    for members in [1, 2] {
        let line = format!("train digits --members {members} --epochs 10000000 --time-limit 2");
        assert!(number(&train(&sandbox, 3, &line).0["epochs"]) < 1e7);
    }
}

#[test]
fn a_rank_that_fails_ends_the_job_with_one_error() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", pets());
    sandbox.write("stale/pets.csv", pets().replacen("0.5", "0.6", 1));
    sandbox.write("bare/other", "");
    for (programs, line, expected) in [
        ("-n 3 @", "train nothing.csv", "error: nothing.csv: there is no such file"),
        ("-n 2 @", "train pets.csv --validation /dev/stdin", "not standard input or a pipe"),
        ("-n 1 @ : -n 1 @ --executor candle", "train pets.csv", "with the candle executor, but"),
        ("-n 2 @", "train -", "a file and not standard input"),
        ("-n 2 @", "train digits --recipe plain --optimizer sgd --lr 1e6", "training diverged"),
        ("-n 2 @ : -n 1 --wdir bare @", "train pets.csv", "rank 2: pets.csv: there is no such"),
        ("-n 1 @ : -n 1 --wdir stale @", "train pets.csv", "the column `size` has changed"),
    ] {
        failed(mpirun(&sandbox, programs, line).output().unwrap(), 1, expected);
    }
}

#[test]
fn with_alone_each_rank_trains_a_model_of_its_own() {
    let sandbox = Sandbox::new();
    let output = mpirun(&sandbox, "-n 2 @", "train penguins --recipe plain --alone").output();
    assert!(output.unwrap().status.success());
    assert_eq!(sandbox.files("runs"), ["penguins-1", "penguins-2"]);
}
