//! How good predictions are, over all rows at once.

use serde::Serialize;

use crate::Predictions;

/// The scores of a model on labelled rows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Scores {
    /// Of a classifier.
    Classes {
        /// The rows scored.
        rows: usize,
        /// The share whose likeliest class is right.
        accuracy: f64,
        /// The mean of `-ln p` of the right class.
        log_loss: f64,
        /// The area under the ROC curve, when there are two classes and both occur.
        #[serde(skip_serializing_if = "Option::is_none")]
        auc: Option<f64>,
    },
    /// Of a regressor, in the target's units.
    Numbers {
        /// The rows scored.
        rows: usize,
        /// The root mean squared error.
        rmse: f64,
        /// The mean absolute error.
        mae: f64,
        /// The share of the variance explained, unless there is none.
        r2: Option<f64>,
    },
}

impl Scores {
    /// `targets` has the class index or the number of each predicted row.
    pub(crate) fn new(predictions: &Predictions, targets: &[f64]) -> Self {
        let rows = targets.len();
        let mean = |terms: &mut dyn Iterator<Item = f64>| terms.sum::<f64>() / rows as f64;
        match predictions {
            Predictions::Numbers(numbers) => {
                let errors = numbers.iter().zip(targets).map(|(number, target)| number - target);
                let squared = mean(&mut errors.clone().map(|error| error * error));
                let centre = mean(&mut targets.iter().copied());
                let variance = mean(&mut targets.iter().map(|target| (target - centre).powi(2)));
                let r2 = targets.iter().any(|&x| x != targets[0]).then(|| 1.0 - squared / variance);
                Self::Numbers {
                    rows,
                    rmse: squared.sqrt(),
                    mae: mean(&mut errors.map(f64::abs)),
                    r2,
                }
            }
            Predictions::Classes { classes, log_probabilities } => {
                let pairs = log_probabilities
                    .chunks_exact(*classes)
                    .zip(targets.iter().map(|&x| x as usize));
                let accuracy = mean(
                    &mut pairs
                        .clone()
                        .map(|(row, class)| f64::from(Predictions::likeliest(row) == class)),
                );
                let log_loss = mean(&mut pairs.clone().map(|(row, class)| -row[class]));
                let ranked = (*classes == 2)
                    .then(|| pairs.map(|(row, class)| (row[1] - row[0], class == 1)).collect());
                Self::Classes { rows, accuracy, log_loss, auc: ranked.and_then(auc) }
            }
        }
    }

    /// The score by which epochs are compared, where less is better.
    pub fn loss(&self) -> f64 {
        match *self {
            Self::Classes { log_loss, .. } => log_loss,
            Self::Numbers { rmse, .. } => rmse,
        }
    }

    /// Each score with its name, the headline one first.
    pub fn named(&self) -> Vec<(&'static str, f64)> {
        let (scores, optional) = match *self {
            Self::Classes { accuracy, log_loss, auc, .. } => {
                ([("accuracy", accuracy), ("log_loss", log_loss)], auc.map(|x| ("auc", x)))
            }
            Self::Numbers { rmse, mae, r2, .. } => {
                ([("rmse", rmse), ("mae", mae)], r2.map(|x| ("r2", x)))
            }
        };
        scores.into_iter().chain(optional).collect()
    }

    /// The rows scored.
    pub fn rows(&self) -> usize {
        let (Self::Classes { rows, .. } | Self::Numbers { rows, .. }) = *self;
        rows
    }
}

/// The chance that a positive row outscores a negative one, with ties counting half.
fn auc(mut rows: Vec<(f64, bool)>) -> Option<f64> {
    rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut negatives, mut positives, mut wins) = (0.0, 0.0, 0.0);
    for tied in rows.chunk_by(|a, b| a.0 == b.0) {
        let tied_positives = tied.iter().filter(|row| row.1).count() as f64;
        let tied_negatives = tied.len() as f64 - tied_positives;
        wins += tied_positives * (negatives + tied_negatives / 2.0);
        (negatives, positives) = (negatives + tied_negatives, positives + tied_positives);
    }
    (negatives * positives > 0.0).then(|| wins / (negatives * positives))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary(probabilities: &[f64], labels: &[f64]) -> Vec<(&'static str, f64)> {
        let log_probabilities =
            probabilities.iter().flat_map(|p| [(1.0 - p).ln(), p.ln()]).collect();
        Scores::new(&Predictions::Classes { classes: 2, log_probabilities }, labels).named()
    }

    #[test]
    fn auc_ranks_all_rows_together() {
        let scores = binary(&[0.1, 0.2, 0.8, 0.9], &[0.0, 1.0, 0.0, 1.0]);
        assert_eq!((scores[0], scores[2]), (("accuracy", 0.5), ("auc", 0.75)));
        assert!((scores[1].1 + (0.9_f64 * 0.2).ln() / 2.0).abs() < 1e-12);
    }

    #[test]
    fn auc_counts_ties_half_and_needs_both_classes() {
        assert_eq!(binary(&[0.5, 0.5], &[0.0, 1.0])[2], ("auc", 0.5));
        assert_eq!(binary(&[0.1, 0.9], &[1.0, 1.0]).len(), 2);
    }

    #[test]
    fn regression_scores_are_in_the_targets_units() {
        let scores = Scores::new(&Predictions::Numbers(vec![1.0, 17.0]), &[0.0, 10.0]);
        assert_eq!(scores, Scores::Numbers { rows: 2, rmse: 5.0, mae: 4.0, r2: Some(0.0) });
    }
}
