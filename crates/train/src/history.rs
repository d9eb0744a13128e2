//! What a run reports, and the record that it leaves.

use serde::{Deserialize, Serialize};

/// What a run reports as it goes. `V` is the result of validation.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are what their names say")]
pub enum Event<'a, V> {
    /// Some members' steps are compiled, and the first will go over `rows` in each epoch. They have
    /// `done` some rows already if they were resumed.
    Started { rows: usize, epochs: usize, batch: usize, done: u64 },
    /// They have trained on more rows of an epoch, with this mean loss.
    Advanced { epoch: usize, rows: usize, loss: f64 },
    /// Those that are still learning have trained and validated an epoch.
    Finished(&'a [Epoch<V>]),
}

/// The record of one epoch.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Epoch<V = f64> {
    /// From 1.
    pub number: usize,
    /// The steps taken by its end.
    pub steps: u64,
    /// The time since the first step.
    pub seconds: f64,
    /// The mean training loss over its rows.
    pub loss: f64,
    /// How the weights at its end did on the validation rows, if there are any.
    pub validation: Option<V>,
}

/// The record of a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct History<V = f64> {
    /// Every epoch.
    pub epochs: Vec<Epoch<V>>,
    /// The epoch whose weights the model has: that with the least validation loss, or else the last.
    pub kept: Epoch<V>,
    /// The rows trained on, over the time spent in steps.
    pub rows_per_second: f64,
}
