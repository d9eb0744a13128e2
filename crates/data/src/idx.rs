//! Reads folders of IDX files, the format of MNIST.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::arrays::{Arrays, Layout, Place};
use crate::error::{Blame, Result, some_of};
use crate::file::damaged;
use crate::samples::Values;
use crate::source::Part;

/// `None` if the folder has no images of this part.
pub fn find_part(folder: &Path, part: Part) -> Result<Option<Arrays>> {
    let Some(images) = find(folder, part, "images")? else { return Ok(None) };
    Ok(Some(Arrays::Stored(Place::Idx(images), find(folder, part, "labels")?.map(Place::Idx))))
}

/// The file such as `train-images-idx3-ubyte`, with or without `.gz`.
fn find(folder: &Path, part: Part, kind: &str) -> Result<Option<PathBuf>> {
    let words: &[&str] = if part == Part::Train { &["train"] } else { &["t10k", "test"] };
    let mut names = Vec::new();
    for entry in folder.read_dir().blame(folder.display())? {
        let path = entry.blame(folder.display())?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let has = |word: &&str| name.to_lowercase().contains(word);
        if path.is_file()
            && !name.starts_with('.')
            && [kind, "idx"].iter().all(has)
            && words.iter().any(has)
        {
            names.push(name);
        }
    }
    // A file sorts before its own archive, which is then left out.
    names.sort();
    names.dedup_by(|later, earlier| later.strip_suffix(".gz") == Some(earlier));
    if names.len() > 1 {
        return Err(format!("it has several files of {kind}, {}; keep one", some_of(names)))
            .blame(folder.display());
    }
    Ok(names.pop().map(|name| folder.join(name)))
}

pub struct Header {
    kind: u8,
    shape: Vec<usize>,
}

impl Header {
    pub fn read(reader: &mut impl Read) -> Result<Self, String> {
        let mut word = || {
            let mut bytes = [0; 4];
            reader.read_exact(&mut bytes).map(|()| bytes).map_err(damaged)
        };
        let [0, 0, kind @ (8 | 9 | 11..=14), rank] = word()? else {
            return Err("it is not an IDX file".to_owned());
        };
        let shape = (0..rank).map(|_| word().map(|size| u32::from_be_bytes(size) as usize));
        Ok(Self { kind, shape: shape.collect::<Result<_, _>>()? })
    }
}

impl Layout for Header {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn element_bytes(&self) -> usize {
        match self.kind {
            8 | 9 => 1,
            11 => 2,
            12 | 13 => 4,
            _ => 8,
        }
    }

    fn values(&self, bytes: Vec<u8>) -> Result<Values, String> {
        Ok(match self.kind {
            8 => Values::U8(bytes),
            9 => Values::F32(decode(&bytes, |x| i8::from_be_bytes(x).into())),
            11 => Values::F32(decode(&bytes, |x| i16::from_be_bytes(x).into())),
            12 => Values::F64(decode(&bytes, |x| i32::from_be_bytes(x).into())),
            13 => Values::F32(decode(&bytes, f32::from_be_bytes)),
            _ => Values::F64(decode(&bytes, f64::from_be_bytes)),
        })
    }
}

fn decode<T, const BYTES: usize>(bytes: &[u8], element: impl Fn([u8; BYTES]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().copied().map(element).collect()
}
