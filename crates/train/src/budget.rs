//! Fits members' courses into the time that is left, so that their schedules still run to the end.

use std::time::{Duration, Instant};

use rushlight_engine::Backend;

use crate::learner::cycled;
use crate::ranks::Division;
use crate::{Examples, Learner, Network, Result, Settings};

/// The share of their time that members plan to spend in steps and validation.
const IN_STEPS: f64 = 0.85;
/// The rows that can be scored in the time that it takes to train on one.
const SCORED_PER_TRAINED: usize = 2;
/// The share that they spend on finding their speed.
const IN_TRIAL: f64 = 0.02;
const LONGEST_TRIAL: Duration = Duration::from_millis(50);
/// With too little time for so many epochs, they take fewer rows, so that they can stop near the deadline.
const FEWEST_EPOCHS: usize = 3;

/// A member's settings, and the rows that it trains on.
pub type Plan = (Settings, Vec<u32>);

/// The steps that each of these members can take by the `deadline`, at the pace of the slowest rank.
pub fn affordable_steps(
    (backend, division): (&Backend, Division),
    (networks, plans): (&[Network], &[Plan]),
    examples: &Examples,
    deadline: Instant,
) -> Result<f64> {
    let twins = networks.iter().zip(plans).map(|(network, plan)| network.twin(&plan.0));
    let twins = twins.collect::<Result<Vec<_>>>()?;
    let members =
        twins.iter().zip(plans).map(|(twin, (settings, rows))| (twin, settings, rows.len()));
    let mut learner = Learner::shared(backend, examples, members, division.by_rows())?;
    let mut time = |steps: usize| -> Result<_> {
        let order = |(settings, rows): &Plan| {
            cycled(rows, (settings.course_for(rows.len()).0, steps), backend).map(Some)
        };
        let (orders, start) =
            (plans.iter().map(order).collect::<Result<Vec<_>>>()?, Instant::now());
        learner.learn(&orders)?;
        let own = (start.elapsed(), deadline.saturating_duration_since(Instant::now()));
        let all = division.ranks.pooled(vec![own]).into_iter();
        Ok(all.fold(own, |(spent, left), other| (spent.max(other.0), left.min(other.1))))
    };
    // The first step also loads the weights.
    let (mut taken, (mut spent, mut left)) = (1, time(1).and_then(|_| time(1))?);
    while spent < left.mul_f64(IN_TRIAL / 2.0).min(LONGEST_TRIAL) {
        taken *= 2;
        (spent, left) = time(taken)?;
    }
    Ok(left.div_duration_f64(spent) * IN_STEPS * taken as f64)
}

/// Cuts a member's epochs and rows down to what takes the time of so many `steps`.
pub fn shorten(plan: &mut Plan, validation_rows: usize, steps: f64) {
    let (settings, rows) = &*plan;
    let ((batch, epochs, _), scoring) =
        (settings.course_for(rows.len()), validation_rows / SCORED_PER_TRAINED);
    // Validation comes after each epoch, and once more at the end.
    let affordable = ((steps * batch as f64) as usize).saturating_sub(scoring);
    let fewest = if affordable > 2 * FEWEST_EPOCHS * scoring { FEWEST_EPOCHS } else { 1 };
    let epochs = epochs.min(fewest.max(affordable / (rows.len() + scoring)));
    let kept = (affordable / epochs).saturating_sub(scoring).clamp(batch, rows.len());
    cut(plan, (kept, batch, epochs));
}

/// To so many rows from all over, a batch and epochs.
pub fn cut((settings, rows): &mut Plan, (kept, batch, epochs): (usize, usize, usize)) {
    let kept = kept.clamp(1, rows.len());
    *rows = (0..kept).map(|at| rows[at * rows.len() / kept]).collect();
    (settings.batch, settings.epochs) = (Some(batch), Some(epochs));
}
