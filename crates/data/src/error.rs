//! What can go wrong in reading data.

use std::collections::HashSet;
use std::fmt::Display;

/// The result of reading or encoding data.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Data that cannot be used, and why.
#[derive(Debug, thiserror::Error)]
#[error("{origin}: {reason}")]
pub struct Error {
    /// The file, folder or name.
    pub origin: String,
    /// What is wrong, where, and what to do.
    pub reason: String,
}

/// Names the data that a reason for failure is about.
pub trait Blame<T> {
    fn blame(self, origin: impl Display) -> Result<T>;
}

impl<T, Reason: Display> Blame<T> for Result<T, Reason> {
    fn blame(self, origin: impl Display) -> Result<T> {
        self.map_err(|reason| Error { origin: origin.to_string(), reason: reason.to_string() })
    }
}

/// A few of `items`, quoted, for a message.
pub fn some_of<T: AsRef<str>>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 12;
    let mut items = items.into_iter();
    let shown: Vec<_> = items.by_ref().take(SHOWN).map(|item| quoted(item.as_ref())).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `text` in backticks, cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

/// The columns' names as a set, unless two are the same.
pub fn distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<HashSet<&'a str>, String> {
    let mut seen = HashSet::new();
    match names.find(|&name| !seen.insert(name)) {
        Some(twice) => Err(format!("two columns are named {}", quoted(twice))),
        None => Ok(seen),
    }
}
