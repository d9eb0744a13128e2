//! Opens files, through gzip where they need it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The path that stands for standard input.
pub const STANDARD_INPUT: &str = "-";

/// What can be read from its start more than once, though not twice at a time.
#[derive(Debug)]
pub enum Bytes {
    BuiltIn(&'static [u8]),
    File(File),
}

impl Bytes {
    pub fn open(&self) -> io::Result<Box<dyn Read>> {
        let mut file = match self {
            Self::BuiltIn(bytes) => return Ok(Box::new(*bytes)),
            Self::File(file) => BufReader::with_capacity(1 << 16, file.try_clone()?),
        };
        file.rewind()?;
        let is_gzip = file.fill_buf()?.starts_with(&GZIP_MAGIC);
        Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
    }
}

/// The file at `path`, or for standard input or a pipe a temporary copy.
pub fn seekable(path: &Path) -> io::Result<File> {
    let mut stream: Box<dyn Read> = match path.to_str() {
        Some(STANDARD_INPUT) => Box::new(io::stdin()),
        _ if path.is_file() => return File::open(path),
        _ => Box::new(File::open(path)?),
    };
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut stream, &mut copy)?;
    copy.rewind()?;
    Ok(copy)
}

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    Bytes::File(File::open(path)?).open()
}

pub fn damaged(error: impl std::fmt::Display) -> String {
    match error.to_string() {
        memory if memory == io::ErrorKind::OutOfMemory.to_string() => {
            "it does not fit in memory".to_owned()
        }
        error => format!("it is damaged or cut short ({error})"),
    }
}
