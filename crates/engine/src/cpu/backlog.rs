//! Lets a thread that has finished its share of a long phase help the others with theirs.
//!
//! Cores differ: some are of a slower kind, or are two halves of one. Without help, all wait for the slowest.

use std::sync::atomic::{AtomicIsize, Ordering};

/// The items of one thread's share that nobody has started. Between phases there are none, so a helper
/// that comes before the owner takes nothing.
#[derive(Default)]
#[repr(align(128))]
pub struct Backlog(AtomicIsize);

impl Backlog {
    pub fn fill(&self, items: usize) {
        self.0.store(items as isize, Ordering::Relaxed);
    }

    /// The index of the next of the share's `items`, which no other thread gets.
    pub fn take(&self, items: usize) -> Option<usize> {
        let left = self.0.fetch_sub(1, Ordering::Relaxed);
        (left > 0).then(|| items - left as usize)
    }
}
