//! How good a model is on rows that it did not learn from, and what looks wrong.

use rayon::prelude::*;
use rushlight_autograd::Precision;
use rushlight_data::Outcome;
use rushlight_engine::Backend;
use serde::Serialize;

use crate::baselines::{self, Linear};
use crate::importance::{Importance, importance};
use crate::members::Share;
use crate::{Model, Predictions, Recipe, Result, Scores};

/// A linear model that leaves less than this of a constant's loss has been told the answer.
const SUSPICIOUS_LOSS: f64 = 0.02;
const TEMPERATURES: (f64, f64) = (0.5, 3.0);

/// Predictions, and the targets of their rows.
pub type Part<'a> = (Predictions, &'a [Outcome]);

/// The judgement of a run. Only the `table` recipe has baselines, warnings and importances.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// For all the validation rows.
    #[serde(skip)]
    pub predictions: Predictions,
    /// Of those rows.
    #[serde(skip)]
    pub targets: Vec<Outcome>,
    /// Over those rows.
    #[serde(skip)]
    pub scores: Scores,
    /// Of the log loss or the RMSE, from its spread between folds.
    pub standard_error: Option<f64>,
    /// Of always giving the mean, or the classes' shares.
    pub constant: Option<Scores>,
    /// Of a linear model on the same folds.
    pub linear: Option<Scores>,
    /// What looks wrong, a sentence each.
    pub warnings: Vec<String>,
    /// The columns that matter most come first.
    pub importance: Vec<Importance>,
    /// That by which the predictions were calibrated.
    #[serde(skip)]
    pub(crate) temperature: f64,
}

/// A trained model, and what it was trained on.
pub struct Trial<'a> {
    pub backend: &'a Backend,
    pub model: &'a Model,
    /// One for each member if each left out rows of its own, and otherwise the one that all had.
    pub shares: &'a [Share],
    /// Of all the examples.
    pub targets: &'a [Outcome],
    pub linear: Option<Linear>,
}

impl Trial<'_> {
    /// From each member's predictions for its validation rows. `None` if there were none.
    pub fn verdict(self, mut predictions: Vec<Option<Predictions>>) -> Result<Option<Verdict>> {
        let Self { model, shares, linear, .. } = self;
        let (exact, is_cross_validated) =
            (&self.backend.with_precision(Precision::F32), shares.len() > 1);
        if let (Some(rows), true) = (&shares[0].validation, shares.len() < predictions.len()) {
            predictions = vec![Some(model.on(exact).ask(rows.question(), rows.scaling)?)];
        }
        let mut parts = with_targets(predictions, shares);
        let temperature = if is_cross_validated { temperature(&parts) } else { 1.0 };
        parts.par_iter_mut().for_each(|part| part.0 = part.0.at_temperature(temperature));
        let standard_error = standard_error(&parts);
        let Some((predictions, targets)) = pooled(parts) else { return Ok(None) };
        let mut verdict = Verdict {
            scores: Scores::new(&predictions, &targets),
            predictions,
            targets,
            standard_error,
            constant: None,
            linear: None,
            warnings: vec![],
            importance: vec![],
            temperature,
        };
        if model.recipe() == Recipe::Table {
            verdict.constant = baselines::constant(shares, self.targets, &model.encoding.target);
            verdict.linear = linear.as_ref().map(|linear| linear.scores);
            verdict.warnings.extend(verdict.warning(linear));
            let panel = if is_cross_validated { (&model.members[..], None) } else { model.panel() };
            verdict.importance = importance(exact, panel, shares, &model.encoding)?;
        }
        Ok(Some(verdict))
    }
}

impl Verdict {
    fn warning(&self, linear: Option<Linear>) -> Option<String> {
        let (own, floor) = (self.scores.loss(), self.constant?.loss());
        let margin = self.standard_error.unwrap_or(0.0);
        match linear {
            Some(Linear { scores, few_columns }) if scores.loss() < SUSPICIOUS_LOSS * floor => {
                let names: Vec<_> = few_columns?.iter().map(|name| format!("`{name}`")).collect();
                Some(format!(
                    "the target follows almost exactly from {}: --drop any that is not known when predicting",
                    names.join(", ")
                ))
            }
            Some(Linear { scores, .. }) if scores.loss() < own.min(floor) - margin => {
                Some("a linear model does better; --recipe plain --hidden \"\" trains one".to_owned())
            }
            _ if own > floor - margin => {
                Some("the model does no better than a constant, so the columns may say little about the target".to_owned())
            }
            _ => None,
        }
    }
}

/// Those that there are, of each share's validation rows.
pub fn with_targets(
    predictions: impl IntoIterator<Item = Option<Predictions>>,
    shares: &[Share],
) -> Vec<Part<'_>> {
    let parts = predictions.into_iter().zip(shares);
    parts.filter_map(|(x, share)| Some((x?, &share.validation.as_ref()?.targets[..]))).collect()
}

pub fn pooled(parts: Vec<Part>) -> Option<(Predictions, Vec<Outcome>)> {
    let targets = parts.iter().flat_map(|part| part.1).copied().collect();
    Some((parts.into_iter().map(|part| part.0).reduce(Predictions::followed_by)?, targets))
}

fn standard_error(parts: &[Part]) -> Option<f64> {
    let losses: Vec<_> = parts.iter().map(|(x, targets)| Scores::new(x, targets).loss()).collect();
    let (count, sum) = (losses.len() as f64, losses.iter().sum::<f64>());
    let squares: f64 = losses.iter().map(|loss| (loss - sum / count).powi(2)).sum();
    (count > 1.0).then(|| (squares / (count - 1.0) / count).sqrt())
}

/// The one that gives the least log loss, or 1 for numbers.
fn temperature(parts: &[Part]) -> f64 {
    const CLOSE_ENOUGH: f64 = 0.02;
    if !matches!(parts, [(Predictions::Classes { .. }, _), ..]) {
        return 1.0;
    }
    let (mut low, mut high) = TEMPERATURES;
    while high - low > CLOSE_ENOUGH {
        let middle = low.midpoint(high);
        let slopes: Vec<_> = parts.par_iter().map(|part| overconfidence(part, middle)).collect();
        if slopes.iter().sum::<f64>() < 0.0 { high = middle } else { low = middle }
    }
    low.midpoint(high)
}

/// The slope of the total log loss in 1 / `temperature`: the expected logit, less the right class's.
fn overconfidence((predictions, targets): &Part, temperature: f64) -> f64 {
    let Predictions::Classes { classes, log_probabilities } = predictions else { return 0.0 };
    let of_row = |(logits, target): (&[f64], &Outcome)| {
        let odds =
            logits.iter().map(|&logit| (logit, f64::from(((logit / temperature) as f32).exp())));
        let (total, moment) =
            odds.fold((0.0, 0.0), |(total, moment), (x, odds)| (total + odds, moment + odds * x));
        target.weight * (moment / total - logits[target.value as usize])
    };
    log_probabilities.chunks_exact(*classes).zip(*targets).map(of_row).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odds_of_9_that_are_right_three_times_in_four_need_a_temperature_of_2() {
        let log_probabilities = [0.9_f64.ln(), 0.1_f64.ln()].repeat(4);
        let targets = [0.0, 0.0, 0.0, 1.0].map(|value| Outcome { value, weight: 1.0 });
        let part = (Predictions::Classes { classes: 2, log_probabilities }, &targets[..]);
        assert!((temperature(&[part]) - 2.0).abs() < 0.02);
    }
}
