//! Scores networks on the same rows, as often as their weights change.

use candle_core::Tensor as Data;
use rayon::prelude::*;
use rushlight_data::{Labelled, Outcome, Scaling, Target};
use rushlight_engine::{Backend, Order};

use crate::examples::upload;
use crate::judges::{Judges, Question};
use crate::ranks::Parcel;
use crate::{Examples, Network, Predictions, Ranks, Result, Scores};

/// Some labelled rows of data that is on a device.
#[derive(Clone)]
pub struct Rows {
    inputs: Data,
    /// What the inputs still need.
    pub scaling: Scaling,
    rows: Vec<u32>,
    order: Order,
    /// Of these rows alone.
    pub targets: Vec<Outcome>,
}

impl Rows {
    /// `None` if there are none. `targets` has those of all the examples.
    pub fn among(
        backend: &Backend,
        examples: &Examples,
        targets: &[Outcome],
        rows: Vec<u32>,
    ) -> Result<Option<Self>> {
        let inputs = (examples.x.clone(), examples.scaling);
        (!rows.is_empty()).then(|| Self::new(backend, inputs, targets, rows)).transpose()
    }

    pub fn upload(
        backend: &Backend,
        Labelled { features, targets, rows }: Labelled,
    ) -> Result<Self> {
        let scaling = features.scaling;
        Self::new(backend, (upload(features, backend)?, scaling), &targets, rows)
    }

    fn new(
        backend: &Backend,
        (inputs, scaling): (Data, Scaling),
        targets: &[Outcome],
        rows: Vec<u32>,
    ) -> Result<Self> {
        let targets = rows.iter().map(|&row| targets[row as usize]).collect();
        Ok(Self { inputs, scaling, order: Order::new(rows.clone(), backend)?, rows, targets })
    }

    pub fn question(&self) -> Question<'_> {
        (&self.inputs, &self.order)
    }

    /// The inputs and targets of up to so many of them, on the host.
    pub fn some(&self, most: usize) -> Result<(Vec<Vec<f32>>, Vec<Outcome>)> {
        let step = self.rows.len().div_ceil(most);
        let rows = Data::from_iter(self.rows.iter().copied().step_by(step), self.inputs.device())?;
        let inputs = self.inputs.index_select(&rows, 0)?.to_vec2()?;
        Ok((inputs, self.targets.iter().copied().step_by(step).collect()))
    }
}

pub struct Scorer<'a> {
    /// Unless none has rows.
    judges: Option<Judges>,
    target: &'a Target,
    /// Those of each judge.
    rows: Vec<Option<&'a Rows>>,
    /// Those that each answer a part of the rows.
    ranks: Ranks,
}

impl<'a> Scorer<'a> {
    /// Compiles its steps at once, to suit questions of the `most` rows.
    pub fn new(
        backend: &Backend,
        (networks, target): (&[Network], &'a Target),
        (rows, most): (Vec<Option<&'a Rows>>, usize),
        ranks: Ranks,
    ) -> Result<Self> {
        let judges = rows.iter().flatten().next().map(|rows| {
            Judges::compile(backend, (networks, None), rows.scaling, most.div_ceil(ranks.count))
        });
        Ok(Self { judges: judges.transpose()?, target, rows, ranks })
    }

    /// The outputs of each judge that is `wanted` and has rows.
    fn answer(&mut self, wanted: &[bool]) -> Result<Vec<Option<Data>>> {
        let Self { judges: Some(judges), rows, ranks, .. } = self else {
            return Ok(vec![None; wanted.len()]);
        };
        let own = rows.iter().zip(wanted).map(|(rows, &wanted)| {
            let Rows { inputs, order, .. } = rows.filter(|_| wanted)?;
            let part = ranks.part_of(0..order.count());
            (!part.is_empty()).then(|| Ok((inputs, order.slice(part)?)))
        });
        let own = own.map(Option::transpose).collect::<Result<Vec<_>>>()?;
        let questions: Vec<_> =
            own.iter().map(|x| x.as_ref().map(|(x, rows)| (*x, rows))).collect();
        let joined = |own: Option<Data>| {
            let parts = ranks.pooled(own.map(Parcel).into_iter().collect());
            let parts: Vec<_> = parts.into_iter().map(|part| part.0).collect();
            Ok((!parts.is_empty()).then(|| Data::cat(&parts, 0)).transpose()?)
        };
        judges.answer(&questions)?.into_iter().map(joined).collect()
    }

    /// Of each judge that is `wanted` and has rows.
    pub fn predict(&mut self, wanted: &[bool]) -> Result<Vec<Result<Option<Predictions>>>> {
        let answers = self.answer(wanted)?;
        let target = self.target;
        Ok(answers
            .par_iter()
            .map(|x| x.as_ref().map(|x| Predictions::new(x, target)).transpose())
            .collect())
    }

    /// Likewise.
    pub fn score(&mut self, wanted: &[bool]) -> Result<Vec<Result<Option<Scores>>>> {
        let predictions = self.predict(wanted)?.into_par_iter().zip(&self.rows);
        Ok(predictions
            .map(|(x, rows)| Ok(x?.zip(*rows).map(|(x, rows)| Scores::new(&x, &rows.targets))))
            .collect())
    }
}
