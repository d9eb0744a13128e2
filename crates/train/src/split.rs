//! Sets rows aside for validation.

use rushlight_autograd::random::Key;
use rushlight_data::{Labelled, Target};

const STREAM: u32 = u32::MAX - 1;

/// The rows to train on and to validate on, each in their first order. Every class gives its
/// share, and keeps at least one row for training.
pub fn split(data: &Labelled, target: &Target, share: f64, seed: u64) -> (Vec<u32>, Vec<u32>) {
    let class = |&row: &u32| match target {
        Target::Classes { .. } => data.targets[row as usize] as usize,
        Target::Number { .. } => 0,
    };
    let mut rows = data.rows.clone();
    Key::new(seed, 0, STREAM).shuffle(&mut rows);
    rows.sort_by_key(class);

    let (mut training, mut validation, mut seen) = (Vec::new(), Vec::new(), 0);
    for rows in rows.chunk_by(|a, b| class(a) == class(b)) {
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
