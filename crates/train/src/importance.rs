//! Which columns matter: how much the loss grows when one is shuffled among the validation rows.

use std::ops::Range;

use candle_core::{Device, Tensor as Data};
use rushlight_autograd::random::Key;
use rushlight_data::Encoding;
use rushlight_engine::Backend;
use serde::Serialize;

use crate::ensemble::Ensemble;
use crate::scorer::Rows;
use crate::{Predictions, Predictor, Result, Scores};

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

/// From models, each with rows that it did not learn from. The most important column comes first.
pub fn importance(
    backend: &Backend,
    judges: &[(Ensemble, &Rows)],
    encoding: &Encoding,
) -> Result<Vec<Importance>> {
    let columns: Vec<_> = encoding.inputs_by_column().collect();
    let mut rises = vec![0.0; columns.len()];
    let each = FEWEST_ROWS.max(MOST_PREDICTIONS / columns.len().max(1)).div_ceil(judges.len());
    for (model, rows) in judges.iter().filter(|_| !columns.is_empty()) {
        let (inputs, targets) = rows.some(each)?;
        let mut partners: Vec<_> = (0..inputs.len()).collect();
        Key::new(0, 0, 0).shuffle(&mut partners);
        let predictor = Predictor::quick_to_start(backend, model.clone());
        let loss = |shuffled: &Range<usize>| -> Result<f64> {
            let mut mixed = inputs.clone();
            for (row, &partner) in mixed.iter_mut().zip(&partners) {
                row[shuffled.clone()].copy_from_slice(&inputs[partner][shuffled.clone()]);
            }
            let outputs = predictor.predict(&Data::new(mixed, &Device::Cpu)?)?;
            Ok(Scores::new(&Predictions::new(&outputs, &encoding.target)?, &targets).loss())
        };
        let unshuffled = loss(&(0..0))?;
        for (rise, (_, inputs)) in rises.iter_mut().zip(&columns) {
            *rise += (loss(inputs)? - unshuffled) / judges.len() as f64;
        }
    }
    let named =
        columns.iter().zip(rises).map(|(x, loss)| Importance { column: x.0.to_owned(), loss });
    let mut named: Vec<_> = named.collect();
    named.sort_by(|a, b| b.loss.total_cmp(&a.loss));
    Ok(named)
}
