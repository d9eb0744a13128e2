//! Reads delimited text.

mod heading;
mod pieces;

use std::collections::HashSet;

use csv_nose::{Quote, Sniffer};
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use crate::cell::Names;
use crate::column::{Column, Places, Spellings};
use crate::error::quoted;
use crate::file::Bytes;
use crate::habits::Habits;
use crate::number::plain;
use crate::table::{Block, Blocks, Unread};
use heading::Record;
use pieces::{Piece, Pieces, Punctuation};

const DELIMITERS: [(u8, &str); 5] =
    [(b',', "commas"), (b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars"), (b' ', "spaces")];
/// The lines by which the shape of a file is judged.
const FIRST_LINES: usize = 100;

/// What the user has decided about a text file. The rest is found out.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// Between cells. A space stands for any run of them.
    pub delimiter: Option<u8>,
    /// Around a cell that may hold anything.
    pub quote: Option<u8>,
    /// A label of the Encoding Standard, such as `windows-1252`.
    pub encoding: Option<String>,
    /// The lines above the table.
    pub skip_lines: Option<u64>,
    /// Whether the table's first line names the columns.
    pub header: Option<bool>,
    /// How its numbers and dates are written.
    pub habits: Habits,
    /// Whether a row of empty cells is a row, as it is where each must get an answer.
    pub keep_empty_rows: bool,
    /// How a model's training data was written, which [`Encoding::reading`](crate::Encoding::reading) adds.
    pub precedent: Option<Precedent>,
}

/// How a text file is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: char,
    pub quote: char,
    /// Unless it is Unicode.
    pub encoding: Option<String>,
    pub has_header: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: ',', quote: '"', encoding: None, has_header: true }
    }
}

/// The dialect and the columns of an earlier file.
#[derive(Clone, Debug)]
pub struct Precedent {
    pub(crate) dialect: Dialect,
    pub(crate) names: Vec<String>,
}

#[derive(Debug)]
pub struct Text {
    bytes: Bytes,
    pub dialect: Dialect,
    punctuation: Punctuation,
    given_encoding: Option<&'static Encoding>,
    keep_empty_rows: bool,
    /// Of the header, or else of the first row.
    first_line: u64,
    has_title: bool,
    /// The header's cells, if no row could be mistaken for them.
    header: Option<Vec<String>>,
    names: Vec<String>,
}

impl Text {
    pub fn open(bytes: Bytes, reading: &Reading) -> Result<Self, String> {
        let label = |label: &String| {
            Encoding::for_label(label.as_bytes())
                .ok_or(format!("{} is not an encoding", quoted(label)))
        };
        let given_encoding = reading.encoding.as_ref().map(label).transpose()?;
        let precedent = reading.precedent.as_ref();
        let legacy = precedent.and_then(|x| x.dialect.encoding.as_ref()).map(label).transpose()?;
        let mut pieces = Pieces::new(&bytes, given_encoding, legacy)?;
        let punctuation = punctuation(pieces.peek()?, reading)?;
        let piece = pieces.next(punctuation)?.ok_or("it is empty")?;
        let records = first_records(&piece, punctuation, reading);
        if records.is_empty() {
            return Err("it is empty".to_owned());
        }

        let known = precedent.filter(|x| x.dialect.has_header).map(|x| Names::new(&x.names));
        let by_names = known.and_then(|known| {
            let counts = records.iter().map(|record| record.count_of(&known));
            counts.clone().position(|count| count > 0 && Some(count) == counts.clone().max())
        });
        let start =
            reading.skip_lines.map(|_| 0).or(by_names).unwrap_or_else(|| heading::start(&records));
        let records = &records[start..];
        let has_header = reading.header.or(precedent.map(|x| x.dialect.has_header));
        let has_header = has_header.unwrap_or_else(|| heading::is_header(records));
        let encoding = pieces.encoding.filter(|&x| x != UTF_8).or(given_encoding).or(legacy);
        Ok(Self {
            bytes,
            dialect: Dialect {
                delimiter: punctuation.delimiter.into(),
                quote: punctuation.quote.into(),
                encoding: encoding
                    .filter(|x| x.output_encoding() != UTF_8)
                    .map(|x| x.name().to_owned()),
                has_header,
            },
            punctuation,
            given_encoding,
            keep_empty_rows: reading.keep_empty_rows,
            first_line: records[0].line,
            has_title: start > 0,
            header: Some(records[0].cells.clone()).filter(|x| {
                has_header && x.iter().filter(|x| !x.is_empty() && plain(x).is_none()).count() > 1
            }),
            names: names(records, has_header)?,
        })
    }

    pub fn notes(&self) -> Vec<String> {
        let Dialect { delimiter, encoding, has_header, .. } = &self.dialect;
        let named = DELIMITERS.iter().find(|known| char::from(known.0) == *delimiter);
        let delimiters = named.map_or(quoted(&delimiter.to_string()), |known| known.1.to_owned());
        let (encoding, line) = (encoding.as_deref().unwrap_or("Unicode"), self.first_line);
        let mut notes = vec![format!(
            "the text is {encoding}, separated by {delimiters} (--encoding, --delimiter)"
        )];
        notes
            .extend(self.has_title.then(|| {
                format!("what is above line {line} is skipped as a title (--skip-lines)")
            }));
        notes.push(match has_header {
            true => format!("line {line} names the columns (--no-header)"),
            false => format!(
                "line {line} is data, so the columns are named 1, 2, 3 and so on (--header)"
            ),
        });
        notes
    }

    pub fn blocks(&self) -> Result<Blocks<'_>, String> {
        let legacy = self.dialect.encoding.as_ref().and_then(|x| Encoding::for_label(x.as_bytes()));
        let mut pieces = Some(Pieces::new(&self.bytes, self.given_encoding, legacy)?);
        Ok(Box::new(std::iter::from_fn(move || {
            let piece = pieces.as_mut()?.next(self.punctuation).transpose()?;
            pieces.take_if(|_| piece.is_err());
            Some(piece.map(|piece| Box::new(move || self.block(&piece)) as Unread))
        })))
    }

    fn block(&self, piece: &Piece) -> Result<Block, String> {
        let width = self.names.len();
        let mut spellings: Vec<_> =
            std::iter::repeat_with(Spellings::default).take(width).collect();
        let mut lines = Vec::new();
        piece.each_record(self.punctuation, |line, cells| {
            let is_empty = |cells: &[&str]| cells.iter().all(|cell| cell.is_empty());
            // Files that were joined end to end have their header more than once.
            let is_skipped = line < self.first_line + u64::from(self.dialect.has_header)
                || self.header.as_ref().is_some_and(|header| cells == header)
                || (is_empty(cells) && !(self.keep_empty_rows && cells.len() >= width));
            if is_skipped {
                return Ok(());
            }
            if cells.len() < width || !is_empty(&cells[width..]) {
                let (found, first) = (cells.len(), self.first_line);
                return Err(format!("line {line} has {found} cells, but line {first} has {width}"));
            }
            spellings.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
            lines.push(line);
            Ok(())
        })?;
        let places = Places { unit: "line", numbers: lines.into() };
        let column =
            |(name, cells): (&String, _)| Column::of_text(name.clone(), places.clone(), cells);
        Ok(Block { columns: self.names.iter().zip(spellings).map(column).collect(), places })
    }
}

/// As the user says, or as in the precedent if that fits, or as the sniffer finds.
fn punctuation(bytes: &[u8], reading: &Reading) -> Result<Punctuation, String> {
    if bytes.contains(&0) {
        return Err("it is neither text nor Parquet; save it as CSV".to_owned());
    }
    let line_end = if bytes.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = bytes.split_inclusive(|&byte| byte == line_end);
    let sample: Vec<_> =
        lines.skip(reading.skip_lines.unwrap_or(0) as usize).take(FIRST_LINES).collect();
    let piece = Piece { text: String::from_utf8_lossy(&sample.concat()).into(), first_line: 1 };
    let sniffed = Sniffer::new().sniff_bytes(piece.text.as_bytes()).ok().map(|found| found.dialect);

    let has_single_quotes = sniffed.as_ref().is_some_and(|x| x.quote == Quote::Some(b'\''))
        && !piece.text.contains('"');
    let quote = reading.quote.unwrap_or(if has_single_quotes { b'\'' } else { b'"' });
    let with = |delimiter| Punctuation { delimiter, quote, line_end };
    let fits = |Precedent { dialect, names }: &&Precedent| {
        let records = first_records(&piece, with(dialect.delimiter as u8), &Reading::default());
        match dialect.has_header {
            true => {
                records.iter().any(|x| x.count_of(&Names::new(names)) >= x.extent().clamp(1, 2))
            }
            false => heading::usual_width(&records).abs_diff(names.len()) <= 1,
        }
    };
    let usual = reading.precedent.as_ref().filter(fits).map(|x| x.dialect.delimiter as u8);
    let sniffed =
        sniffed.map(|x| x.delimiter).filter(|x| DELIMITERS.iter().any(|known| known.0 == *x));
    Ok(with(reading.delimiter.or(usual).or(sniffed).unwrap_or(b',')))
}

fn first_records(piece: &Piece, punctuation: Punctuation, reading: &Reading) -> Vec<Record> {
    let mut records = Vec::new();
    // This stops with an error once it has enough.
    let _ = piece.each_record(punctuation, |line, cells| {
        let record = Record { line, cells: cells.iter().map(|&cell| cell.to_owned()).collect() };
        records.extend(
            (line > reading.skip_lines.unwrap_or(0) && record.extent() > 0).then_some(record),
        );
        if records.len() < FIRST_LINES { Ok(()) } else { Err(String::new()) }
    });
    records
}

/// A column without a name of its own goes by its position from 1.
fn names(records: &[Record], has_header: bool) -> Result<Vec<String>, String> {
    let (first, rows) = (&records[0], &records[1..]);
    let mut names = vec![String::new(); first.cells.len()];
    if has_header {
        let width = rows.iter().map(Record::extent).fold(first.extent(), usize::max);
        let has_row_names = !rows.is_empty()
            && rows.iter().all(|x| x.cells.len() == names.len() + 1)
            && width > names.len();
        names = has_row_names
            .then(String::new)
            .into_iter()
            .chain(first.cells.iter().cloned())
            .collect();
        // A separator at the end of every line makes no column.
        names.truncate(width);
    }
    let mut seen = HashSet::new();
    if let Some(twice) = names.iter().find(|&name| !name.is_empty() && !seen.insert(name)) {
        return Err(format!("two columns are named {}", quoted(twice)));
    }
    let named = |(index, name): (usize, &String)| match (index + 1).to_string() {
        _ if !name.is_empty() => name.clone(),
        taken if seen.contains(&taken) => format!("column {taken}"),
        position => position,
    };
    Ok(names.iter().enumerate().map(named).collect())
}
