//! Writing for people. Text from users' files passes through here, and stays text.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use rushlight_train::Scores;

static IS_MUTED: AtomicBool = AtomicBool::new(false);

/// `text` with its control characters spelled out, so that a terminal obeys none of them.
pub fn printable(text: &str) -> String {
    let spell =
        |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    if text.contains(char::is_control) {
        text.chars().map(spell).collect()
    } else {
        text.to_owned()
    }
}

/// A line on standard error. A run is worth finishing even if nobody is reading that.
pub fn note(line: &str) {
    if !IS_MUTED.load(Ordering::Relaxed) {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

pub fn error(error: &anyhow::Error) {
    note(&format!("error: {error:#}"));
}

/// Sets whether notes are dropped, because another rank is giving the same ones.
pub fn mute(is_muted: bool) {
    IS_MUTED.store(is_muted, Ordering::Relaxed);
}

/// Runs `work` and prints the notes that it leaves, unless it fails.
pub fn noting<T, E>(work: impl FnOnce(&mut Vec<String>) -> Result<T, E>) -> Result<T, E> {
    let mut notes = Vec::new();
    let result = work(&mut notes)?;
    notes.iter().for_each(|line| note(line));
    Ok(result)
}

/// A line on standard output.
pub fn result(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(line)).map_err(unwritten)
}

/// Says where a result could not be written.
pub fn unwritten(error: io::Error) -> io::Error {
    let is_closed = error.kind() == io::ErrorKind::BrokenPipe;
    let reason =
        if is_closed { "its reader has closed the pipe".to_owned() } else { error.to_string() };
    io::Error::new(error.kind(), format!("cannot write to standard output: {reason}"))
}

/// Cells of text. The first column names the rows.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// With figures aligned to the right, and words to the left.
    pub fn lines(&self) -> Vec<String> {
        let all = || [&self.header].into_iter().chain(&self.rows);
        let width =
            |col| all().filter_map(|row| row.get(col)).map(|x: &String| x.chars().count()).max();
        let widths: Vec<_> = (0..).map_while(width).collect();
        let is_figures = |col: usize| {
            let is_figure = |cell: &String| cell.chars().next().is_none_or(|c| c.is_ascii_digit());
            col > 0
                && !self.header[col].is_empty()
                && self.rows.iter().filter_map(|row| row.get(col)).all(is_figure)
        };
        let figures: Vec<_> = (0..widths.len()).map(is_figures).collect();
        let cell = |(col, (text, &width)): (usize, (&String, &usize))| match figures[col] {
            true => format!("{text:>width$}  "),
            false => format!("{text:<width$}  "),
        };
        let line =
            |row: &Vec<String>| row.iter().zip(&widths).enumerate().map(cell).collect::<String>();
        all().map(|row| line(row).trim_end().to_owned()).collect()
    }
}

/// A table on standard output.
pub fn table(table: &Table) -> io::Result<()> {
    table.lines().iter().try_for_each(|line| result(line))
}

/// One line of JSON on standard output.
pub fn json(value: &impl serde::Serialize) -> io::Result<()> {
    writeln!(io::stdout(), "{}", serde_json::to_string(value)?).map_err(unwritten)
}

pub fn scores(scores: &Scores) -> String {
    let named: Vec<_> =
        scores.named().iter().map(|(name, value)| format!("{name} {}", figure(*value))).collect();
    format!("{} on {} rows", named.join(", "), scores.rows())
}

/// Four significant digits, or all of the whole ones.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-4..1e9).contains(&size) => format!("{value:.3e}"),
        size => format!("{value:.*}", (3.0 - size.log10().floor()).max(0.0) as usize),
    }
}
