//! Reads delimited text.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::cell::{is_missing, number};
use crate::error::quoted;
use crate::samples::{Column, Table};

const SNIFFED_BYTES: usize = 1 << 14;

/// A last record of our own, which a quote that is never closed swallows.
const END: &str = "\0";

/// How to read text.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// Whether the first line names the columns. It is otherwise guessed.
    pub header: Option<bool>,
    /// Whether a row of empty cells is a row, as it is where each must get an answer.
    pub keep_empty_rows: bool,
}

pub fn read(reader: impl Read, reading: Reading) -> Result<Table, String> {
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

    let delimiter = delimiter(&text);
    text.extend(["\n", END]);
    let mut records = records(&text, delimiter).peekable();
    let is_empty = |record: &StringRecord| record.iter().all(str::is_empty);
    while records.next_if(|next| next.as_ref().is_ok_and(|(_, record)| is_empty(record))).is_some()
    {
    }
    let (first_line, first) = records.next().ok_or("it is empty")??;
    let second = records.peek().and_then(|next| Some(&next.as_ref().ok()?.1));
    let has_header = reading.header.unwrap_or_else(|| is_header(&first, second));

    let mut columns = columns(&first, has_header)?;
    let mut lines = Vec::new();
    for record in (!has_header).then_some(Ok((first_line, first))).into_iter().chain(records) {
        let (line, record) = record?;
        if is_empty(&record) && !(reading.keep_empty_rows && record.len() == columns.len()) {
            continue;
        }
        if record.len() != columns.len() {
            let (found, expected) = (record.len(), columns.len());
            return Err(format!(
                "line {line} has {found} cells, but line {first_line} has {expected}"
            ));
        }
        columns.iter_mut().zip(&record).for_each(|(column, cell)| column.push(cell));
        lines.push(line);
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

/// The records of `text`, which ends with [`END`], each with the line that it starts on.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = Result<(u64, StringRecord), String>> {
    let mut csv = ReaderBuilder::new();
    csv.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    let mut reader = csv.from_reader(text.as_bytes());
    let line_end = if text[..text.len() - END.len() - 1].contains('\n') { b'\n' } else { b'\r' };
    let (mut line, mut counted) = (1, 0);
    std::iter::from_fn(move || {
        // csv's own count of lines lags after a blank line or a CRLF.
        let rest = text[reader.position().byte() as usize..].trim_start_matches(['\r', '\n']);
        let start = text.len() - rest.len();
        line +=
            text.as_bytes()[counted..start].iter().filter(|&&byte| byte == line_end).count() as u64;
        counted = start;
        let mut record = StringRecord::new();
        (rest.len() > END.len()).then(|| match reader.read_record(&mut record) {
            Err(error) => Err(error.to_string()),
            Ok(_) if reader.position().byte() as usize == text.len() => {
                Err(format!("line {line} opens a quote that is never closed"))
            }
            Ok(_) => Ok((line, record)),
        })
    })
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
