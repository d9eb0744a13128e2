//! Opens files, through gzip where they need it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

pub fn open(path: &Path) -> io::Result<Box<dyn Read>> {
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let is_gzip = file.fill_buf()?.starts_with(&GZIP_MAGIC);
    Ok(if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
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
