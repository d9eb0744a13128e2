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

/// The rest of `reader`, which a header says is an array of this shape. Memory grows only with
/// what is really there.
pub fn read_array(
    reader: impl Read,
    shape: &[usize],
    element_bytes: usize,
) -> Result<Vec<u8>, String> {
    let promised =
        shape.iter().try_fold(element_bytes as u64, |bytes, &size| bytes.checked_mul(size as u64));
    let promised =
        promised.ok_or_else(|| format!("its header claims an impossible shape, {shape:?}"))?;
    let mut bytes = Vec::new();
    // Asking for a byte too many reaches the end, where the checksum is.
    reader.take(promised.saturating_add(1)).read_to_end(&mut bytes).map_err(damaged)?;
    match bytes.len() as u64 {
        found if found < promised => {
            Err(format!("it is cut short: {shape:?} takes {promised} bytes, and it has {found}"))
        }
        found if found > promised => {
            Err(format!("it holds more than the {shape:?} that its header claims"))
        }
        _ => Ok(bytes),
    }
}

pub fn damaged(error: impl std::fmt::Display) -> String {
    format!("it is damaged or cut short ({error})")
}
