//! Runs the `rushlight` binary in a folder of its own.

use std::io::Write;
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

    /// Runs on the CPU, unless the line names a device.
    pub fn output(&self, line: &str) -> Output {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rushlight"));
        command.args(line.split(' ')).current_dir(self.path(""));
        if !line.contains("device") && !line.starts_with("inspect") {
            command.args(["--device", "cpu"]);
        }
        command.env("HOME", self.path("")).env("XDG_CACHE_HOME", self.path("cache"));
        if let Ok(file) = std::fs::File::open(self.path(STANDARD_INPUT)) {
            command.stdin(file);
        }
        command.env("RUSHLIGHT_MIRROR", &self.mirror).env("NO_PROXY", "127.0.0.1").output().unwrap()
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

    /// Checks for this exit code, and one error that says `expected`.
    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, expected: &str) -> String {
        let output = self.output(line);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {stderr}");
        assert!(
            stderr.contains(expected) && stderr.matches("error:").count() == 1,
            "{line}: {stderr}"
        );
        assert!(output.stdout.is_empty(), "{line}");
        stderr
    }
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn idx(shape: &[u32], bytes: &[u8]) -> Vec<u8> {
    let sizes = shape.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, 8, shape.len() as u8].into_iter().chain(sizes).chain(bytes.iter().copied()).collect()
}

/// An array in NumPy's format, with a type such as `<f4` and a shape such as `3, 2`.
pub fn npy(kind: &str, shape: &str, fortran: bool, bytes: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header =
        format!("{{'descr': '{kind}', 'fortran_order': {order}, 'shape': ({shape},), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), bytes]
        .concat()
}

pub fn npz(arrays: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in arrays {
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// 60 images of 2 by 2, whose brightest pixel tells which of the labels 3, 5 and 9 they have.
pub fn images() -> (Vec<u8>, Vec<u8>) {
    let pixel = |at: usize| (if at % 4 == at / 4 % 3 { 200 } else { 0 }) + (at * 7 % 31) as u8;
    ((0..240).map(pixel).collect(), (0..60).map(|row| [3, 5, 9][row % 3]).collect())
}

/// A table in which `size` and `colour` tell the pet.
pub fn pets() -> String {
    let row = |row: usize| {
        let (colour, pet) = [("grey", "cat"), ("brown", "dog")][row % 2];
        format!("{}.5,{colour},{pet}\n", row % 2 * 20 + row % 7)
    };
    "size,colour,pet\n".to_owned() + &(0..40).map(row).collect::<String>()
}
