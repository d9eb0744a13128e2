//! Cuts text into pieces of whole records, which can then be parsed side by side.

use std::io::Read;

use csv::{ReaderBuilder, StringRecord};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::file::{Bytes, damaged};

/// With its cells, this fits a core's own cache.
const PIECE_BYTES: usize = 1 << 18;
const LONGEST_RECORD: usize = 1 << 28;

/// The characters that give text its shape.
#[derive(Clone, Copy, Debug)]
pub struct Punctuation {
    /// A space stands for any run of them.
    pub delimiter: u8,
    pub quote: u8,
    /// A line feed, unless the text has only carriage returns.
    pub line_end: u8,
}

pub struct Piece {
    pub text: String,
    pub first_line: u64,
}

pub struct Pieces {
    reader: Box<dyn Read>,
    /// Read, but not yet part of a piece.
    rest: Vec<u8>,
    is_exhausted: bool,
    line: u64,
    /// Found at the first piece that is not ASCII.
    pub encoding: Option<&'static Encoding>,
    /// Taken for any text that is not Unicode, in place of a guess.
    legacy: Option<&'static Encoding>,
}

impl Pieces {
    pub fn new(
        bytes: &Bytes,
        given: Option<&'static Encoding>,
        legacy: Option<&'static Encoding>,
    ) -> Result<Self, String> {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoder =
            decoder.encoding(given).bom_override(true).utf8_passthru(true).strip_bom(true);
        let reader = Box::new(decoder.build(bytes.open().map_err(damaged)?));
        Ok(Self { reader, rest: vec![], is_exhausted: false, line: 1, encoding: None, legacy })
    }

    /// The start of what is to come, undecoded.
    pub fn peek(&mut self) -> Result<&[u8], String> {
        self.read_more()?;
        Ok(&self.rest)
    }

    pub fn next(&mut self, punctuation: Punctuation) -> Result<Option<Piece>, String> {
        let count_lines =
            |bytes: &[u8]| memchr::memchr_iter(punctuation.line_end, bytes).count() as u64;
        let end = loop {
            self.read_more()?;
            let (end, open_quote) = last_record_end(&self.rest, punctuation);
            let is_last_chance = self.is_exhausted || self.rest.len() > LONGEST_RECORD;
            match (end, open_quote) {
                (_, None) if self.is_exhausted => break self.rest.len(),
                (1.., _) if !self.is_exhausted => break end,
                (_, Some(at)) if is_last_chance => {
                    let line = self.line + count_lines(&self.rest[..at]);
                    return Err(format!("line {line} opens a quote that is never closed"));
                }
                _ if is_last_chance => {
                    return Err(format!("line {} is over 256 MB long", self.line));
                }
                _ => {}
            }
        };
        let rest = self.rest.split_off(end);
        let bytes = std::mem::replace(&mut self.rest, rest);
        let first_line = self.line;
        self.line += count_lines(&bytes);
        let text = self.decode(bytes).map_err(|name| {
            format!(
                "it starts as {name} text, but changes after line {first_line}; give --encoding"
            )
        })?;
        Ok((!text.is_empty()).then_some(Piece { text, first_line }))
    }

    /// Doubling keeps the work on a very long record in proportion to it.
    fn read_more(&mut self) -> Result<(), String> {
        let wanted = PIECE_BYTES.max(self.rest.len());
        self.rest.reserve(wanted);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.rest);
        self.is_exhausted = read.map_err(damaged)? < wanted;
        Ok(())
    }

    fn decode(&mut self, bytes: Vec<u8>) -> Result<String, &'static str> {
        if self.encoding.is_none() && !bytes.is_ascii() {
            let guess = csv_nose::detect_encoding(&bytes);
            let known = self.legacy.filter(|_| !guess.is_utf8);
            self.encoding = known.or(Encoding::for_label(guess.name.as_bytes()));
        }
        let encoding = self.encoding.unwrap_or(encoding_rs::UTF_8);
        let text = encoding.decode_without_bom_handling_and_without_replacement(&bytes);
        text.map(Into::into).ok_or(encoding.name())
    }
}

/// Just past the last line end outside quotes, or 0, and where a quote opens that is not closed.
fn last_record_end(
    bytes: &[u8],
    Punctuation { delimiter, quote, line_end }: Punctuation,
) -> (usize, Option<usize>) {
    let (mut end, mut outside_from, mut open) = (0, 0, None);
    let mut pass = |from: usize, to: usize| {
        end = memchr::memrchr(line_end, &bytes[from..to]).map_or(end, |at| from + at + 1);
    };
    for at in memchr::memchr_iter(quote, bytes) {
        if open.take().is_some() {
            outside_from = at + 1;
        // As for the parser, a quote opens only a cell, or is the second of a doubled pair.
        } else if at == outside_from || [delimiter, b'\n', b'\r'].contains(&bytes[at - 1]) {
            pass(outside_from, at);
            open = Some(at);
        }
    }
    if open.is_none() {
        pass(outside_from, bytes.len());
    }
    (end, open)
}

impl Piece {
    /// Calls `take` with the cells of each record and the line that it starts on.
    pub fn each_record(
        &self,
        Punctuation { delimiter, quote, line_end }: Punctuation,
        mut take: impl FnMut(u64, &[&str]) -> Result<(), String>,
    ) -> Result<(), String> {
        let (bytes, mut parser) = (self.text.as_bytes(), ReaderBuilder::new());
        let mut reader = parser
            .delimiter(delimiter)
            .quote(quote)
            .has_headers(false)
            .flexible(true)
            .from_reader(bytes);
        let (mut record, mut line, mut counted) = (StringRecord::new(), self.first_line, 0);
        loop {
            // The parser's own count of lines lags after a blank line or a CRLF.
            let rest =
                self.text[reader.position().byte() as usize..].trim_start_matches(['\r', '\n']);
            let start = bytes.len() - rest.len();
            line += memchr::memchr_iter(line_end, &bytes[counted..start]).count() as u64;
            counted = start;
            if !reader.read_record(&mut record).map_err(|error| error.to_string())? {
                return Ok(());
            }
            let mut cells = Vec::with_capacity(record.len());
            cells.extend(
                record
                    .iter()
                    .filter(|cell| delimiter != b' ' || !cell.is_empty())
                    .map(|cell| bare(cell, quote)),
            );
            take(line, &cells)?;
        }
    }
}

/// Without the spaces around it, or the quotes that a space hid from the parser.
#[inline]
fn bare(cell: &str, quote: u8) -> &str {
    match cell.as_bytes() {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => cell,
        _ => {
            let (cell, quote) = (cell.trim(), char::from(quote));
            cell.strip_prefix(quote)
                .and_then(|rest| rest.strip_suffix(quote))
                .map_or(cell, str::trim)
        }
    }
}
