//! Reads NumPy's `.npz`: `x` and `y`, or Keras's `x_train`, `y_train`, `x_test` and `y_test`.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use npyz::{DType, Deserialize, NpyFile, NpyHeader, Order, TypeChar};
use zip::ZipArchive;

use crate::column::Column;
use crate::error::some_of;
use crate::file::{damaged, read_array};
use crate::samples::{Array, Content, Values, check_label_shape};
use crate::source::Part;

type Archive = ZipArchive<BufReader<File>>;

/// `None` if the file has no test part and that is asked for.
pub fn read(path: &Path, part: Part) -> Result<Option<Content>, String> {
    let file = File::open(path).map_err(|error| error.to_string())?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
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
    let within = |name: &str, reason| format!("{}: {reason}", name.trim_end_matches(".npy"));
    let features = Entry::read(&mut archive, x)
        .and_then(Entry::into_array)
        .map_err(|reason| within(x, reason))?;
    let labels = y.map(|y| {
        Entry::read(&mut archive, y)
            .and_then(Entry::into_labels)
            .map_err(|reason| within(y, reason))
    });
    features.with_labels(labels.transpose()?).map(Some)
}

/// One array, whose bytes are all there.
struct Entry {
    header: NpyHeader,
    kind: TypeChar,
    element_bytes: usize,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Entry {
    fn read(archive: &mut Archive, name: &str) -> Result<Self, String> {
        let mut reader = archive.by_name(name).map_err(damaged)?;
        let header = NpyHeader::from_reader(&mut reader).map_err(damaged)?;
        let (kind, element_bytes) = match header.dtype() {
            DType::Plain(plain) => {
                (plain.type_char(), plain.num_bytes().filter(|&bytes| bytes > 0))
            }
            _ => (TypeChar::Object, None),
        };
        let element_bytes = element_bytes
            .ok_or("it holds objects or records; save `astype(float)` or `astype(str)`")?;
        let shape: Vec<_> = header.shape().iter().map(|&size| size as usize).collect();
        let bytes = read_array(reader, &shape, element_bytes)?;
        Ok(Self { header, kind, element_bytes, shape, bytes })
    }

    fn into_labels(self) -> Result<Column, String> {
        check_label_shape(&self.shape)?;
        match (self.kind, self.element_bytes) {
            (TypeChar::UnicodeStr | TypeChar::ByteStr, _) => {
                self.decode(|x: String| x).map(Column::labels)
            }
            (TypeChar::Bool, _) => {
                self.decode(|x| if x { "True" } else { "False" }).map(Column::labels)
            }
            (TypeChar::Int, 8) => self.decode(|x: i64| x).map(Column::labels),
            _ => self.into_array()?.into_labels(),
        }
    }

    fn into_array(mut self) -> Result<Array, String> {
        use TypeChar::{Bool, Float, Int, Uint};
        if self.header.order() == Order::Fortran {
            self.bytes = self.in_row_major_order();
        }
        let values = match (self.kind, self.element_bytes) {
            (Uint | Bool, 1) => Values::U8(self.bytes),
            (Int, 1) => Values::F32(self.decode::<i8, _>(f32::from)?),
            (Int, 2) => Values::F32(self.decode::<i16, _>(f32::from)?),
            (Uint, 2) => Values::F32(self.decode::<u16, _>(f32::from)?),
            (Float, 2) => Values::F32(self.decode::<half::f16, _>(f32::from)?),
            (Float, 4) => Values::F32(self.decode(|x: f32| x)?),
            (Int, 4) => Values::F64(self.decode::<i32, _>(f64::from)?),
            (Uint, 4) => Values::F64(self.decode::<u32, _>(f64::from)?),
            (Int, 8) => Values::F64(self.decode(|x: i64| x as f64)?),
            (Uint, 8) => Values::F64(self.decode(|x: u64| x as f64)?),
            (Float, 8) => Values::F64(self.decode(|x: f64| x)?),
            _ => {
                return Err(format!(
                    "its type, {}, cannot be read; save `astype(float)`",
                    self.header.dtype().descr()
                ));
            }
        };
        Array::new(self.shape, values)
    }

    /// The elements in the order of the bytes.
    fn decode<T: Deserialize, U>(&self, convert: impl Fn(T) -> U) -> Result<Vec<U>, String> {
        let elements =
            NpyFile::with_header(self.header.clone(), &self.bytes[..]).data().map_err(damaged)?;
        elements.map(|element| element.map(&convert).map_err(damaged)).collect()
    }

    /// pandas's `to_numpy` usually gives column-major arrays.
    fn in_row_major_order(&self) -> Vec<u8> {
        let size = self.element_bytes;
        let element = |position: usize| {
            let peel = |(offset, rest), &axis: &usize| (offset * axis + rest % axis, rest / axis);
            &self.bytes[self.shape.iter().rev().fold((0, position), peel).0 * size..][..size]
        };
        (0..self.bytes.len() / size).flat_map(element).copied().collect()
    }
}
