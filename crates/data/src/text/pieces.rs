//! Decodes text, and cuts it into pieces of whole records that can be worked on side by side.

use std::io::Read;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::records::{Found, Punctuation, Record};
use crate::file::{Bytes, damaged};

/// With its cells, this fits a core's own cache.
const PIECE_BYTES: usize = 1 << 17;
const LONGEST_RECORD: usize = 1 << 28;
const FEWEST_PEEKED_ENDS: usize = 8;
const MOST_PEEKED: usize = 1 << 21;

pub struct Piece {
    pub text: String,
    pub records: Vec<Record>,
    pub is_last: bool,
}

pub struct Pieces {
    reader: Box<dyn Read>,
    /// What has been read of the last line.
    undecoded: Vec<u8>,
    /// The lines of a record that is not yet whole, the first of which is `line`.
    text: String,
    line: u64,
    is_exhausted: bool,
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
        let (undecoded, text) = Default::default();
        Ok(Self { reader, undecoded, text, line: 1, is_exhausted: false, encoding: None, legacy })
    }

    /// The first whole lines, undecoded: several, unless they are very long.
    pub fn peek(&mut self) -> Result<&[u8], String> {
        let ends = |bytes: &[u8]| memchr::memchr2_iter(b'\n', b'\r', bytes).count();
        while ends(&self.undecoded) < FEWEST_PEEKED_ENDS && self.undecoded.len() < MOST_PEEKED {
            self.read_more()?;
            if self.is_exhausted {
                return Ok(&self.undecoded);
            }
        }
        let last = memchr::memrchr2(b'\n', b'\r', &self.undecoded);
        Ok(last.map_or(&self.undecoded[..], |last| &self.undecoded[..=last]))
    }

    pub fn next(&mut self, punctuation: Punctuation) -> Result<Option<Piece>, String> {
        loop {
            self.read_more()?;
            if self.is_exhausted
                && self.undecoded.last().is_some_and(|&x| x != punctuation.line_end)
            {
                self.undecoded.push(punctuation.line_end);
            }
            self.decode_lines(punctuation.line_end)?;
            let Found { records, rest: (end, line), open_quote } =
                punctuation.records(&self.text, self.line);
            if !records.is_empty() {
                let rest = self.text.split_off(end);
                let (is_last, text) =
                    (self.is_exhausted && rest.is_empty(), std::mem::replace(&mut self.text, rest));
                self.line = line;
                return Ok(Some(Piece { text, records, is_last }));
            }
            let is_too_long = self.text.len() + self.undecoded.len() > LONGEST_RECORD;
            match open_quote {
                Some(line) if self.is_exhausted || is_too_long => {
                    return Err(format!("line {line} opens a quote that is never closed"));
                }
                _ if is_too_long => return Err(format!("line {line} is over 256 MB long")),
                _ if self.is_exhausted => return Ok(None),
                _ => {}
            }
        }
    }

    /// Doubling keeps the work on a very long record in proportion to it.
    fn read_more(&mut self) -> Result<(), String> {
        let wanted = PIECE_BYTES.max(self.text.len() + self.undecoded.len());
        self.undecoded.reserve(wanted);
        let read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.undecoded);
        self.is_exhausted = read.map_err(damaged)? < wanted;
        Ok(())
    }

    fn decode_lines(&mut self, line_end: u8) -> Result<(), String> {
        let end = memchr::memrchr(line_end, &self.undecoded).map_or(0, |last| last + 1);
        let lines = &self.undecoded[..end];
        if self.encoding.is_none() && !lines.is_ascii() {
            let guess = csv_nose::detect_encoding(lines);
            let known = self.legacy.filter(|_| !guess.is_utf8);
            self.encoding = known.or(Encoding::for_label(guess.name.as_bytes()));
        }
        let (encoding, line) = (self.encoding.unwrap_or(encoding_rs::UTF_8), self.line);
        let text = encoding.decode_without_bom_handling_and_without_replacement(lines);
        self.text += &text.ok_or_else(|| {
            format!(
                "it starts as {} text, but changes after line {line}; give --encoding",
                encoding.name()
            )
        })?;
        self.undecoded.drain(..end);
        Ok(())
    }
}
