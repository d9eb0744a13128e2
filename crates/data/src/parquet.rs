//! Reads Parquet files.

use std::fs::File;
use std::io::Read;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BooleanArray, RecordBatch};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use arrow_select::filter::filter_record_batch;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};

use crate::column::{Column, Places};
use crate::error::quoted;
use crate::spellings::Grid;
use crate::table::{Block, Blocks, Unread, Wanted};

const CELLS_PER_BLOCK: usize = 1 << 17;
/// Beyond this, not every whole number is an f64, and a code must stay text.
const LARGEST_EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// Whether the file starts as Parquet does.
pub fn is_in(mut file: &File) -> bool {
    let mut start = [0; 4];
    file.read_exact(&mut start).is_ok() && start == *b"PAR1"
}

#[derive(Debug)]
pub struct Parquet {
    file: File,
    metadata: ArrowReaderMetadata,
}

impl Parquet {
    pub fn open(file: File) -> Result<Self, String> {
        let metadata = ArrowReaderMetadata::load(&file, Default::default()).map_err(damaged)?;
        Ok(Self { file, metadata })
    }

    pub fn notes(&self) -> Vec<String> {
        let nested = self.metadata.schema().fields().iter().filter(|x| x.data_type().is_nested());
        nested
            .map(|x| format!("{} holds lists or records, and is skipped", quoted(x.name())))
            .collect()
    }

    pub fn blocks(&self) -> Result<Blocks<'_>, String> {
        let file = self.file.try_clone().map_err(|error| error.to_string())?;
        let rows = CELLS_PER_BLOCK.div_ceil(self.metadata.schema().fields().len().max(1));
        let reader =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        let mut before = 0;
        Ok(Box::new(reader.with_batch_size(rows).build().map_err(damaged)?.map(move |batch| {
            let batch = batch.map_err(damaged)?;
            let places = Places::rows(before, batch.num_rows());
            before += batch.num_rows();
            Ok(Box::new(move |wanted: Wanted| block(&batch, places, wanted).map_err(damaged))
                as Unread)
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
            let numbers = cast(array, &DataType::Float64)?;
            let numbers =
                numbers.as_primitive::<Float64Type>().iter().map(|x| x.unwrap_or(f64::NAN));
            if !numeric.is_integer() || !numbers.clone().any(|x| x.abs() >= LARGEST_EXACT) {
                return Ok(Column::of_numbers(name, places, numbers.collect()));
            }
            array.clone()
        }
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            cast(array, &DataType::Utf8)?
        }
        &DataType::Timestamp(unit, Some(_)) => cast(array, &DataType::Timestamp(unit, None))?,
        _ => array.clone(),
    };
    let (formatter, mut spellings) =
        (ArrayFormatter::try_new(&array, &FormatOptions::new())?, Grid::default());
    for row in 0..array.len() {
        spellings.push(formatter.value(row).try_to_string()?.trim());
    }
    Ok(Column::of_text(name, places, spellings.into()))
}

/// Without the names of the layers that the error has come through.
fn damaged(error: impl std::fmt::Display) -> String {
    crate::file::damaged(error.to_string().rsplit("error: ").next().unwrap_or_default())
}
