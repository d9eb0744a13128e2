//! The simple models that a run is judged against, on its own folds.

use std::time::Instant;

use rushlight_data::{Encoding, Outcome, Target};
use rushlight_engine::Backend;

use crate::members::{Lessons, Share, Watchers};
use crate::ranks::Division;
use crate::verdict::{pooled, with_targets};
use crate::{Error, Network, Predictions, Profile, Result, Scores, Settings};

/// A linear model leans on a column whose weight is at least this share of the largest.
const TELLING_WEIGHT: f32 = 0.1;
const FEW_COLUMNS: usize = 5;

/// The scores of always giving the mean, or the classes' shares. `targets` has those of all examples.
pub fn constant(shares: &[Share], targets: &[Outcome], target: &Target) -> Option<Scores> {
    let predict = |share: &Share| {
        let rows = share.validation.as_ref()?.targets.len();
        let targets = share.training.iter().map(|&row| targets[row as usize]);
        let weight: f64 = targets.clone().map(|x| x.weight).sum();
        Some(match target {
            Target::Number { .. } => {
                Predictions::Numbers(vec![
                    targets.map(|x| x.value * x.weight).sum::<f64>() / weight;
                    rows
                ])
            }
            Target::Classes { labels, .. } => {
                // Half a row of each keeps a class that these rows lack possible.
                let mut counts = vec![0.5 * weight / targets.len() as f64; labels.len()];
                targets.for_each(|class| counts[class.value as usize] += class.weight);
                let total: f64 = counts.iter().sum();
                let row: Vec<_> = counts.iter().map(|count| (count / total).ln()).collect();
                Predictions::Classes { classes: labels.len(), log_probabilities: row.repeat(rows) }
            }
        })
    };
    score(shares.iter().map(predict), shares)
}

pub struct Linear {
    pub scores: Scores,
    /// The columns that it leans on, if they are few.
    pub few_columns: Option<Vec<String>>,
}

impl Linear {
    /// `None` if it diverges, as it can on an outlier that the front would have clipped.
    pub fn train(
        backend: &Backend,
        lessons: &Lessons,
        shares: &[Share],
        encoding: &Encoding,
        deadline: Option<Instant>,
    ) -> Result<Option<Self>> {
        let settings =
            Settings { deadline, ..Settings::for_linear_baseline(shares[0].training.len()) };
        let network = |_| Network::new(&settings, encoding.width(), encoding.target.width());
        let networks = shares.iter().map(network).collect::<Result<Vec<_>>>()?;
        let nobody = &mut Watchers {
            profile: &mut Profile::start(false),
            report: &mut |_| {},
            keeper: None,
        };
        let alone = Lessons { division: Division::ALONE, ..*lessons };
        let trained = alone.train(backend, (&networks, shares), &settings, nobody);
        let trained =
            match trained.and_then(|x| Ok(x.into_iter().collect::<Result<Vec<_>, _>>()?)) {
                Err(Error::Diverged { .. }) => return Ok(None),
                other => other?,
            };
        let weights = networks[0].parameters.all()[0].value()?.abs()?.max(0)?.to_vec1::<f32>()?;
        let least = TELLING_WEIGHT * weights.iter().copied().fold(0.0, f32::max);
        let columns = encoding.inputs_by_column();
        let telling =
            columns.filter(|(_, inputs)| weights[inputs.clone()].iter().any(|&x| x >= least));
        let names: Vec<_> = telling.map(|(name, _)| name.to_owned()).collect();
        let few_columns = (1..=FEW_COLUMNS).contains(&names.len()).then_some(names);
        let scores = score(trained.into_iter().map(|member| member.predictions), shares);
        Ok(scores.map(|scores| Self { scores, few_columns }))
    }
}

fn score(
    predictions: impl Iterator<Item = Option<Predictions>>,
    shares: &[Share],
) -> Option<Scores> {
    pooled(with_targets(predictions, shares))
        .map(|(predictions, targets)| Scores::new(&predictions, &targets))
}
