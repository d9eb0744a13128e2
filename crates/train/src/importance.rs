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
    let rises = columns.iter().map(|(_, inputs)| Ok(loss(inputs)? - unshuffled));
    let rises = rises.collect::<Result<Vec<_>>>()?;
    let named =
        columns.iter().zip(rises).map(|(x, loss)| Importance { column: x.0.to_owned(), loss });
    let mut named: Vec<_> = named.collect();
    named.sort_by(|a, b| b.loss.total_cmp(&a.loss));
    Ok(named)
}

/// All the rows, with these of their inputs shuffled among them.
fn mixed(rows: &[Vec<f32>], shuffled: &Range<usize>, backend: &Backend) -> Result<(Data, Order)> {
    let (mut mixed, mut partners) = (rows.to_vec(), rows.iter().collect::<Vec<_>>());
    Key::new(0, 0, 0).shuffle(&mut partners);
    for (row, partner) in mixed.iter_mut().zip(partners) {
        row[shuffled.clone()].copy_from_slice(&partner[shuffled.clone()]);
    }
    Ok((Data::new(mixed, &Device::Cpu)?, Order::sequential(rows.len(), backend)?))
}
