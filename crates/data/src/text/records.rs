//! Records and their cells, by RFC 4180 and as leniently as spreadsheets read it.
//!
//! The `csv` crate, which the tests hold this to, took twice as long over a large table.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};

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
        let mut line_start = 0;
        for end in memchr_iter(self.line_end, bytes) {
            let text = &bytes[line_start..end];
            found.open_quote = self.open_quote_after(text, line, found.open_quote);
            (line, line_start) = (line + 1, end + 1);
            if found.open_quote.is_none() {
                found.records.push(Record { line: found.rest.1, bytes: found.rest.0..end });
                found.rest = (line_start, line);
            }
        }
        found
    }

    /// The line of the quote that is open after this `line`, given that of one that is open before it.
    fn open_quote_after(self, text: &[u8], line: u64, mut open: Option<u64>) -> Option<u64> {
        let Some(last) = memrchr(self.quote, text) else { return open };
        // A quote that follows other text either closes a cell or is only a character.
        if !self.starts_cell(&text[..last]) && text[last - 1] != self.quote {
            return None;
        }
        let mut after_closing = None;
        for at in memchr_iter(self.quote, text) {
            if open.take().is_some() {
                after_closing = Some(at + 1);
            } else if after_closing == Some(at) || self.starts_cell(&text[..at]) {
                open = Some(line);
            }
        }
        open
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
            let end = if bytes.get(start) == Some(&self.quote) {
                self.quoted_cell(text, (start, record.end), extra, cells)
            } else {
                let end = find(self.delimiter, bytes, start);
                let whole = trimmed(text, start, end);
                if self.delimiter != b' ' || whole.0 < whole.1 {
                    cells.push(whole);
                }
                end
            };
            if end == bytes.len() {
                return;
            }
            start = end + 1;
        }
    }

    /// Adds the cell at the start of the `rest` of a record, and returns where it ends.
    #[inline]
    fn quoted_cell(
        self,
        text: &str,
        rest: Span,
        extra: &mut String,
        cells: &mut Vec<Span>,
    ) -> usize {
        let (bytes, start) = (&text.as_bytes()[..rest.1], rest.0 + 1);
        let mut closing = find(self.quote, bytes, start);
        if matches!(bytes.get(closing + 1..), Some([] | [b'\r'])) {
            cells.push(trimmed(text, start, closing));
            return bytes.len();
        } else if bytes.get(closing + 1) == Some(&self.delimiter) {
            cells.push(trimmed(text, start, closing));
            return closing + 1;
        }
        while bytes.get(closing + 1) == Some(&self.quote) {
            closing = find(self.quote, bytes, closing + 2);
        }
        let after = bytes.len().min(closing + 1);
        let end = find(self.delimiter, bytes, after);
        let (quote, first) = (char::from(self.quote).to_string(), text.len() + extra.len());
        *extra +=
            (text[start..closing].replace(&quote.repeat(2), &quote) + &text[after..end]).trim();
        cells.push((first, text.len() + extra.len()));
        end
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
