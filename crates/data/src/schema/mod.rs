//! The columns of a training table, and how any table like it becomes inputs.

mod fit;

use serde::{Deserialize, Serialize};

use crate::Target;
use crate::cell::Names;
use crate::error::quoted;
use crate::feature::Feature;
use crate::habits::Evidence;
use crate::survey::Kind;
use crate::table::{Block, Table};
use crate::text::{Dialect, Precedent};

/// What is done with a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are those that `inspect` shows")]
pub enum Use {
    Target,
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
}

/// Row-major inputs, and each row's target if that was asked for.
#[derive(Default)]
pub struct Encoded {
    pub inputs: Vec<f32>,
    pub targets: Vec<f64>,
}

impl Schema {
    pub fn columns(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.columns.iter().map(|column| &column.0)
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

    pub fn encode(
        &self,
        table: &Table,
        target: Option<&Target>,
        notes: &mut Vec<String>,
    ) -> Result<Encoded, String> {
        let (width, head) = (self.width(), &table.head.columns);
        let places = self.places_in(table);
        let place =
            |index: usize| places[index].ok_or_else(|| table.lacks(&self.columns[index].0.name));
        let numeric = self.columns().zip(&places).filter(|(info, _)| info.kind == Kind::Number);
        let evidence =
            Evidence::new(table, numeric.filter_map(|(_, place)| Some(&head[(*place)?])));

        let (mut encoders, mut first) = (Vec::new(), 0);
        for (index, (info, feature)) in self.columns.iter().enumerate() {
            let Some(feature) = feature else { continue };
            let at = place(index)?;
            encoders.push((info, at, first, feature.encoder(&head[at], &evidence)));
            first += feature.width();
        }
        let target_reader = target.zip(self.columns().position(|info| info.usage == Use::Target));
        let target_reader = target_reader.map(|(target, index)| {
            place(index).map(|at| (at, target.reader(&head[at], &evidence)))
        });
        let target_reader = target_reader.transpose()?;

        let work = |block: Block| {
            let mut inputs = vec![0.0; block.rows() * width];
            let mut unfilled = Vec::new();
            for (_, at, first, encoder) in encoders.iter().filter(|_| block.rows() > 0) {
                unfilled.push(encoder(&block.columns[*at], inputs[*first..].chunks_mut(width))?);
            }
            let targets = target_reader.as_ref().map(|(at, read)| read(&block.columns[*at]));
            Ok((Encoded { inputs, targets: targets.transpose()?.unwrap_or_default() }, unfilled))
        };
        let (mut all, mut unfilled) = (Encoded::default(), vec![0; encoders.len()]);
        table.scan(&self.markers, work, |(Encoded { inputs, targets }, more)| {
            let room = all.inputs.try_reserve(inputs.len());
            room.map_err(|_| format!("its rows of {width} inputs do not fit in memory"))?;
            all.inputs.extend(inputs);
            all.targets.extend(targets);
            unfilled.iter_mut().zip(more).for_each(|(all, more)| *all += more);
            Ok(())
        })?;
        all.inputs.shrink_to_fit();

        for ((info, ..), count) in encoders.iter().zip(unfilled).filter(|(_, count)| *count > 0) {
            let what = match info.kind {
                Kind::Category => "of rare or new categories, and read as none",
                _ if info.missing == 0 => "missing, and read as the centre",
                _ => continue,
            };
            notes.push(format!(
                "{}: {count} of {} cells are {what}",
                quoted(&info.name),
                all.inputs.len() / width
            ));
        }
        Ok(all)
    }

    /// Where each column is in `table`: by name or, without a header, in order, perhaps less the target.
    fn places_in(&self, table: &Table) -> Vec<Option<usize>> {
        let width = table.head.columns.len();
        if table.has_header() {
            let names = Names::new(table.names());
            return self.columns().map(|info| names.position(&info.name)).collect();
        }
        let (mut free, lacks_target) = (0..width, width < self.columns.len());
        self.columns()
            .map(|x| if lacks_target && x.usage == Use::Target { None } else { free.next() })
            .collect()
    }
}
