//! Runs the `rushlight` binary in a folder of its own.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

/// The file of a sandbox that commands get as their input.
pub const STANDARD_INPUT: &str = "standard-input";

pub struct Sandbox {
    folder: TempDir,
    /// Stands in for the servers that data sets come from. By default nothing listens there.
    pub mirror: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), mirror: "http://127.0.0.1:1".to_owned() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|x| x.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn output(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    /// On the CPU, unless the line names a device.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rushlight"));
        command.args(line.split(' ')).current_dir(self.path(""));
        if !line.contains("device")
            && ["train", "eval", "predict", "bench"].iter().any(|x| line.starts_with(x))
        {
            command.args(["--device", "cpu"]);
        }
        command.env("HOME", self.path("")).env("XDG_CACHE_HOME", self.path("cache"));
        if let Ok(file) = std::fs::File::open(self.path(STANDARD_INPUT)) {
            command.stdin(file);
        }
        command.env("RUSHLIGHT_MIRROR", &self.mirror).env("NO_PROXY", "127.0.0.1");
        command
    }

    /// Standard output and standard error of a command that succeeds.
    #[track_caller]
    pub fn run(&self, line: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.output(line);
        let stderr = String::from_utf8(stderr).unwrap();
        assert!(status.success(), "{line}: {stderr}");
        (String::from_utf8(stdout).unwrap(), stderr)
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{line} --json")).0).unwrap()
    }

    /// For a command that prints an object on each line.
    #[track_caller]
    pub fn json_lines(&self, line: &str) -> (Vec<Value>, String) {
        let (lines, notes) = self.run(&format!("{line} --json"));
        (lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect(), notes)
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, expected: &str) -> String {
        println!("{line}");
        failed(self.output(line), code, expected)
    }
}

/// Checks for this exit code, and one error that says `expected`.
#[track_caller]
pub fn failed(output: Output, code: i32, expected: &str) -> String {
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{stderr}");
    assert!(stderr.contains(expected) && stderr.matches("error:").count() == 1, "{stderr}");
    assert!(output.stdout.is_empty());
    stderr
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}
