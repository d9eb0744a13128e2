//! Reads Parquet files.

mod pages;

use std::cell::Cell;
use std::fs::File;
use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use arrow_select::filter::filter_record_batch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use rayon::prelude::*;

use crate::column::{Column, Places};
use crate::error::quoted;
use crate::table::{Block, Blocks, Unread, Wanted};
use pages::SharedFile;

const CELLS_PER_BLOCK: usize = 1 << 17;
const BLOCKS_AT_ONCE: usize = 8;
/// Beyond this, not every whole number is an f64, and a code must stay text.
const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

thread_local!(static IS_CATCHING: Cell<bool> = const { Cell::new(false) });

/// Whether a panic on this thread would become an error, so that a panic hook need not report it.
pub fn is_catching_panics() -> bool {
    IS_CATCHING.get()
}

/// The `parquet` crate panics on some damaged files.
fn guarded<T>(decode: impl FnOnce() -> Result<T, ArrowError>) -> Result<T, ArrowError> {
    IS_CATCHING.set(true);
    let outcome = catch_unwind(AssertUnwindSafe(decode));
    IS_CATCHING.set(false);
    outcome.unwrap_or_else(|_| {
        Err(ArrowError::ParquetError("its values cannot be decoded".to_owned()))
    })
}

/// Whether the file starts as Parquet does.
pub fn is_in(mut file: &File) -> bool {
    let mut start = [0; 4];
    file.read_exact(&mut start).is_ok() && start == *b"PAR1"
}

#[derive(Debug)]
pub struct Parquet {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
}

impl Parquet {
    pub fn open(file: File) -> Result<Self, String> {
        let metadata = guarded(|| Ok(ArrowReaderMetadata::load(&file, Default::default())?))
            .map_err(damaged)?;
        Ok(Self { file: SharedFile::new(file), metadata })
    }

    pub fn notes(&self) -> Vec<String> {
        let nested = self.metadata.schema().fields().iter().filter(|x| x.data_type().is_nested());
        nested
            .map(|x| format!("{} holds lists or records, and is skipped", quoted(x.name())))
            .collect()
    }

    /// Each thread decodes some of the columns.
    pub fn blocks(&self) -> Result<Blocks<'_>, String> {
        let (schema, width) = (self.metadata.schema(), self.metadata.schema().fields().len());
        let rows = CELLS_PER_BLOCK.div_ceil(width.max(1));
        let reader = |columns: &[usize]| {
            let mask =
                ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
            let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
                self.file.clone(),
                self.metadata.clone(),
            );
            builder
                .with_projection(mask)
                .with_batch_size(rows * BLOCKS_AT_ONCE)
                .build()
                .map_err(damaged)
        };
        let (columns, each) =
            (Vec::from_iter(0..width), width.div_ceil(rayon::current_num_threads()));
        let mut readers = columns.chunks(each.max(1)).map(reader).collect::<Result<Vec<_>, _>>()?;
        let batches = std::iter::from_fn(move || {
            let parts: Vec<_> = readers
                .par_iter_mut()
                .filter_map(|x| guarded(|| x.next().transpose()).transpose())
                .collect();
            let parts = parts.into_iter().collect::<Result<Vec<_>, _>>();
            let joined = |parts: Vec<RecordBatch>| {
                RecordBatch::try_new(
                    schema.clone(),
                    parts.iter().flat_map(RecordBatch::columns).cloned().collect(),
                )
            };
            parts.as_ref().map_or(true, |parts| !parts.is_empty()).then(|| parts.and_then(joined))
        });
        let mut before = 0;
        Ok(Box::new(batches.flat_map(move |batch| {
            let batch = match batch {
                Ok(batch) => batch,
                Err(error) => return vec![Err(damaged(error))],
            };
            let unread = |start: usize| {
                let part = batch.slice(start, rows.min(batch.num_rows() - start));
                let places = Places::rows(before, part.num_rows());
                before += part.num_rows();
                Ok(Box::new(move |wanted: Wanted| {
                    guarded(|| block(&part, places, wanted)).map_err(damaged)
                }) as Unread)
            };
            (0..batch.num_rows()).step_by(rows).map(unread).collect()
        })))
    }
}

fn block(batch: &RecordBatch, mut places: Places, wanted: Wanted) -> Result<Block, ArrowError> {
    let are_wanted: BooleanArray = places.numbers.iter().map(|&row| Some(wanted(row))).collect();
    let batch = filter_record_batch(batch, &are_wanted)?;
    let kept = places.numbers.iter().zip(are_wanted.values()).filter(|row| row.1);
    places.numbers = kept.map(|row| *row.0).collect();
    let named = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = named.map(|(field, array)| column(field.name().clone(), places.clone(), array));
    Ok(Block { columns: columns.collect::<Result<_, _>>()?, places })
}

fn column(name: String, places: Places, array: &ArrayRef) -> Result<Column, ArrowError> {
    let array = match array.data_type() {
        nested if nested.is_nested() => {
            return Ok(Column::of_numbers(name, places, vec![f64::NAN; array.len()]));
        }
        numeric if numeric.is_numeric() => {
            let floats = cast(array, &DataType::Float64)?;
            let floats = floats.as_primitive::<Float64Type>();
            let numbers = match floats.null_count() {
                0 => floats.values().to_vec(),
                _ => floats.iter().map(|x| x.unwrap_or(f64::NAN)).collect(),
            };
            if !numeric.is_integer() || !numbers.iter().any(|x| x.abs() >= LARGEST_EXACT) {
                return Ok(Column::of_numbers(name, places, numbers));
            }
            array.clone()
        }
        &DataType::Timestamp(unit, Some(_)) => cast(array, &DataType::Timestamp(unit, None))?,
        _ => array.clone(),
    };
    let text = cast(&array, &DataType::Utf8View)?;
    let cells = text.as_string_view().iter().map(|cell| cell.unwrap_or_default().trim());
    Ok(Column::of_text(name, places, cells.collect()))
}

/// Without the names of the layers that the error has come through.
fn damaged(error: impl std::fmt::Display) -> String {
    crate::file::damaged(error.to_string().rsplit("error: ").next().unwrap_or_default())
}
