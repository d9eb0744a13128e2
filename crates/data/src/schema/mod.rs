//! The columns of a training table, and how any table like it becomes inputs.

mod fit;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::cell::Names;
use crate::column::Column;
use crate::error::quoted;
use crate::feature::{Encoder, Feature};
use crate::habits::Evidence;
use crate::number::Notation;
use crate::survey::Kind;
use crate::table::{Block, Table};
use crate::text::{Dialect, Precedent};
use crate::weights::Weights;

/// What is done with a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are those that `inspect` shows")]
pub enum Use {
    Target,
    Weight,
    Input,
    LeftOut,
}

/// What was found in a column of the training table.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnInfo {
    /// From the header, or else its position from 1.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub kind: Kind,
    /// The cells without a value.
    pub missing: usize,
    /// What is done with it.
    #[serde(rename = "use")]
    pub usage: Use,
    /// How it is read, or why it is left out.
    pub detail: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    dialect: Dialect,
    /// The user's spellings of a missing value.
    markers: Vec<String>,
    columns: Vec<(ColumnInfo, Option<Feature>)>,
    /// That of the column of weights, if there is one.
    weight_notation: Option<Notation>,
}

/// A whole table, read.
pub struct Encoded {
    pub rows: usize,
    /// Row-major.
    pub inputs: Vec<f32>,
    /// If it was asked for.
    pub target: Option<Column>,
    /// With the target, if the table has them.
    pub weights: Option<Weights>,
    pub evidence: Evidence,
    /// For each of the schema's columns.
    tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    missing: usize,
    /// The cells that gave no input.
    unfilled: usize,
}

impl Schema {
    pub fn columns(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.columns.iter().map(|column| &column.0)
    }

    pub fn inputs_by_column(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        let mut end = 0;
        self.columns.iter().filter_map(move |(info, feature)| {
            let start = end;
            end += feature.as_ref()?.width();
            Some((info.name.as_str(), start..end))
        })
    }

    pub fn precedent(&self) -> Precedent {
        Precedent {
            dialect: self.dialect.clone(),
            names: self.columns().map(|x| x.name.clone()).collect(),
        }
    }

    pub fn width(&self) -> usize {
        self.columns.iter().flat_map(|column| &column.1).map(Feature::width).sum()
    }

    pub fn encode(&self, table: &Table, wants_target: bool) -> Result<Encoded, String> {
        let (width, head, places) = (self.width(), &table.head.columns, self.places_in(table));
        let numeric = self.columns().zip(&places).filter(|(info, _)| info.kind == Kind::Number);
        let evidence = Evidence::new(table, numeric.filter_map(|(_, at)| Some(&head[(*at)?])));

        let (mut encoders, mut first, mut target) = (Vec::new(), 0, None);
        for ((info, feature), place) in self.columns.iter().zip(&places) {
            let at = || place.ok_or_else(|| table.lacks(&info.name));
            if wants_target && info.usage == Use::Target {
                target = Some(at()?);
            }
            let encoder =
                feature.as_ref().map(|x| at().map(|at| (first, x.encoder(&head[at], &evidence))));
            encoders.push(encoder.transpose()?);
            first += feature.as_ref().map_or(0, Feature::width);
        }

        let weight = self.columns().zip(&places).find(|(info, _)| info.usage == Use::Weight);
        let weight = target.and(weight).and_then(|(_, place)| *place);

        let work = |mut block: Block| {
            let (mut inputs, mut tallies) = (vec![0.0; block.rows() * width], Vec::new());
            for ((info, place), encoder) in self.columns().zip(&places).zip(&encoders) {
                let column = place.map(|at| &block.columns[at]).filter(|column| column.len() > 0);
                let encode = |(column, (first, encode)): (_, &(_, Encoder))| {
                    encode(column, inputs[*first..].chunks_mut(width))
                };
                let unfilled = column.zip(encoder.as_ref()).map(encode).transpose()?;
                let missing = match unfilled {
                    Some(unfilled) if info.kind != Kind::Category => unfilled,
                    _ => column.map_or(0, |x| {
                        x.missing(info.kind != Kind::Category || info.usage == Use::Target)
                    }),
                };
                tallies.push(Tally { missing, unfilled: unfilled.unwrap_or(0) });
            }
            let mut columns: Vec<_> = block.columns.into_iter().map(Some).collect();
            block.columns =
                [target, weight].into_iter().filter_map(|at| columns[at?].take()).collect();
            Ok((inputs, tallies, Block::join(&[block], |_| true)))
        };
        let (mut inputs, mut targets) = (Vec::new(), Vec::new());
        let mut tallies = vec![Tally::default(); encoders.len()];
        table.scan(&self.markers, &|_| true, work, |(more_inputs, more_tallies, target)| {
            let room = inputs.try_reserve(more_inputs.len());
            room.map_err(|_| format!("its rows of {width} inputs do not fit in memory"))?;
            inputs.extend(more_inputs);
            for (all, more) in tallies.iter_mut().zip(more_tallies) {
                (all.missing, all.unfilled) =
                    (all.missing + more.missing, all.unfilled + more.unfilled);
            }
            targets.push(target);
            Ok(())
        })?;
        inputs.shrink_to_fit();
        let kept = Block::join(&targets, |_| true);
        let (rows, mut columns) = (kept.rows(), kept.columns.into_iter());
        let target = columns.next();
        let weights = columns
            .next()
            .zip(self.weight_notation.as_ref())
            .map(|(column, usual)| Weights { notation: evidence.notation(&column, usual), column });
        Ok(Encoded { rows, inputs, target, weights, evidence, tallies })
    }

    /// Counts, for each column, the cells that are unlike any that the model has learnt from.
    pub fn notes(&self, Encoded { rows, tallies, target, weights, .. }: &Encoded) -> Vec<String> {
        let note = |(info, &Tally { unfilled, .. }): (&ColumnInfo, _)| {
            let what = match info.kind {
                _ if unfilled == 0 => return None,
                Kind::Category => "of rare or new categories, and read as none",
                _ if info.missing == 0 => "missing, and read as the centre",
                _ => return None,
            };
            Some(format!("{}: {unfilled} of {rows} cells are {what}", quoted(&info.name)))
        };
        let weight = self.columns().find(|info| info.usage == Use::Weight && target.is_some());
        let weighing = weight.map(|info| match weights {
            Some(_) => format!("each row counts by its {}", quoted(&info.name)),
            None => format!("there is no column {}, so all rows count alike", quoted(&info.name)),
        });
        self.columns().zip(tallies).filter_map(note).chain(weighing).collect()
    }

    /// Where each column is in `table`: by name or, without a header, in order, perhaps less the
    /// target and the weight.
    fn places_in(&self, table: &Table) -> Vec<Option<usize>> {
        let width = table.head.columns.len();
        if table.has_header() {
            let names = Names::new(table.names());
            return self.columns().map(|info| names.position(&info.name)).collect();
        }
        let (mut free, absent) = (0..width, self.columns.len().saturating_sub(width));
        let lacking = &[Use::Target, Use::Weight][..absent.min(2)];
        self.columns()
            .map(|x| if lacking.contains(&x.usage) { None } else { free.next() })
            .collect()
    }
}
