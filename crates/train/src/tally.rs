//! Running sums for the scores of any number of rows, in bounded memory.

use rushlight_data::Outcome;

use crate::{Predictions, Scores};

/// Up to this many rows the AUC is exact. Beyond, rows with nearly the same score count as tied.
const MOST_RANKS: usize = 1 << 21;

/// The scores of rows that come a piece at a time.
#[derive(Default)]
pub struct Tally {
    rows: usize,
    weight: f64,
    is_of_classes: bool,
    /// Of right classes and the log loss, or of absolute and squared errors.
    sums: [f64; 2],
    /// The mean of the targets, and their squared distances from it, by West's update.
    centre: f64,
    spread: f64,
    /// Of two classes.
    ranks: Vec<Rank>,
}

/// The rows with one score.
#[derive(Clone, Copy)]
struct Rank {
    score: f64,
    /// Of each class.
    weights: [f64; 2],
}

impl Tally {
    /// `targets` has that of each predicted row.
    pub(crate) fn add(&mut self, predictions: &Predictions, targets: &[Outcome]) {
        match predictions {
            Predictions::Numbers(numbers) => {
                for (number, &Outcome { value, weight }) in numbers.iter().zip(targets) {
                    self.add_row(weight, [(number - value).abs(), (number - value).powi(2)]);
                    let distance = value - self.centre;
                    self.centre += distance * (weight / self.weight);
                    self.spread += weight * distance * (value - self.centre);
                }
            }
            Predictions::Classes { classes, log_probabilities } => {
                self.is_of_classes = true;
                for (row, &Outcome { value, weight }) in
                    log_probabilities.chunks_exact(*classes).zip(targets)
                {
                    let class = value as usize;
                    self.add_row(
                        weight,
                        [f64::from(Predictions::likeliest(row) == class), -row[class]],
                    );
                    if let [first, second] = row {
                        self.rank(second - first, class, weight);
                    }
                }
            }
        }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    fn add_row(&mut self, weight: f64, terms: [f64; 2]) {
        (self.rows, self.weight) = (self.rows + 1, self.weight + weight);
        self.sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weight * term);
    }

    fn rank(&mut self, score: f64, class: usize, weight: f64) {
        if self.ranks.len() == MOST_RANKS {
            self.merge_ties();
            self.merge_neighbours();
        }
        let mut weights = [0.0; 2];
        weights[class] = weight;
        self.ranks.push(Rank { score, weights });
    }

    fn merge_ties(&mut self) {
        self.ranks.sort_by(|a, b| a.score.total_cmp(&b.score));
        self.ranks.dedup_by(|later, kept| later.score == kept.score && kept.take_in(later));
    }

    /// Leaves at most half the ranks, and makes none heavier than 4 / [`MOST_RANKS`] of all.
    fn merge_neighbours(&mut self) {
        let heaviest = 4.0 * self.weight / (MOST_RANKS - 2) as f64;
        let fits = |a: &Rank, b: &Rank| a.weights.iter().chain(&b.weights).sum::<f64>() <= heaviest;
        if self.ranks.len() > MOST_RANKS / 2 {
            self.ranks.dedup_by(|later, kept| fits(kept, later) && kept.take_in(later));
        }
    }

    /// Of at least one row.
    pub fn scores(mut self) -> Scores {
        let (rows, [first, second]) = (self.rows, self.sums.map(|sum| sum / self.weight));
        if self.is_of_classes {
            return Scores::Classes { rows, accuracy: first, log_loss: second, auc: self.auc() };
        }
        let r2 = (self.spread > 0.0).then(|| 1.0 - self.sums[1] / self.spread);
        Scores::Numbers { rows, rmse: second.sqrt(), mae: first, r2 }
    }

    /// The chance that a positive row outscores a negative one, with ties counting half.
    fn auc(&mut self) -> Option<f64> {
        self.merge_ties();
        let (mut negatives, mut positives, mut wins) = (0.0, 0.0, 0.0);
        for &Rank { weights: [negative, positive], .. } in &self.ranks {
            wins += positive * (negatives + negative / 2.0);
            (negatives, positives) = (negatives + negative, positives + positive);
        }
        (negatives * positives > 0.0).then(|| wins / (negatives * positives))
    }
}

impl Rank {
    /// Always true, so that `dedup_by` drops the other.
    fn take_in(&mut self, other: &Self) -> bool {
        self.weights = [0, 1].map(|class| self.weights[class] + other.weights[class]);
        true
    }
}

#[cfg(test)]
mod tests {
    use rushlight_autograd::random::Key;

    use super::*;

    #[test]
    fn the_auc_of_more_rows_than_are_kept_is_right_to_five_places() {
        let (mut tally, rows) = (Tally::default(), 3 * MOST_RANKS as u32);
        let mut all = Tally::default();
        for row in 0..rows {
            let (class, luck) = (row as usize % 2, f64::from(Key::new(1, 0, 0).uniform(row)));
            tally.add_row(1.0, [0.0; 2]);
            tally.rank(luck + 0.3 * class as f64, class, 1.0);
            all.ranks.extend(tally.ranks.last());
        }
        assert!(tally.ranks.len() <= MOST_RANKS);
        assert!((tally.auc().unwrap() - all.auc().unwrap()).abs() < 1e-5);
    }
}
