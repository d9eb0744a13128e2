//! Reads delimited text.

mod dialect;
mod heading;
mod pieces;
mod records;

use encoding_rs::{Encoding, UTF_8};

use crate::cell::Names;
use crate::column::{Column, Places};
use crate::error::{distinct, quoted};
use crate::file::Bytes;
use crate::habits::Habits;
use crate::number::plain;
use crate::spellings::{Grid, Span};
use crate::table::{Block, Blocks, Unread, Wanted};
use dialect::DELIMITERS;
pub use dialect::{Dialect, Precedent};
use heading::Row;
use pieces::{Piece, Pieces};
use records::{Punctuation, Record, spelled};

const TOTALS: [&str; 4] = ["total", "totals", "total:", "grand total"];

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
        let punctuation = dialect::punctuation(pieces.peek()?, reading)?;
        let piece = pieces.next(punctuation)?.ok_or("it is empty")?;
        let skipped = piece.records.partition_point(|x| x.line <= reading.skip_lines.unwrap_or(0));
        let records = heading::first_rows(&piece.text, &piece.records[skipped..], punctuation);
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
            Some(
                piece.map(|piece| {
                    Box::new(move |wanted: Wanted| self.block(piece, wanted)) as Unread
                }),
            )
        })))
    }

    fn block(
        &self,
        Piece { text, records, is_last }: Piece,
        wanted: Wanted,
    ) -> Result<Block, String> {
        let (width, first_row) =
            (self.names.len(), self.first_line + u64::from(self.dialect.has_header));
        let records: Vec<_> =
            records.into_iter().filter(|x| x.line >= first_row && wanted(x.line)).collect();
        // Each cell takes at least its delimiter.
        let mut spans = Vec::with_capacity(text.len().min(records.len() * width));
        let (mut lines, mut extra) = (Vec::new(), String::new());
        for Record { line, bytes } in records {
            let (start, is_blank) =
                (spans.len(), text[bytes.clone()].trim_matches([' ', '\r']).is_empty());
            self.punctuation.cells(&text, bytes, &mut extra, &mut spans);
            let is_row = !is_blank
                && self.is_row(line, &spans[start..], |span| spelled(span, &text, &extra))?;
            spans.truncate(if is_row { start + width } else { start });
            lines.extend(is_row.then_some(line));
        }
        let places = Places { unit: "line", numbers: lines.into() };
        let cells = Grid { text: text + &extra, spans }.into_columns(width);
        let column =
            |(name, cells): (&String, _)| Column::of_text(name.clone(), places.clone(), cells);
        let columns: Vec<_> = self.names.iter().zip(cells).map(column).collect();
        match totals(&columns[0]).filter(|_| is_last) {
            Some(line) => Err(format!("line {line} holds totals, not data; remove it")),
            None => Ok(Block { columns, places }),
        }
    }

    fn is_row<'a>(
        &self,
        line: u64,
        cells: &[Span],
        spell: impl Fn(Span) -> &'a str,
    ) -> Result<bool, String> {
        let is_empty = |cells: &[Span]| cells.iter().all(|(start, end)| start == end);
        let (found, width, first) = (cells.len(), self.names.len(), self.first_line);
        if is_empty(cells) {
            return Ok(self.keep_empty_rows && found >= width);
        }
        if found < width || !is_empty(&cells[width..]) {
            return Err(format!("line {line} has {found} cells, but line {first} has {width}"));
        }
        // Files that were joined end to end have their header more than once.
        Ok(!self.header.as_ref().is_some_and(|header| cells.iter().map(|&x| spell(x)).eq(header)))
    }
}

/// The line of the last row, if it alone starts with a word such as `Total`.
fn totals(first: &Column) -> Option<u64> {
    let is_total = |cell: &str| TOTALS.iter().any(|total| cell.eq_ignore_ascii_case(total));
    let row = first.cells().position(is_total).filter(|&row| row + 1 == first.len() && row > 0)?;
    Some(first.places.numbers[row])
}

/// A column without a name of its own goes by its position from 1.
fn names(records: &[Row], has_header: bool) -> Result<Vec<String>, String> {
    let (first, rows) = (&records[0], &records[1..]);
    let mut names = vec![String::new(); first.cells.len()];
    if has_header {
        let width = rows.iter().map(Row::extent).fold(first.extent(), usize::max);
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
    let seen = distinct(names.iter().map(String::as_str).filter(|name| !name.is_empty()))?;
    let named = |(index, name): (usize, &String)| match (index + 1).to_string() {
        _ if !name.is_empty() => name.clone(),
        taken if seen.contains(&*taken) => format!("column {taken}"),
        position => position,
    };
    Ok(names.iter().enumerate().map(named).collect())
}
