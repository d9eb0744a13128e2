//! Reads folders of IDX files, the format of MNIST.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::error::{Blame, Result, some_of};
use crate::file::{self, damaged, read_array};
use crate::samples::{Array, Content, Values};
use crate::source::Part;

/// `None` if the folder has no images of this part.
pub fn read_folder(folder: &Path, part: Part) -> Result<Option<Content>> {
    let Some(images) = find(folder, part, "images")? else { return Ok(None) };
    let labels = find(folder, part, "labels")?;
    let labels = labels
        .map(|path| read(&path).and_then(Array::into_labels).blame(path.display()))
        .transpose()?;
    read(&images).blame(images.display())?.with_labels(labels).map(Some).blame(images.display())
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

fn read(path: &Path) -> Result<Array, String> {
    let mut reader = file::open(path).map_err(|error| error.to_string())?;
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).map(|()| bytes).map_err(damaged)
    };
    let [0, 0, kind @ (8 | 9 | 11..=14), rank] = word()? else {
        return Err("it is not an IDX file".to_owned());
    };
    let shape = (0..rank).map(|_| word().map(|size| u32::from_be_bytes(size) as usize));
    let shape = shape.collect::<Result<Vec<_>, _>>()?;
    let values = match kind {
        8 => Values::U8(read_array(reader, &shape, 1)?),
        9 => Values::F32(decode(reader, &shape, |x| i8::from_be_bytes(x).into())?),
        11 => Values::F32(decode(reader, &shape, |x| i16::from_be_bytes(x).into())?),
        12 => Values::F64(decode(reader, &shape, |x| i32::from_be_bytes(x).into())?),
        13 => Values::F32(decode(reader, &shape, f32::from_be_bytes)?),
        _ => Values::F64(decode(reader, &shape, f64::from_be_bytes)?),
    };
    Array::new(shape, values)
}

fn decode<T, const BYTES: usize>(
    reader: impl Read,
    shape: &[usize],
    element: impl Fn([u8; BYTES]) -> T,
) -> Result<Vec<T>, String> {
    Ok(read_array(reader, shape, BYTES)?.as_chunks().0.iter().copied().map(element).collect())
}
