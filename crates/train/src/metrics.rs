//! How good predictions are, over all rows at once.

use rushlight_data::Outcome;
use serde::{Deserialize, Serialize};

use crate::Predictions;
use crate::tally::Tally;

/// The scores of a model on labelled rows, each of which counts by its weight.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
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
    /// `targets` has that of each predicted row.
    pub(crate) fn new(predictions: &Predictions, targets: &[Outcome]) -> Self {
        let mut tally = Tally::default();
        tally.add(predictions, targets);
        tally.scores()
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

#[cfg(test)]
mod tests {
    use super::*;

    fn alike(values: &[f64]) -> Vec<Outcome> {
        values.iter().map(|&value| Outcome { value, weight: 1.0 }).collect()
    }

    fn binary(probabilities: &[f64], labels: &[f64]) -> Vec<(&'static str, f64)> {
        let log_probabilities =
            probabilities.iter().flat_map(|p| [(1.0 - p).ln(), p.ln()]).collect();
        Scores::new(&Predictions::Classes { classes: 2, log_probabilities }, &alike(labels)).named()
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
    fn a_weight_of_three_counts_as_three_rows() {
        let classes = |ps: &[f64]| {
            let log_probabilities = ps.iter().flat_map(|p| [(1.0 - p).ln(), p.ln()]).collect();
            Predictions::Classes { classes: 2, log_probabilities }
        };
        let mut weighted = alike(&[0.0, 1.0, 0.0, 1.0]);
        weighted[2].weight = 3.0;
        for predicted in [classes, |ps: &[f64]| Predictions::Numbers(ps.to_vec())] {
            let once = Scores::new(&predicted(&[0.1, 0.3, 0.6, 0.9]), &weighted);
            let thrice = alike(&[0.0, 1.0, 0.0, 0.0, 0.0, 1.0]);
            let thrice = Scores::new(&predicted(&[0.1, 0.3, 0.6, 0.6, 0.6, 0.9]), &thrice);
            assert_eq!(once.named().len(), 3);
            for (once, thrice) in once.named().into_iter().zip(thrice.named()) {
                assert!((once.1 - thrice.1).abs() < 1e-12, "{once:?} {thrice:?}");
            }
        }
    }

    #[test]
    fn regression_scores_are_in_the_targets_units() {
        let scores = Scores::new(&Predictions::Numbers(vec![1.0, 17.0]), &alike(&[0.0, 10.0]));
        assert_eq!(scores, Scores::Numbers { rows: 2, rmse: 5.0, mae: 4.0, r2: Some(0.0) });
    }
}
