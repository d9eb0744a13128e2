//! The cell that holds a stored value.
//!
//! A compiled step keeps its variables in layouts of its own. It leaves a way to fetch each one in
//! its slot, so a value is never stale and is copied out only if somebody looks.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::Result;

/// Copies a value out of the step that has it.
pub type Fetch = Arc<dyn Fn() -> Result<candle_core::Tensor> + Send + Sync>;

/// A value, and a count of its changes.
pub struct Slot(Mutex<Contents>);

struct Contents {
    held: Held,
    version: u64,
}

enum Held {
    Here(candle_core::Tensor),
    Elsewhere(Fetch),
}

impl Slot {
    pub(crate) fn new(value: candle_core::Tensor) -> Self {
        Self(Mutex::new(Contents { held: Held::Here(value), version: 0 }))
    }

    /// The present value.
    pub fn get(&self) -> Result<candle_core::Tensor> {
        let mut contents = self.lock();
        let value = match &contents.held {
            Held::Here(value) => value.clone(),
            Held::Elsewhere(fetch) => fetch()?,
        };
        contents.held = Held::Here(value.clone());
        Ok(value)
    }

    /// A number that changes whenever the value does.
    pub fn version(&self) -> u64 {
        self.lock().version
    }

    /// Records that the value has changed to what `fetch` gives, and returns the new version.
    pub fn defer(&self, fetch: Fetch) -> u64 {
        self.replace(Held::Elsewhere(fetch))
    }

    pub(crate) fn set(&self, value: candle_core::Tensor) {
        self.replace(Held::Here(value));
    }

    fn replace(&self, held: Held) -> u64 {
        let mut contents = self.lock();
        *contents = Contents { held, version: contents.version + 1 };
        contents.version
    }

    fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Debug for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Slot").finish_non_exhaustive()
    }
}
