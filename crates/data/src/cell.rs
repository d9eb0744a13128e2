//! What the text of a cell means, apart from numbers and dates.

use std::cmp::Reverse;

use foldhash::{HashMap, HashMapExt};
use unicode_normalization::UnicodeNormalization;

use crate::error::quoted;

/// Among numbers these are missing. Among text they are categories, as `NA` for "no alley" is.
pub const MARKERS: [&str; 20] = [
    "?", "NA", "N/A", "N.A.", "#N/A", "<NA>", "NaN", "NaT", "null", "None", "\\N", "missing",
    "unknown", "-", "--", "–", "—", ".", "#DIV/0!", "#VALUE!",
];
/// The markers that are also real labels, as in "none, mild, severe" or "+, -".
const REAL_LABELS: [&str; 4] = ["None", "unknown", "missing", "-"];
pub const TRUTHS: [(&str, &str); 4] = [("true", "false"), ("yes", "no"), ("t", "f"), ("y", "n")];

#[inline]
pub fn is_missing(cell: &str) -> bool {
    let is_marker = || MARKERS.iter().any(|marker| cell.eq_ignore_ascii_case(marker));
    cell.as_bytes().last().is_none_or(|last| !last.is_ascii_digit() && is_marker())
}

/// Whether a row with this among labels of text has no label.
pub fn is_unlabelled(cell: &str) -> bool {
    is_missing(cell) && !REAL_LABELS.iter().any(|label| cell.eq_ignore_ascii_case(label))
}

/// Whether `cell` is the user's `marker`, or the same whole number with a fraction of zeros.
pub fn matches_marker(cell: &str, marker: &str) -> bool {
    let is_zeros =
        |rest: &str| rest.strip_prefix(['.', ',']).is_some_and(|x| x.bytes().all(|x| x == b'0'));
    cell.strip_prefix(marker).is_some_and(|rest| rest.is_empty() || is_zeros(rest))
}

/// A truth value in words, and which pair of words it is from.
pub fn truth(cell: &str) -> Option<(bool, usize)> {
    TRUTHS.iter().enumerate().find_map(|(pair, (yes, no))| {
        let is_true = cell.eq_ignore_ascii_case(yes);
        (is_true || cell.eq_ignore_ascii_case(no)).then_some((is_true, pair))
    })
}

/// The text by which two cells are the same label or category: `3`, `+3` and `3.0` are.
pub fn identity(cell: &str) -> &str {
    if !cell.starts_with(['+', '-']) && !cell.ends_with(['0', '.']) {
        return cell;
    }
    let is_zeros = |fraction: &str| fraction.bytes().all(|digit| digit == b'0');
    let whole =
        cell.split_once('.').filter(|parts| is_zeros(parts.1)).map_or(cell, |parts| parts.0);
    match whole.parse::<i64>() {
        Ok(0) => whole.trim_start_matches(['+', '-']),
        Ok(_) => whole.trim_start_matches('+'),
        Err(_) => cell,
    }
}

/// `name` with single spaces and one spelling of each accent, since nobody sees those differences.
fn tidied(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// The different names among `cells`, each with its count and in its commonest spelling, the
/// commonest first. Case tells apart only single letters.
pub fn distinct<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<(String, usize)> {
    let mut as_spelled: HashMap<_, (&str, usize)> = HashMap::new();
    for cell in cells {
        // NumPy rounds small negative numbers to -0.
        as_spelled.entry(identity(cell)).or_insert((if cell == "-0" { "0" } else { cell }, 0)).1 +=
            1;
    }
    let mut as_spelled: Vec<_> = as_spelled.into_values().collect();
    as_spelled.sort_unstable_by_key(|&(cell, count)| (Reverse(count), cell));
    let mut names = HashMap::new();
    for (cell, count) in as_spelled {
        let name = tidied(cell);
        let key = if name.chars().count() > 1 { name.to_lowercase() } else { name.clone() };
        names.entry(key).or_insert((name, 0)).1 += count;
    }
    let mut names: Vec<_> = names.into_values().collect();
    names.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    names
}

/// What is left of a name once a typist or a spreadsheet has had it: no case, and no leading zeros.
fn folded(name: &str) -> String {
    match identity(name).parse::<i64>() {
        Ok(whole) => whole.to_string(),
        Err(_) => tidied(name).nfkc().collect::<String>().to_lowercase(),
    }
}

/// Finds names as they are spelled, or else the only one that [folds](folded) alike.
pub struct Names<'a> {
    exact: HashMap<&'a str, usize>,
    /// `None` where several do.
    alike: HashMap<String, Option<usize>>,
}

impl<'a> Names<'a> {
    pub fn new(names: impl IntoIterator<Item = &'a String>) -> Self {
        let (mut exact, mut alike) = (HashMap::new(), HashMap::new());
        for (position, name) in names.into_iter().enumerate() {
            exact.insert(identity(name), position);
            alike.entry(folded(name)).and_modify(|twin| *twin = None).or_insert(Some(position));
        }
        Self { exact, alike }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let as_seen = || self.exact.get(tidied(name).as_str());
        let exact = self.exact.get(identity(name)).or_else(as_seen);
        exact.copied().or_else(|| *self.alike.get(&folded(name))?)
    }
}

/// A note about two of a column's `names` that look like one typed in two ways, if there are such.
pub fn note_lookalikes(column: &str, names: &[String]) -> Option<String> {
    let mut seen = HashMap::new();
    names.iter().find_map(|name| {
        let twin = seen.insert(folded(name.trim_end_matches('.')), name)?;
        let (column, twin, name) = (quoted(column), quoted(twin), quoted(name));
        Some(format!("{column}: {twin} and {name} are spelled differently, so they are kept apart"))
    })
}
