//! Which columns matter: how much the loss grows when one is shuffled among the validation rows.

use std::ops::Range;

use candle_core::{Device, Tensor as Data};
use rushlight_autograd::random::Key;
use rushlight_data::Encoding;
use rushlight_engine::{Backend, Order};
use serde::Serialize;

use crate::judges::{Judges, Panel};
use crate::members::Share;
use crate::{Predictions, Result, Scores};

/// The rows predicted over all the columns, which keeps the cost small beside training.
const MOST_PREDICTIONS: usize = 50_000;
const FEWEST_ROWS: usize = 100;
/// Each trial reads every column, so those of a table with more than this many are tried in groups.
const MOST_COLUMNS: usize = MOST_PREDICTIONS / FEWEST_ROWS;
const GROUPS: usize = 128;

/// What one column is worth.
#[derive(Clone, Debug, Serialize)]
pub struct Importance {
    /// Its name.
    pub column: String,
    /// The rise in the log loss or the RMSE.
    pub loss: f64,
}

/// From judges, each with a share of rows that it did not learn from. The most important column comes first.
pub fn importance(
    backend: &Backend,
    panel: Panel,
    shares: &[Share],
    encoding: &Encoding,
) -> Result<Vec<Importance>> {
    let columns: Vec<_> = encoding.inputs_by_column().collect();
    let held_out = || shares.iter().map(|share| share.validation.as_ref());
    let (Some(first), false) = (held_out().flatten().next(), columns.is_empty()) else {
        return Ok(vec![]);
    };
    let count = held_out().flatten().count();
    let each = FEWEST_ROWS.max(MOST_PREDICTIONS / columns.len()).div_ceil(count);
    let samples = held_out().map(|rows| rows.map(|rows| rows.some(each)).transpose());
    let samples = samples.collect::<Result<Vec<_>>>()?;
    let most = match backend.device().is_cpu() {
        true => samples.iter().flatten().map(|(inputs, _)| inputs.len()).max(),
        // Validation's size, whose kernels are compiled already.
        false => held_out().flatten().map(|rows| rows.targets.len()).max(),
    };
    let mut judges = Judges::compile(backend, panel, first.scaling, most.unwrap_or(1))?;
    let mut loss = |shuffled: &Range<usize>| -> Result<f64> {
        let mixed =
            samples.iter().map(|x| x.as_ref().map(|x| mixed(&x.0, shuffled, backend)).transpose());
        let mixed = mixed.collect::<Result<Vec<_>>>()?;
        let questions: Vec<_> =
            mixed.iter().map(|x| x.as_ref().map(|(x, order)| (x, order))).collect();
        let answers = judges.answer(&questions)?.into_iter().flatten();
        let losses = answers.zip(samples.iter().flatten()).map(|(outputs, (_, targets))| {
            Ok(Scores::new(&Predictions::new(&outputs, &encoding.target)?, targets).loss())
        });
        Ok(losses.sum::<Result<f64>>()? / count as f64)
    };
    let unshuffled = loss(&(0..0))?;
    let inputs = |group: &Range<usize>| columns[group.start].1.start..columns[group.end - 1].1.end;
    let ranked = ranked(columns.len(), |group| Ok(loss(&inputs(group))? - unshuffled))?;
    let named =
        |(column, loss): (usize, _)| Importance { column: columns[column].0.to_owned(), loss };
    Ok(ranked.into_iter().map(named).collect())
}

/// Columns by their `rise`, with the largest first: all of them, or the best of a wide table. There the
/// better half of the groups is split in two, until each group is one column.
fn ranked(
    columns: usize,
    mut rise: impl FnMut(&Range<usize>) -> Result<f64>,
) -> Result<Vec<(usize, f64)>> {
    let split = |all: Range<usize>, parts: usize| {
        let size = all.len().div_ceil(parts);
        all.clone().step_by(size).map(move |first| first..all.end.min(first + size))
    };
    let parts = if columns > MOST_COLUMNS { GROUPS } else { columns };
    let mut groups: Vec<_> = split(0..columns, parts).collect();
    loop {
        let rises = groups.iter().map(|group| Ok((group.clone(), rise(group)?)));
        let mut rises = rises.collect::<Result<Vec<_>>>()?;
        rises.sort_by(|a, b| b.1.total_cmp(&a.1));
        if groups.iter().all(|group| group.len() == 1) {
            return Ok(rises.into_iter().map(|(group, rise)| (group.start, rise)).collect());
        }
        groups =
            rises.into_iter().take(GROUPS / 2).flat_map(|(group, _)| split(group, 2)).collect();
    }
}

/// All the rows, with these of their inputs shuffled among them.
fn mixed(rows: &[Vec<f32>], shuffled: &Range<usize>, backend: &Backend) -> Result<(Data, Order)> {
    let (mut mixed, mut partners) = (rows.concat(), rows.iter().collect::<Vec<_>>());
    Key::new(0, 0, 0).shuffle(&mut partners);
    for (row, partner) in mixed.chunks_exact_mut(rows[0].len()).zip(partners) {
        row[shuffled.clone()].copy_from_slice(&partner[shuffled.clone()]);
    }
    let inputs = Data::from_vec(mixed, (rows.len(), rows[0].len()), &Device::Cpu)?;
    Ok((inputs, Order::sequential(rows.len(), backend)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_columns_that_matter_among_20_000_are_found_in_few_trials() {
        let (worth, mut trials) = ([(19_999, 3.0), (7, 2.0), (8, 1.0), (12_345, 0.5)], 0);
        let ranked = ranked(20_000, |group| {
            trials += 1;
            Ok(worth.iter().filter(|x| group.contains(&x.0)).map(|x| x.1).sum())
        });
        assert_eq!(ranked.unwrap()[..4], worth);
        assert!(trials < 1200, "{trials}");
    }
}
