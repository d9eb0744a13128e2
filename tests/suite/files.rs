//! Small data in each format.

use arrow_array::types::Int32Type;
use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Float64Array, ListArray, RecordBatch, StringArray,
};
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use std::io::Write;
use std::sync::Arc;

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

/// A house that was sold on this day of March 2023.
pub struct House {
    pub day: usize,
    pub town: &'static str,
    pub area: Option<f64>,
    pub garden: bool,
    pub price: f64,
}

pub fn houses() -> impl Iterator<Item = House> + Clone {
    (0..40).map(|row: usize| House {
        day: row * 7 % 28 + 1 + row % 3,
        town: ["Zürich", "New York", "Malmö"][row % 3],
        area: (row != 4).then_some((row * 37 % 101) as f64 + 30.25),
        garden: row % 5 < 2,
        price: (row * 37 % 101 * 1000 + 50_000) as f64 + 0.5,
    })
}

/// The houses, with a column of lists.
pub fn parquet(codec: Compression) -> Vec<u8> {
    let rooms = houses().map(|_| Some([Some(1), None]));
    let columns: [(_, ArrayRef); 6] = [
        ("sold", Arc::new(Date32Array::from_iter_values(houses().map(|x| 19_416 + x.day as i32)))),
        ("town", Arc::new(StringArray::from_iter_values(houses().map(|x| x.town)))),
        ("rooms", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(rooms))),
        ("area", Arc::new(Float64Array::from_iter(houses().map(|x| x.area)))),
        ("garden", Arc::new(BooleanArray::from_iter(houses().map(|x| Some(x.garden))))),
        ("price", Arc::new(Float64Array::from_iter_values(houses().map(|x| x.price)))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_compression(codec).build();
    let mut writer =
        parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}
