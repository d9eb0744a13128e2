//! Turns samples into inputs and targets by a fitted encoding, whole or a piece at a time.

use rayon::prelude::*;

use crate::arrays::Portion;
use crate::column::Column;
use crate::encoding::{Inputs, NO_LABELS};
use crate::error::{Blame, quoted};
use crate::habits::Evidence;
use crate::samples::{Array, Content};
use crate::weights::Weights;
use crate::{Encoding, Error, Features, Labelled, Outcome, Result, Samples, Scaling, Values};

/// About the inputs, or the outputs, of one piece.
const VALUES_PER_PIECE: usize = 1 << 22;
const MOST_ROWS_PER_PIECE: usize = 1 << 17;

/// Inputs, and the cells of the target and the weights before they are read.
pub struct Piece {
    pub features: Features,
    pub target: Option<Column>,
    pub weights: Option<Weights>,
    pub evidence: Evidence,
}

pub type Take<'a> = &'a mut dyn FnMut(Piece) -> Result<(), String>;

impl Encoding {
    /// The inputs of `samples`, which need no target.
    pub fn features(&self, samples: Samples, notes: &mut Vec<String>) -> Result<Features> {
        let (origin, mut whole) = (samples.origin.clone(), None);
        let keep = &mut |piece: Piece| Ok(_ = whole.insert(piece.features));
        self.encode(samples, (usize::MAX, false), notes, keep).blame(origin)?;
        Ok(whole.expect("samples have a row"))
    }

    /// The inputs and targets of `samples`.
    pub fn labelled(&self, samples: Samples, notes: &mut Vec<String>) -> Result<Labelled> {
        let (origin, mut whole) = (samples.origin.clone(), None);
        let labelled = self.label_all(
            notes,
            |notes, take| self.encode(samples, (usize::MAX, true), notes, take),
            |x| Ok(_ = whole.insert(x)),
        );
        labelled.map(|()| whole.expect("a row has a target")).blame(origin)
    }

    /// Every piece of a stream but the last has at least so many rows.
    pub fn rows_per_piece(&self) -> usize {
        (VALUES_PER_PIECE / self.width().max(self.target.width())).clamp(1, MOST_ROWS_PER_PIECE)
    }

    /// As [`features`](Self::features), in memory that does not grow with the rows.
    pub fn stream_features<E: From<Error>>(
        &self,
        samples: Samples,
        notes: &mut Vec<String>,
        mut take: impl FnMut(Features) -> Result<(), E>,
    ) -> Result<(), E> {
        let (origin, mut failure) = (samples.origin.clone(), None);
        let take = &mut |piece: Piece| set_aside(take(piece.features), &mut failure);
        let outcome = self.encode(samples, (self.rows_per_piece(), false), notes, take);
        failure.map_or_else(|| Ok(outcome.blame(origin)?), Err)
    }

    /// Likewise for [`labelled`](Self::labelled).
    pub fn stream_labelled<E: From<Error>>(
        &self,
        samples: Samples,
        notes: &mut Vec<String>,
        mut take: impl FnMut(Labelled) -> Result<(), E>,
    ) -> Result<(), E> {
        let (origin, mut failure) = (samples.origin.clone(), None);
        let outcome = self.label_all(
            notes,
            |notes, take| self.encode(samples, (self.rows_per_piece(), true), notes, take),
            |labelled| set_aside(take(labelled), &mut failure),
        );
        failure.map_or_else(|| Ok(outcome.blame(origin)?), Err)
    }

    /// Reads the targets of the pieces that a `source` makes, and hands on those that have some.
    pub(crate) fn label_all(
        &self,
        notes: &mut Vec<String>,
        source: impl FnOnce(&mut Vec<String>, Take) -> Result<(), String>,
        mut take: impl FnMut(Labelled) -> Result<(), String>,
    ) -> Result<(), String> {
        let (mut all, mut used, mut is_weighted) = (0, 0, false);
        source(notes, &mut |Piece { features, target, weights, evidence }| {
            let values = self.target.read(&target.ok_or(NO_LABELS)?, &evidence)?;
            let count = u32::try_from(values.len()).map_err(|_| "it has over 2^32 rows")?;
            let targets = match &weights {
                Some(weights) => weights.weigh(values)?,
                None => values.into_iter().map(|value| Outcome { value, weight: 1.0 }).collect(),
            };
            let counts = |Outcome { value, weight }| !value.is_nan() && weight > 0.0;
            let rows: Vec<_> = (0..count).filter(|&row| counts(targets[row as usize])).collect();
            (all, used, is_weighted) = (all + targets.len(), used + rows.len(), weights.is_some());
            if rows.is_empty() { Ok(()) } else { take(Labelled { features, targets, rows }) }
        })?;
        let name = quoted(self.target.name());
        let (and_weight, or_weight) =
            if is_weighted { (" and a weight", " or no weight") } else { ("", "") };
        match all - used {
            0 => {}
            _ if used == 0 => return Err(format!("no row has a value of {name}{and_weight}")),
            skipped => notes.push(format!(
                "{skipped} of {all} rows have no {name}{or_weight}, and are skipped"
            )),
        }
        Ok(())
    }

    fn encode(
        &self,
        Samples { content, room, .. }: Samples,
        (rows, wants_target): (usize, bool),
        notes: &mut Vec<String>,
        take: Take,
    ) -> Result<(), String> {
        let portion = Portion { rows, room };
        let (arrays, scalings) = match (&self.inputs, content) {
            (Inputs::Table(schema), Content::Table(table)) => {
                notes.extend(schema.notes(&schema.encode(&table, portion, wants_target, take)?));
                return Ok(());
            }
            (Inputs::Table(_), _) => {
                return Err("the model was trained on a table, and this is an array".to_owned());
            }
            (_, Content::Table(_)) => {
                return Err("the model was trained on an array, and this is a table".to_owned());
            }
            (Inputs::Columns(scalings), Content::Arrays(arrays)) => (arrays, &scalings[..]),
            (Inputs::Pixels { scaling, .. }, Content::Arrays(arrays)) => {
                (arrays, std::slice::from_ref(scaling))
            }
        };
        let (mut before, mut missing) = (0, 0);
        arrays.scan(portion, wants_target, |array, target| {
            self.check_shape(&array)?;
            let features = scaled(array, scalings, before, &mut missing)?;
            before += features.rows;
            take(Piece { features, target, weights: None, evidence: Evidence::default() })
        })?;
        if missing > 0 {
            notes.push(format!("{missing} values of x are NaN, and read as the centre"));
        }
        Ok(())
    }

    fn check_shape(&self, array: &Array) -> Result<(), String> {
        let (row, width) = (&array.shape[1..], array.width());
        match &self.inputs {
            Inputs::Pixels { shape, .. } if shape.len() == row.len() && shape != row => {
                Err(format!("the model takes rows of {shape:?}, and these are {row:?}"))
            }
            _ if width != self.width() => {
                Err(format!("the model takes {} values a row, and this has {width}", self.width()))
            }
            _ => Ok(()),
        }
    }
}

/// Keeps the caller's own error, and stops the reading.
fn set_aside<E>(outcome: Result<(), E>, failure: &mut Option<E>) -> Result<(), String> {
    *failure = outcome.err();
    if failure.is_some() { Err(String::new()) } else { Ok(()) }
}

/// The rows of `array`, which come after so many others. `scalings` repeat along the elements.
fn scaled(
    array: Array,
    scalings: &[Scaling],
    before: usize,
    missing: &mut usize,
) -> Result<Features, String> {
    let (rows, width) = (array.rows(), array.width());
    if let (Values::U8(_), &[scaling]) = (&array.values, scalings) {
        return Ok(Features { rows, values: array.values, scaling });
    }
    let mut values = vec![0.0; rows * width];
    let scale = |(row, scaled): (usize, &mut [f32])| {
        let given = (row * width..).map(|at| array.values.get(at)).zip(scalings.iter().cycle());
        let each = scaled.iter_mut().zip(given).map(|(scaled, (value, scaling))| {
            *scaled = scaling.apply(value);
            usize::from(value.is_nan())
        });
        each.sum::<usize>()
    };
    *missing += values.par_chunks_exact_mut(width).enumerate().map(scale).sum::<usize>();
    if let Some(at) = values.iter().position(|scaled| !scaled.is_finite()) {
        let (row, column, value) = (before + at / width, at % width, array.values.get(at));
        return Err(format!("x[{row}, {column}] is {value:e}, which is too large"));
    }
    Ok(Features { rows, values: Values::F32(values), scaling: Scaling::NONE })
}
