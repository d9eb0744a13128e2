//! Members with drawn settings, of which the best is kept.

use rushlight_autograd::random::Key;
use serde::Serialize;

use crate::members::{Ending, Trained};
use crate::{Result, Scores, Settings};

const STREAM: u32 = u32::MAX - 3;
/// A drawn value is within this factor of the given one.
const RATE_RANGE: f64 = 5.0;
const DECAY_RANGE: f64 = 10.0;
const MOST_DROPOUT: f64 = 0.4;

/// One line of a leaderboard.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    /// From 1. The first has the given settings.
    pub member: usize,
    /// The learning rate at its peak.
    pub lr: f64,
    /// The weight decay.
    pub weight_decay: f64,
    /// The share of hidden units dropped.
    pub dropout: f64,
    /// At its kept epoch, or `None` if it diverged.
    pub validation: Option<Scores>,
}

/// Those of member `index`, which keep the shapes and are short enough to type again.
pub fn drawn(settings: &Settings, index: usize) -> Settings {
    if index == 0 {
        return settings.clone();
    }
    let uniform = |which| f64::from(Key::new(settings.seed, index as u64, STREAM).uniform(which));
    let rounded = |value: f64| format!("{value:.1e}").parse().unwrap_or(value);
    let near =
        |value: f64, range: f64, which| rounded(value * range.powf(2.0 * uniform(which) - 1.0));
    Settings {
        rate: Some(near(settings.peak_rate(), RATE_RANGE, 0)),
        weight_decay: Some(near(settings.decay(), DECAY_RANGE, 1)),
        dropout: rounded(uniform(2) * MOST_DROPOUT),
        ..settings.clone()
    }
}

/// The leaderboard with the best first, and that member's result. Divergence only loses a member its place.
pub fn ranked(settings: &Settings, mut results: Vec<Ending>) -> Result<(Vec<Entry>, Trained)> {
    let entry = |(index, result): (usize, &Ending)| {
        let own = drawn(settings, index);
        let validation = result.as_ref().ok().and_then(|x| x.history.kept.validation);
        Entry {
            member: index + 1,
            lr: own.peak_rate(),
            weight_decay: own.decay(),
            dropout: own.dropout,
            validation,
        }
    };
    let mut entries: Vec<_> = results.iter().enumerate().map(entry).collect();
    let loss = |entry: &Entry| entry.validation.map_or(f64::INFINITY, |scores| scores.loss());
    entries.sort_by(|a, b| loss(a).total_cmp(&loss(b)));
    let best = results.swap_remove(entries[0].member - 1)?;
    Ok((entries, best))
}
