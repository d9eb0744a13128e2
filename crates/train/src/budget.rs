//! Fits a member's course into the time that is left, so that its schedule still runs to its end.

use std::time::{Duration, Instant};

use rushlight_engine::{Backend, Order};

use crate::members::Share;
use crate::{Examples, Network, Result, Settings};

/// The share of its time that a member plans to spend in steps and validation.
const IN_STEPS: f64 = 0.85;
/// The rows that can be scored in the time that it takes to train on one.
const SCORED_PER_TRAINED: usize = 2;
/// The share that it spends on finding its speed.
const IN_TRIAL: f64 = 0.02;
const LONGEST_TRIAL: Duration = Duration::from_millis(50);
/// With too little time for so many epochs, it takes fewer rows, so that it can stop near the deadline.
const FEWEST_EPOCHS: usize = 3;

/// The settings and rows, of those given, that can be trained on by the `deadline`.
pub fn fitted(
    backend: &Backend,
    (network, examples): (&Network, &Examples),
    (settings, share): (&Settings, &Share),
    deadline: Instant,
) -> Result<(Settings, Vec<u32>)> {
    let rows = &share.training;
    let (batch, epochs, steps) = settings.course_for(rows.len());
    let mut learner =
        network.twin(settings)?.learner(backend, examples, settings, (batch, steps))?;
    let left = || deadline.saturating_duration_since(Instant::now());
    let mut time = |steps: usize| -> Result<_> {
        let order =
            Order::new(rows.iter().cycle().take(batch * steps).copied().collect(), backend)?;
        let start = Instant::now();
        learner.learn(&order)?;
        Ok(start.elapsed())
    };
    // The first step also loads the weights.
    let (mut taken, mut spent) = (1, time(1).and_then(|_| time(1))?);
    while spent < left().mul_f64(IN_TRIAL / 2.0).min(LONGEST_TRIAL) {
        taken *= 2;
        spent = time(taken)?;
    }
    let affordable = (left().div_duration_f64(spent) * IN_STEPS * (taken * batch) as f64) as usize;
    let scoring =
        share.validation.as_ref().map_or(0, |rows| rows.targets.len()) / SCORED_PER_TRAINED;
    // Validation comes after each epoch, and once more at the end.
    let affordable = affordable.saturating_sub(scoring);
    let fewest = if affordable > 2 * FEWEST_EPOCHS * scoring { FEWEST_EPOCHS } else { 1 };
    let epochs = epochs.min(fewest.max(affordable / (rows.len() + scoring)));
    let kept = (affordable / epochs).saturating_sub(scoring).clamp(batch, rows.len());
    let spread = (0..kept).map(|at| rows[at * rows.len() / kept]).collect();
    Ok((Settings { batch: Some(batch), epochs: Some(epochs), ..settings.clone() }, spread))
}
