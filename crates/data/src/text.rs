//! Reads delimited text.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::cell::{is_missing, number};
use crate::error::quoted;
use crate::samples::{Column, Table};

const SNIFFED_BYTES: usize = 1 << 14;

pub fn read(reader: impl Read) -> Result<Table, String> {
    let mut text = String::new();
    let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(reader)
        .read_to_string(&mut text);
    decoded.map_err(|error| match error.kind() {
        std::io::ErrorKind::InvalidData => {
            "it is not UTF-8 text; save it as CSV in UTF-8".to_owned()
        }
        _ => crate::file::damaged(error),
    })?;

    let mut csv = ReaderBuilder::new();
    csv.delimiter(delimiter(&text)).has_headers(false).flexible(true).trim(Trim::All);
    let records = csv
        .from_reader(text.as_bytes())
        .into_records()
        .map(|x| x.map_err(|error| error.to_string()));
    let mut records =
        records.filter(|record| !record.as_ref().is_ok_and(|x| x.iter().all(str::is_empty)));
    let first = records.next().ok_or("it is empty")??;
    let second = records.next().transpose()?;
    let has_header = is_header(&first, second.as_ref());

    let mut columns = columns(&first, has_header)?;
    let mut lines = Vec::new();
    let leading = (!has_header).then(|| first.clone()).into_iter().chain(second).map(Ok);
    for record in leading.chain(records) {
        let record = record?;
        if record.len() != columns.len() {
            let (line, found, first_line, expected) =
                (line(&record), record.len(), line(&first), columns.len());
            return Err(format!(
                "line {line} has {found} cells, but line {first_line} has {expected}"
            ));
        }
        columns.iter_mut().zip(&record).for_each(|(column, cell)| column.push(cell));
        lines.push(line(&record));
    }
    if lines.is_empty() {
        return Err("it has a header, but no rows".to_owned());
    }
    if ends_with_totals(&columns) {
        return Err(format!("line {} holds totals, not data; remove it", lines[lines.len() - 1]));
    }
    let lines: Arc<[u64]> = lines.into();
    // A separator at the end of every line makes a column with no name and nothing in it.
    columns.retain(|column| !(column.name.is_empty() && column.cells().all(str::is_empty)));
    for (index, column) in columns.iter_mut().enumerate() {
        column.lines = Some(lines.clone());
        if column.name.is_empty() {
            column.name = (index + 1).to_string();
        }
    }
    Ok(Table { columns, has_header })
}

fn delimiter(text: &str) -> u8 {
    let sample = &text.as_bytes()[..text.floor_char_boundary(SNIFFED_BYTES)];
    let sniffed = csv_nose::Sniffer::new().sniff_bytes(sample).map(|found| found.dialect.delimiter);
    sniffed.ok().filter(|delimiter| b";\t|".contains(delimiter)).unwrap_or(b',')
}

/// The first row is data if it has numbers wherever the second does, unless they count up by one,
/// as in pandas's default names.
fn is_header(first: &StringRecord, second: Option<&StringRecord>) -> bool {
    let numbers: Vec<_> = first.iter().filter_map(number).collect();
    let counts_up = numbers.len() > 2 && numbers.windows(2).all(|pair| pair[1] == pair[0] + 1.0);
    let names_a_number =
        |(above, below)| number(above).is_none() && !is_missing(above) && number(below).is_some();
    numbers.is_empty()
        || (counts_up && second.is_some())
        || first.iter().zip(second.into_iter().flatten()).any(names_a_number)
}

fn ends_with_totals(columns: &[Column]) -> bool {
    let is_total = |cell: &str| {
        ["total", "totals", "grand total"].iter().any(|x| cell.eq_ignore_ascii_case(x))
    };
    let only_last = |column: &Column| {
        column.len() > 2 && column.cells().position(is_total) == Some(column.len() - 1)
    };
    columns.first().is_some_and(only_last)
}

fn columns(first: &StringRecord, has_header: bool) -> Result<Vec<Column>, String> {
    let mut seen = HashSet::new();
    let column = |name: &'_ str| match has_header {
        false => Ok(Column::new(String::new())),
        true if name.is_empty() || seen.insert(name.to_owned()) => Ok(Column::new(name.to_owned())),
        true => Err(format!("two columns are named {}", quoted(name))),
    };
    first.iter().map(column).collect()
}

fn line(record: &StringRecord) -> u64 {
    record.position().map_or(0, csv::Position::line)
}
