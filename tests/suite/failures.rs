//! What the machine can do to a command: each gets a clear error, and earlier files stay whole.

use std::process::{Command, Stdio};

use crate::command::{Sandbox, failed};
use crate::files::{npy, npz};

/// Runs under one of the shell's limits. A file that outgrows its limit then fails as on a full disk.
fn limited(sandbox: &Sandbox, limit: &str, line: &str) -> std::process::Output {
    let (inner, script) =
        (sandbox.command(line), format!("trap '' XFSZ; ulimit {limit}; exec \"$@\""));
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, "sh"]).arg(inner.get_program()).args(inner.get_args());
    shell.current_dir(sandbox.path("")).output().unwrap()
}

#[test]
fn a_full_disk_leaves_the_earlier_files_whole() {
    let (sandbox, train) =
        (Sandbox::new(), "train digits --recipe plain --out run --force --epochs 2");
    sandbox.run(train);
    sandbox.write("run/answers", "earlier");
    let contents = || {
        Vec::from_iter(sandbox.files("run").into_iter().map(|x| sandbox.read(&format!("run/{x}"))))
    };
    let before = contents();
    for (line, error) in [
        (&*format!("{train} --seed 1"), "cannot save the run: File too large"),
        (
            &format!("{train} --checkpoint-every 0"),
            "checkpoint.safetensors: cannot save it: File too large",
        ),
        ("predict run digits --out run/answers", "cannot write run/answers: File too large"),
        ("export run --onnx run/answers", "cannot write run/answers: File too large"),
    ] {
        failed(limited(&sandbox, "-f 64", line), 1, error);
        assert!(contents() == before, "{line}");
    }
    failed(limited(&sandbox, "-f 0", train), 1, "cannot write a run here");
}

#[test]
fn a_closed_pipe_is_an_error_but_costs_no_model() {
    let sandbox = Sandbox::new();
    for line in
        ["train penguins --out run --epochs 1", "predict run penguins", "eval run penguins --json"]
    {
        let closed = Stdio::from(std::io::pipe().unwrap().1);
        failed(
            sandbox.command(line).stdout(closed).output().unwrap(),
            1,
            "its reader has closed the pipe",
        );
    }
    let closed = Stdio::from(std::io::pipe().unwrap().1);
    assert!(
        sandbox
            .command("train penguins --epochs 1")
            .stderr(closed)
            .output()
            .unwrap()
            .status
            .success()
    );
}

#[test]
fn data_beyond_the_free_memory_is_refused_before_it_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write("huge.npz", npz(&[("x", npy("<f4", "1000000000, 1000000", false, &[0; 64]))]));
    sandbox.fails("train huge.npz", 1, "GB of memory");
}

#[cfg(feature = "cuda")]
#[test]
fn a_step_beyond_the_gpus_memory_is_refused() {
    let line =
        "bench train --widths 8,16000,8,16000,8,16000,8 --batch 65536 --members 16 --device cuda";
    Sandbox::new().fails(line, 1, "GB of memory on cuda:0");
}

#[test]
fn files_that_are_not_a_commands_own_are_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("run/.rushlight-123456model.safetensors", "left by a crash");
    sandbox.write("run/.rushlight-123456answers.csv", "being written");
    sandbox.run("train penguins --out run --epochs 1");
    assert_eq!(sandbox.files("run")[..2], [".rushlight-123456answers.csv", "metrics.csv"]);

    sandbox.write("log", "earlier\n");
    let log = std::fs::File::options().append(true).open(sandbox.path("log")).unwrap();
    sandbox.command("predict run penguins --out /dev/stdout").stdout(log).output().unwrap();
    assert!(sandbox.read("log").starts_with(b"earlier\nprediction,"));
}
