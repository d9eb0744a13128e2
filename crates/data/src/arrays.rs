//! Arrays in files, read some rows at a time.

use std::io::Read;
use std::path::PathBuf;

use crate::column::Column;
use crate::file::{self, damaged};
use crate::samples::{Array, Values};
use crate::{idx, npz};

/// Features, and perhaps a label for each row.
#[derive(Debug)]
pub enum Arrays {
    Loaded(Array, Option<Column>),
    Stored(Place, Option<Place>),
}

#[derive(Debug)]
pub enum Place {
    Idx(PathBuf),
    /// An archive, and the name of a file in it.
    Npz(PathBuf, String),
}

/// How to read an array's bytes.
pub trait Layout {
    fn shape(&self) -> &[usize];
    fn element_bytes(&self) -> usize;

    /// Whether each row's bytes are together.
    fn is_by_rows(&self) -> bool {
        true
    }

    fn values(&self, bytes: Vec<u8>) -> Result<Values, String>;

    /// Of the rows after so many others.
    fn labels(&self, bytes: Vec<u8>, before: usize) -> Result<Column, String> {
        Ok(self.values(bytes)?.into_labels(before))
    }
}

/// How much to read at once.
#[derive(Clone, Copy)]
pub struct Portion {
    pub rows: usize,
    /// The memory that is free, in bytes.
    pub room: usize,
}

impl Arrays {
    pub fn has_labels(&self) -> bool {
        matches!(self, Self::Loaded(_, Some(_)) | Self::Stored(_, Some(_)))
    }

    /// Hands each portion to `take`, with its labels if they are wanted.
    pub fn scan(
        self,
        portion: Portion,
        wants_labels: bool,
        mut take: impl FnMut(Array, Option<Column>) -> Result<(), String>,
    ) -> Result<(), String> {
        let (x, y) = match self {
            Self::Loaded(array, labels) => return take(array, labels),
            Self::Stored(x, y) => (x, y.filter(|_| wants_labels)),
        };
        let (mut x_archive, mut y_archive) = (None, None);
        let mut x = x.open(&mut x_archive)?;
        let mut y = y.map(|y| y.open(&mut y_archive)).transpose()?;
        let shape = x.layout.shape().to_vec();
        match y.as_ref().map(|y| (y.layout.shape(), &y.name)) {
            Some((&[rows] | &[rows, 1], _)) if rows != shape[0] => {
                return Err(format!("there are {} rows, but {rows} labels", shape[0]));
            }
            None | Some(([_] | [_, 1], _)) => {}
            Some((other, name)) => {
                return Err(format!(
                    "{name}: the labels are {other:?}; give one class or number for each row"
                ));
            }
        }
        let at_once = if x.layout.is_by_rows() { portion.rows } else { shape[0] };
        for before in (0..shape[0]).step_by(at_once) {
            let next = Portion { rows: at_once.min(shape[0] - before), ..portion };
            let values = x.next(next, |layout, bytes| layout.values(bytes))?;
            let labels =
                y.as_mut().map(|y| y.next(next, |layout, bytes| layout.labels(bytes, before)));
            take(
                Array { shape: [&[next.rows], &shape[1..]].concat(), values },
                labels.transpose()?,
            )?;
        }
        Ok(())
    }
}

struct Reader<'a> {
    name: String,
    layout: Box<dyn Layout>,
    bytes: Box<dyn Read + 'a>,
    /// What the header promises, and how much of that has been read.
    promised: usize,
    taken: usize,
}

impl Place {
    /// An `archive` that it is in must outlast the reader.
    fn open(self, archive: &mut Option<npz::Archive>) -> Result<Reader<'_>, String> {
        let name = match &self {
            Self::Idx(path) => path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            Self::Npz(_, name) => name.trim_end_matches(".npy").to_owned(),
        };
        let open = || {
            let (layout, bytes): (Box<dyn Layout>, Box<dyn Read>) = match self {
                Self::Idx(path) => {
                    let mut bytes = file::open(&path).map_err(|error| error.to_string())?;
                    (Box::new(idx::Header::read(&mut bytes)?), bytes)
                }
                Self::Npz(path, entry) => {
                    let mut bytes =
                        archive.insert(npz::open(&path)?).by_name(&entry).map_err(damaged)?;
                    (Box::new(npz::Header::read(&mut bytes)?), Box::new(bytes))
                }
            };
            let shape = layout.shape();
            match shape.iter().try_fold(layout.element_bytes(), |all, &size| all.checked_mul(size))
            {
                None => Err(format!("its header claims an impossible shape, {shape:?}")),
                Some(promised) if promised == 0 || shape.is_empty() => {
                    Err(format!("an array of shape {shape:?} has no rows to read"))
                }
                Some(promised) => {
                    Ok(Reader { name: name.clone(), layout, bytes, promised, taken: 0 })
                }
            }
        };
        open().map_err(|reason| format!("{name}: {reason}"))
    }
}

impl Reader<'_> {
    fn next<T>(
        &mut self,
        portion: Portion,
        decode: impl FnOnce(&dyn Layout, Vec<u8>) -> Result<T, String>,
    ) -> Result<T, String> {
        let decoded = self.read(portion).and_then(|bytes| decode(&*self.layout, bytes));
        decoded.map_err(|reason| format!("{}: {reason}", self.name))
    }

    /// Memory grows only with what is really there.
    fn read(&mut self, Portion { rows, room }: Portion) -> Result<Vec<u8>, String> {
        let (shape, promised) = (self.layout.shape(), self.promised);
        let wanted = promised / shape[0] * rows;
        // Bytes are used as they are. Other numbers are decoded, and then scaled.
        let needed = wanted.saturating_mul(if self.layout.element_bytes() == 1 { 1 } else { 3 });
        if needed > room {
            let [needed, free] = [needed, room].map(|bytes| bytes as f64 / 1e9);
            return Err(format!(
                "it is cut short or too large: {shape:?} needs {needed:.1} GB of memory, and {free:.1} GB is free"
            ));
        }
        // Asking for a byte too many reaches the end, where the checksum is.
        let (mut bytes, extra) = (Vec::new(), u64::from(self.taken + wanted == promised));
        let read =
            self.bytes.by_ref().take((wanted as u64).saturating_add(extra)).read_to_end(&mut bytes);
        self.taken += read.map_err(damaged)?;
        match bytes.len() {
            found if found < wanted => Err(format!(
                "it is cut short: {shape:?} takes {promised} bytes, and it has {}",
                self.taken
            )),
            found if found > wanted => {
                Err(format!("it holds more than the {shape:?} that its header claims"))
            }
            _ => Ok(bytes),
        }
    }
}
