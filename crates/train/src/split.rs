//! Sets rows aside for validation.

use rushlight_autograd::random::Key;
use rushlight_data::{Labelled, Target};

const STREAM: u32 = u32::MAX - 1;

/// However few the members are, none leaves out more than one row in so many.
const FEWEST_FOLDS: usize = 5;

/// The rows to train on and to validate on, each in their first order.
pub type Split = (Vec<u32>, Vec<u32>);

/// The rows of each class, or all of them for a number, in a random order.
fn by_class(data: &Labelled, target: &Target, seed: u64) -> Vec<Vec<u32>> {
    let class = |&row: &u32| match target {
        Target::Classes { .. } => data.targets[row as usize].value as usize,
        Target::Number { .. } => 0,
    };
    let mut rows = data.rows.clone();
    Key::new(seed, 0, STREAM).shuffle(&mut rows);
    rows.sort_by_key(class);
    rows.chunk_by(|a, b| class(a) == class(b)).map(Vec::from).collect()
}

/// A split for each member. Every class is dealt evenly, but the lone row of one is never left out.
pub fn folds(data: &Labelled, target: &Target, members: usize, seed: u64) -> Vec<Split> {
    let mut fold_of = vec![None; data.targets.len()];
    let dealt = by_class(data, target, seed).into_iter().filter(|rows| rows.len() > 1).flatten();
    dealt
        .enumerate()
        .for_each(|(turn, row)| fold_of[row as usize] = Some(turn % members.max(FEWEST_FOLDS)));
    let split = |fold| data.rows.iter().partition(|&&row| fold_of[row as usize] != Some(fold));
    (0..members).map(split).collect()
}

/// Every class gives its share, and keeps at least one row for training.
pub fn split(data: &Labelled, target: &Target, share: f64, seed: u64) -> Split {
    let (mut training, mut validation, mut seen) = (Vec::new(), Vec::new(), 0);
    for rows in by_class(data, target, seed) {
        // Rounding the running total keeps the whole share right among many small classes.
        seen += rows.len();
        let due = ((seen as f64 * share).round() as usize).saturating_sub(validation.len());
        let taken = due.min((rows.len() as f64 * share).ceil() as usize).min(rows.len() - 1);
        validation.extend(&rows[..taken]);
        training.extend(&rows[taken..]);
    }
    training.sort_unstable();
    validation.sort_unstable();
    (training, validation)
}
