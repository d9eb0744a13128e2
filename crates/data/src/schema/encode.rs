//! Goes through a table, and turns its rows into inputs.

use super::{Schema, Use};
use crate::arrays::Portion;
use crate::error::quoted;
use crate::feature::{Encoder, Feature};
use crate::habits::Evidence;
use crate::stream::{Piece, Take};
use crate::survey::Kind;
use crate::table::{Block, Table};
use crate::weights::Weights;
use crate::{ColumnInfo, Features, Scaling, Values};

/// What a whole table held.
pub struct Census {
    pub rows: usize,
    /// For each of the schema's columns.
    pub tallies: Vec<Tally>,
    /// Whether it had the column of weights, if that was looked for.
    has_weights: Option<bool>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub missing: usize,
    /// The cells that gave no input.
    unfilled: usize,
}

/// How one table's columns answer to a schema's.
struct Mapping<'a> {
    schema: &'a Schema,
    evidence: Evidence,
    /// For each of the schema's columns: where it is, and its first input and encoder.
    places: Vec<Option<usize>>,
    encoders: Vec<Option<(usize, Encoder<'a>)>>,
    /// The places of the target and the weights, as far as they are wanted and there.
    kept: Vec<usize>,
}

impl Schema {
    /// Hands `take` the rows in pieces of about a `portion`.
    pub fn encode(
        &self,
        table: &Table,
        portion: Portion,
        wants_target: bool,
        take: Take,
    ) -> Result<Census, String> {
        let (mapping, width) = (Mapping::new(self, table, wants_target)?, self.width());
        let has_weights =
            (wants_target && self.weight_notation.is_some()).then_some(mapping.kept.len() > 1);
        let mut census =
            Census { rows: 0, tallies: vec![Tally::default(); self.columns.len()], has_weights };
        let (mut inputs, mut blocks, mut rows) = (Vec::new(), Vec::new(), 0);
        table.scan(
            &self.markers,
            &|_| true,
            |block| mapping.encode(block),
            |(more, tallies, kept)| {
                let needed = (inputs.len() + more.len()) * size_of::<f32>();
                if needed > portion.room || inputs.try_reserve(more.len()).is_err() {
                    return Err(format!("its rows of {width} inputs do not fit in memory"));
                }
                inputs.extend(more);
                for (all, more) in census.tallies.iter_mut().zip(tallies) {
                    (all.missing, all.unfilled) =
                        (all.missing + more.missing, all.unfilled + more.unfilled);
                }
                (census.rows, rows) = (census.rows + kept.rows(), rows + kept.rows());
                blocks.extend((kept.rows() > 0).then_some(kept));
                if rows >= portion.rows {
                    rows = 0;
                    take(mapping.piece(std::mem::take(&mut inputs), std::mem::take(&mut blocks)))?;
                }
                Ok(())
            },
        )?;
        if rows > 0 {
            take(mapping.piece(inputs, blocks))?;
        }
        if census.rows == 0 {
            Err("it has changed, and now has no rows".to_owned())
        } else {
            Ok(census)
        }
    }

    /// Counts, for each column, the cells that are unlike any that the model has learnt from.
    pub fn notes(&self, Census { rows, tallies, has_weights }: &Census) -> Vec<String> {
        let note = |(info, &Tally { unfilled, .. }): (&ColumnInfo, _)| {
            let what = match info.kind {
                _ if unfilled == 0 => return None,
                Kind::Category => "of rare or new categories, and read as none",
                _ if info.missing == 0 => "missing, and read as the centre",
                _ => return None,
            };
            Some(format!("{}: {unfilled} of {rows} cells are {what}", quoted(&info.name)))
        };
        let weight = self.columns().find(|info| info.usage == Use::Weight);
        let weighing = weight.zip(*has_weights).map(|(info, has_weights)| match has_weights {
            true => format!("each row counts by its {}", quoted(&info.name)),
            false => format!("there is no column {}, so all rows count alike", quoted(&info.name)),
        });
        self.columns().zip(tallies).filter_map(note).chain(weighing).collect()
    }
}

impl<'a> Mapping<'a> {
    fn new(schema: &'a Schema, table: &Table, wants_target: bool) -> Result<Self, String> {
        let (head, places) = (&table.head.columns, schema.places_in(table));
        let numeric = schema.columns().zip(&places).filter(|(info, _)| info.kind == Kind::Number);
        let evidence = Evidence::new(table, numeric.filter_map(|(_, at)| Some(&head[(*at)?])));

        let (mut encoders, mut first, mut target, mut weight) = (Vec::new(), 0, None, None);
        for ((info, feature), place) in schema.columns.iter().zip(&places) {
            let at = || place.ok_or_else(|| table.lacks(&info.name));
            match info.usage {
                Use::Target if wants_target => target = Some(at()?),
                Use::Weight => weight = *place,
                _ => {}
            }
            let encoder =
                feature.as_ref().map(|x| at().map(|at| (first, x.encoder(&head[at], &evidence))));
            encoders.push(encoder.transpose()?);
            first += feature.as_ref().map_or(0, Feature::width);
        }
        let kept = target.into_iter().chain(target.and(weight)).collect();
        Ok(Self { schema, evidence, places, encoders, kept })
    }

    /// The block's inputs, a tally for each column, and its kept columns.
    fn encode(&self, mut block: Block) -> Result<(Vec<f32>, Vec<Tally>, Block), String> {
        let width = self.schema.width();
        let (mut inputs, mut tallies) = (vec![0.0; block.rows() * width], Vec::new());
        for ((info, place), encoder) in self.schema.columns().zip(&self.places).zip(&self.encoders)
        {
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
        block.columns = self.kept.iter().filter_map(|&at| columns[at].take()).collect();
        Ok((inputs, tallies, Block::join(&[block], |_| true)))
    }

    fn piece(&self, mut inputs: Vec<f32>, blocks: Vec<Block>) -> Piece {
        inputs.shrink_to_fit();
        let (kept, evidence) = (Block::join(&blocks, |_| true), self.evidence);
        let features =
            Features { rows: kept.rows(), values: Values::F32(inputs), scaling: Scaling::NONE };
        let mut columns = kept.columns.into_iter();
        let target = columns.next();
        let weights = columns.next().zip(self.schema.weight_notation.as_ref());
        let weights = weights
            .map(|(column, usual)| Weights { notation: evidence.notation(&column, usual), column });
        Piece { features, target, weights, evidence }
    }
}
