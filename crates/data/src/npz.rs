//! Reads NumPy's `.npz`: `x` and `y`, or Keras's `x_train`, `y_train`, `x_test` and `y_test`.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar};
use zip::ZipArchive;

use crate::arrays::{Arrays, Layout, Place};
use crate::column::Column;
use crate::error::some_of;
use crate::file::damaged;
use crate::samples::Values;
use crate::source::Part;

/// NumPy's own limit.
const LONGEST_HEADER: u64 = 10_000;
const NOT_PLAIN: &str = "it holds objects or records; save `astype(float)` or `astype(str)`";

pub type Archive = ZipArchive<BufReader<File>>;

pub fn open(path: &Path) -> Result<Archive, String> {
    ZipArchive::new(BufReader::new(File::open(path).map_err(|error| error.to_string())?))
        .map_err(damaged)
}

/// `None` if the file has no test part and that is asked for.
pub fn find_part(path: &Path, part: Part) -> Result<Option<Arrays>, String> {
    let archive = open(path)?;
    let names: Vec<String> = archive
        .file_names()
        .map(|name| name.map(Into::into).map_err(damaged))
        .collect::<Result<_, _>>()?;
    let find =
        |stem: String| names.iter().find(|name| name.eq_ignore_ascii_case(&format!("{stem}.npy")));
    let suffixes: &[&str] = if part == Part::Train { &["_train", ""] } else { &["_test"] };
    let found = suffixes
        .iter()
        .find_map(|suffix| Some((find(format!("x{suffix}"))?, find(format!("y{suffix}")))));
    let Some((x, y)) = found else {
        let names = some_of(names.iter().map(|name| name.trim_end_matches(".npy")));
        return if part == Part::Test {
            Ok(None)
        } else {
            Err(format!("it needs `x` or `x_train`, but has {names}"))
        };
    };
    let place = |name: &String| Place::Npz(path.to_owned(), name.clone());
    Ok(Some(Arrays::Stored(place(x), y.map(place))))
}

pub struct Header {
    npy: NpyHeader,
    kind: TypeChar,
    element_bytes: usize,
    shape: Vec<usize>,
}

impl Header {
    /// npyz would allocate whatever length is claimed, and its parser is slow on nested brackets.
    pub fn read(reader: &mut impl Read) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let mut read = |count: u64| {
            let before = bytes.len();
            reader
                .take(count)
                .read_to_end(&mut bytes)
                .map(|_| bytes[before..].to_vec())
                .map_err(damaged)
        };
        let length_bytes = if read(8)?.get(6) == Some(&1) { 2 } else { 4 };
        let length =
            read(length_bytes)?.iter().rfold(0, |length, &byte| length << 8 | u64::from(byte));
        if length > LONGEST_HEADER {
            return Err(damaged(format!("its header claims {length} bytes")));
        }
        if read(length)?.iter().filter(|byte| b"([{".contains(byte)).count() > 3 {
            return Err(NOT_PLAIN.to_owned());
        }
        let npy = NpyHeader::from_reader(&bytes[..]).map_err(damaged)?;
        let DType::Plain(plain) = npy.dtype() else { return Err(NOT_PLAIN.to_owned()) };
        let element_bytes = plain.num_bytes().filter(|&bytes| bytes > 0).ok_or(NOT_PLAIN)?;
        let shape = npy.shape().iter().map(|&size| size as usize).collect();
        Ok(Self { npy, kind: plain.type_char(), element_bytes, shape })
    }

    /// The elements in the order of the bytes.
    fn decode<T: Deserialize, U>(
        &self,
        bytes: &[u8],
        convert: impl Fn(T) -> U,
    ) -> Result<Vec<U>, String> {
        let elements = NpyFile::with_header(self.npy.clone(), bytes).data().map_err(damaged)?;
        let elements = elements.take(bytes.len() / self.element_bytes);
        elements.map(|element| element.map(&convert).map_err(damaged)).collect()
    }

    /// pandas's `to_numpy` usually gives column-major arrays.
    fn in_row_major_order(&self, bytes: &[u8]) -> Vec<u8> {
        let size = self.element_bytes;
        let element = |position: usize| {
            let peel = |(offset, rest), &axis: &usize| (offset * axis + rest % axis, rest / axis);
            &bytes[self.shape.iter().rev().fold((0, position), peel).0 * size..][..size]
        };
        (0..bytes.len() / size).flat_map(element).copied().collect()
    }
}

impl Layout for Header {
    fn shape(&self) -> &[usize] {
        &self.shape
    }

    fn element_bytes(&self) -> usize {
        self.element_bytes
    }

    fn is_by_rows(&self) -> bool {
        self.npy.order() == Order::C || self.shape[1..].iter().all(|&size| size == 1)
    }

    fn labels(&self, bytes: Vec<u8>, before: usize) -> Result<Column, String> {
        Ok(match (self.kind, self.element_bytes) {
            (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
                Column::labels(self.decode(&bytes, |x: String| x)?, before)
            }
            (TypeChar::Bool, _) => {
                Column::labels(self.decode(&bytes, |x| if x { "True" } else { "False" })?, before)
            }
            (TypeChar::Int, 8) => Column::labels(self.decode(&bytes, |x: i64| x)?, before),
            _ => self.values(bytes)?.into_labels(before),
        })
    }

    fn values(&self, bytes: Vec<u8>) -> Result<Values, String> {
        use TypeChar::{Bool, Float, Int, Uint};
        let bytes = if self.is_by_rows() { bytes } else { self.in_row_major_order(&{ bytes }) };
        Ok(match (self.kind, self.element_bytes) {
            (Uint | Bool, 1) => Values::U8(bytes),
            (Int, 1) => Values::F32(self.decode::<i8, _>(&bytes, f32::from)?),
            (Int, 2) => Values::F32(self.decode::<i16, _>(&bytes, f32::from)?),
            (Uint, 2) => Values::F32(self.decode::<u16, _>(&bytes, f32::from)?),
            (Float, 2) => Values::F32(self.decode::<half::f16, _>(&bytes, f32::from)?),
            (Float, 4) => Values::F32(self.decode(&bytes, |x: f32| x)?),
            (Int, 4) => Values::F64(self.decode::<i32, _>(&bytes, f64::from)?),
            (Uint, 4) => Values::F64(self.decode::<u32, _>(&bytes, f64::from)?),
            (Int, 8) => Values::F64(self.decode(&bytes, |x: i64| x as f64)?),
            (Uint, 8) => Values::F64(self.decode(&bytes, |x: u64| x as f64)?),
            (Float, 8) => Values::F64(self.decode(&bytes, |x: f64| x)?),
            _ => {
                return Err(format!(
                    "its type, {}, cannot be read; save `astype(float)`",
                    self.npy.dtype().descr()
                ));
            }
        })
    }
}
