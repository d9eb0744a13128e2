//! Settles which characters separate and enclose a file's cells.

use csv_nose::{Quote, Sniffer};
use serde::{Deserialize, Serialize};

use super::Reading;
use super::heading::{self, FIRST_ROWS, Row};
use super::records::Punctuation;
use crate::cell::Names;

pub const DELIMITERS: [(u8, &str); 5] =
    [(b';', "semicolons"), (b'\t', "tabs"), (b'|', "bars"), (b',', "commas"), (b' ', "spaces")];
/// The first so many of those seldom stand in a cell.
const RARE_DELIMITERS: usize = 3;
/// The sniffer distrusts a delimiter that makes a great many columns. One that makes this many times
/// those of its choice is believed.
const FAR_WIDER: usize = 30;

/// How a text file is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dialect {
    pub delimiter: char,
    /// Unless it is Unicode.
    pub encoding: Option<String>,
    pub has_header: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: ',', encoding: None, has_header: true }
    }
}

/// The dialect and the columns of an earlier file.
#[derive(Clone, Debug)]
pub struct Precedent {
    pub(crate) dialect: Dialect,
    pub(crate) names: Vec<String>,
}

impl Precedent {
    fn fits(&self, rows: &[Row]) -> bool {
        let names = Names::new(&self.names);
        match self.dialect.has_header {
            true => rows.iter().any(|row| row.count_of(&names) >= row.extent().clamp(1, 2)),
            false => heading::usual_width(rows).abs_diff(self.names.len()) <= 1,
        }
    }
}

/// From the `start` of a file: as the user says, or as in the precedent if that fits, or as sniffed.
pub fn punctuation(start: &[u8], reading: &Reading) -> Result<Punctuation, String> {
    if start.contains(&0) {
        return Err("it is neither text nor Parquet; save it as CSV".to_owned());
    }
    let line_end = if start.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = start.split_inclusive(|&byte| byte == line_end);
    let lines: Vec<_> =
        lines.skip(reading.skip_lines.unwrap_or(0) as usize).take(FIRST_ROWS).collect();
    let text = format!("{}{}", String::from_utf8_lossy(&lines.concat()), char::from(line_end));
    let sniffed = Sniffer::new().sniff_bytes(text.as_bytes()).ok().map(|found| found.dialect);

    let has_single_quotes =
        sniffed.as_ref().is_some_and(|x| x.quote == Quote::Some(b'\'')) && !text.contains('"');
    let quote = reading.quote.unwrap_or(if has_single_quotes { b'\'' } else { b'"' });
    let with = |delimiter| Punctuation { delimiter, quote, line_end };
    let rows = |delimiter| {
        heading::first_rows(&text, &with(delimiter).records(&text, 1).records, with(delimiter))
    };
    let usual = reading.precedent.as_ref().filter(|x| x.fits(&rows(x.dialect.delimiter as u8)));

    // The sniffer can take decimal commas for separators.
    let splits_evenly = |&delimiter: &u8| {
        let (own, by_commas) = (rows(delimiter), rows(b','));
        let width = heading::usual_width(&own);
        width > 1
            && own
                .iter()
                .zip(by_commas)
                .all(|(own, other)| own.cells.len() == width || other.cells.len() == 1)
    };
    let known = DELIMITERS.map(|known| known.0);
    let delimiter = reading.delimiter.or(usual.map(|x| x.dialect.delimiter as u8));
    let delimiter =
        delimiter.or_else(|| known[..RARE_DELIMITERS].iter().copied().find(splits_evenly));
    let delimiter = delimiter.unwrap_or_else(|| {
        let sniffed = sniffed.map(|x| x.delimiter).filter(|x| known.contains(x)).unwrap_or(b',');
        let width = |delimiter| heading::usual_width(&rows(delimiter));
        let least = FAR_WIDER * width(sniffed);
        let is_far_wider = |x: &u8| width(*x) > least && splits_evenly(x);
        known[RARE_DELIMITERS..].iter().copied().find(is_far_wider).unwrap_or(sniffed)
    });
    if quote == delimiter || quote == b' ' {
        return Err("the quote can be neither the delimiter nor a space".to_owned());
    }
    Ok(with(delimiter))
}
