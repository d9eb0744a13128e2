//! Records and their cells, by RFC 4180 and as leniently as spreadsheets read it.
//!
//! The `csv` crate, which the tests hold this to, took twice as long over a large table.

use std::ops::Range;

use memchr::{memchr, memchr2_iter};

use crate::spellings::Span;

/// The characters that give text its shape.
#[derive(Clone, Copy, Debug)]
pub struct Punctuation {
    /// A space stands for any run of them.
    pub delimiter: u8,
    pub quote: u8,
    /// A line feed, unless the text has only carriage returns.
    pub line_end: u8,
}

/// Where a record is in some text, without its line end.
#[derive(Clone, Debug)]
pub struct Record {
    pub line: u64,
    pub bytes: Range<usize>,
}

/// The whole records at the start of some text.
pub struct Found {
    pub records: Vec<Record>,
    /// Where the rest starts, and on which line.
    pub rest: (usize, u64),
    /// The line of a quote in the rest that is not closed.
    pub open_quote: Option<u64>,
}

impl Punctuation {
    /// Finds those that end with a line end. The text starts on `line`.
    pub fn records(self, text: &str, mut line: u64) -> Found {
        let bytes = text.as_bytes();
        let mut found = Found { records: vec![], rest: (0, line), open_quote: None };
        let mut after_closing = None;
        for at in memchr2_iter(self.line_end, self.quote, bytes) {
            let (start, first_line) = found.rest;
            if bytes[at] == self.line_end {
                line += 1;
                if found.open_quote.is_none() {
                    found.records.push(Record { line: first_line, bytes: start..at });
                    found.rest = (at + 1, line);
                }
            } else if found.open_quote.take().is_some() {
                after_closing = Some(at + 1);
            } else if after_closing == Some(at) || self.starts_cell(&bytes[start..at]) {
                found.open_quote = Some(line);
            }
        }
        found
    }

    /// A quote anywhere else is only a character, as in `5" disk`.
    fn starts_cell(self, before: &[u8]) -> bool {
        let last = before.iter().rfind(|&&byte| byte != b' ' || byte == self.delimiter);
        last.is_none_or(|&byte| byte == self.delimiter)
    }

    /// Adds where each cell of a record is, without the spaces around it. A cell that is not a
    /// stretch of `text` is spelled in `extra`, which counts as following it.
    pub fn cells(
        self,
        text: &str,
        record: Range<usize>,
        extra: &mut String,
        cells: &mut Vec<Span>,
    ) {
        let (bytes, mut start) = (&text.as_bytes()[..record.end], record.start);
        loop {
            while bytes.get(start) == Some(&b' ') {
                start += 1;
            }
            let is_quoted = bytes.get(start) == Some(&self.quote);
            let closed = if is_quoted { self.past_closing_quote(bytes, start + 1) } else { start };
            let end = find(self.delimiter, bytes, closed);
            let whole = trimmed(text, start, end);
            if is_quoted {
                cells.push(self.unquoted(text, whole, closed, extra));
            } else if self.delimiter != b' ' || whole.0 < whole.1 {
                cells.push(whole);
            }
            if end == bytes.len() {
                return;
            }
            start = end + 1;
        }
    }

    fn past_closing_quote(self, bytes: &[u8], mut at: usize) -> usize {
        loop {
            at = bytes.len().min(find(self.quote, bytes, at) + 1);
            if bytes.get(at) != Some(&self.quote) {
                return at;
            }
            at += 1;
        }
    }

    fn unquoted(self, text: &str, (start, end): Span, closed: usize, extra: &mut String) -> Span {
        let (inside, after) = (&text[start + 1..closed - 1], &text[closed..end]);
        if after.is_empty() && !inside.bytes().any(|byte| byte == self.quote) {
            return trimmed(text, start + 1, closed - 1);
        }
        let (quote, first) = (char::from(self.quote).to_string(), text.len() + extra.len());
        *extra += (inside.replace(&quote.repeat(2), &quote) + after).trim();
        (first, text.len() + extra.len())
    }
}

/// A cell that [`Punctuation::cells`] found.
pub fn spelled<'a>((start, end): Span, text: &'a str, extra: &'a str) -> &'a str {
    text.get(start..end).unwrap_or_else(|| &extra[start - text.len()..end - text.len()])
}

/// The first `byte` from `start` on, or else the end.
#[inline]
fn find(byte: u8, bytes: &[u8], start: usize) -> usize {
    // Most cells are so short that starting a search takes longer than the search.
    if let Some(&word) = bytes[start..].first_chunk::<16>() {
        const ONES: u128 = u128::MAX / 255;
        let differences = u128::from_le_bytes(word) ^ (ONES * u128::from(byte));
        let zeros = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
        if zeros != 0 {
            return start + zeros.trailing_zeros() as usize / 8;
        }
    }
    memchr(byte, &bytes[start..]).map_or(bytes.len(), |offset| start + offset)
}

#[inline]
fn trimmed(text: &str, start: usize, end: usize) -> Span {
    let cell = &text.as_bytes()[start..end];
    if cell
        .first()
        .zip(cell.last())
        .is_none_or(|(a, z)| a.is_ascii_graphic() && z.is_ascii_graphic())
    {
        return (start, end);
    }
    let rest = text[start..end].trim_start();
    (end - rest.len(), end - rest.len() + rest.trim_end().len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read(text: &str, delimiter: u8) -> Option<Vec<Vec<String>>> {
        let punctuation = Punctuation { delimiter, quote: b'"', line_end: b'\n' };
        let Found { records, open_quote, .. } = punctuation.records(text, 1);
        let row = |record: Record| {
            let (mut extra, mut cells) = (String::new(), Vec::new());
            punctuation.cells(text, record.bytes, &mut extra, &mut cells);
            cells.into_iter().map(|span| spelled(span, text, &extra).to_owned()).collect()
        };
        open_quote
            .is_none()
            .then(|| records.into_iter().filter(|x| !x.bytes.is_empty()).map(row).collect())
    }

    #[test]
    fn spaces_around_cells_do_not_count() {
        assert_eq!(
            read("a, \"b, c\" ,\u{a0}5\" disk\r\n", b',').unwrap(),
            [["a", "b, c", "5\" disk"]]
        );
        assert_eq!(read("  a   \"b c\" \"\" d \r\n", b' ').unwrap(), [["a", "b c", "", "d"]]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_text_reads_as_the_csv_crate_reads_it(text in "([aé,\"\n]|a{17}){0,30}\n") {
            let mut builder = csv::ReaderBuilder::new();
            let theirs = builder.has_headers(false).flexible(true).from_reader(text.as_bytes()).into_records();
            let theirs = theirs.map(|record| record.unwrap().iter().map(|x| x.trim().to_owned()).collect());
            if let Some(ours) = read(&text, b',') {
                prop_assert_eq!(ours, theirs.collect::<Vec<Vec<_>>>());
            }
        }
    }
}
