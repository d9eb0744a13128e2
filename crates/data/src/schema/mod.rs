//! The columns of a training table, and how any table like it becomes inputs.

mod encode;
mod fit;

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::cell::Names;
use crate::feature::Feature;
use crate::number::Notation;
use crate::survey::Kind;
use crate::table::Table;
use crate::text::{Dialect, Precedent};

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

impl Schema {
    pub fn columns(&self) -> impl Iterator<Item = &ColumnInfo> {
        self.columns.iter().map(|column| &column.0)
    }

    pub fn inputs_by_column(&self) -> impl Iterator<Item = (&str, Range<usize>)> {
        let mut end = 0;
        self.features().map(move |(name, feature)| {
            end += feature.width();
            (name, end - feature.width()..end)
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

    /// The columns that give inputs, by name.
    pub fn features(&self) -> impl Iterator<Item = (&str, &Feature)> {
        self.columns
            .iter()
            .filter_map(|(info, feature)| Some((info.name.as_str(), feature.as_ref()?)))
    }

    pub fn markers(&self) -> &[String] {
        &self.markers
    }

    pub fn is_sound(&self) -> bool {
        self.features().all(|(_, feature)| feature.width() > 0)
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
