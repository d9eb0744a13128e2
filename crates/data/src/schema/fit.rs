//! Decides what each column of a training table is, and what to do with it.

use rayon::prelude::*;

use super::{ColumnInfo, Schema, Use};
use crate::arrays::Portion;
use crate::cell::note_lookalikes;
use crate::column::Column;
use crate::error::quoted;
use crate::feature::Feature;
use crate::habits::Evidence;
use crate::sample::Sample;
use crate::stream::Piece;
use crate::survey::{Flaw, Kind, Survey, sentinel};
use crate::table::Table;
use crate::{Choices, Notation, Target, Task};

const MEND: &str =
    "mend it, or give --na for such cells, or --categorical or --drop for the column";

/// The user's choices for one column.
#[derive(Clone, Copy, Default)]
struct Wishes {
    drop: bool,
    keep: bool,
    is_weight: bool,
    kind: Option<Kind>,
}

type Decision = (ColumnInfo, Option<Feature>);

/// A column that awaits its decision.
struct Candidate<'a> {
    survey: Survey<'a>,
    kind: Kind,
    /// Why to leave it out.
    flaw: Option<Flaw>,
}

impl Schema {
    /// The table's inputs may take so much `room`.
    pub fn fit(
        (table, room): (&Table, usize),
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Target, Piece), String> {
        notes.extend(table.notes());
        let wishes = wishes(table, choices)?;
        let at = target_index(table, choices, &wishes, notes)?;
        let (mut schema, encoded) = Self::read((table, room), choices, (&wishes, Some(at)), notes)?;

        let by_wish = wishes[at]
            .kind
            .map(|x| if x == Kind::Number { Task::Regression } else { Task::Classification });
        let choices = &Choices { task: choices.task.or(by_wish), ..choices.clone() };
        let column = encoded.target.as_ref().expect("it was asked for");
        let target = Target::of_column(column, choices, wishes[at].keep, &encoded.evidence, notes)?;
        if schema.width() == 0 {
            return Err(format!("there is no column to predict {} from", quoted(target.name())));
        }
        schema.columns[at].0 = target.info(schema.columns[at].0.missing);
        // Without a header, only the whole file can show that each line ends with a separator.
        while schema.columns.pop_if(|x| !table.has_header() && x.0.kind == Kind::Empty).is_some() {}
        Ok((schema, target, encoded))
    }

    /// The rows, and how each column would be read if none were the target.
    pub fn describe(
        (table, room): (&Table, usize),
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<(usize, Vec<ColumnInfo>), String> {
        notes.extend(table.notes());
        let (schema, encoded) =
            Self::read((table, room), choices, (&wishes(table, choices)?, None), notes)?;
        Ok((encoded.features.rows, schema.columns().cloned().collect()))
    }

    fn read(
        (table, room): (&Table, usize),
        choices: &Choices,
        wishes: (&[Wishes], Option<usize>),
        notes: &mut Vec<String>,
    ) -> Result<(Self, Piece), String> {
        let (columns, weight_notation) = decide_all(table, choices, wishes, notes)?;
        let dialect = table.dialect().cloned().unwrap_or_default();
        let mut schema =
            Self { dialect, markers: choices.markers.clone(), columns, weight_notation };
        let (mut whole, portion) = (None, Portion { rows: usize::MAX, room });
        let census =
            schema.encode(table, portion, true, &mut |piece| Ok(_ = whole.insert(piece)))?;
        schema
            .columns
            .iter_mut()
            .zip(&census.tallies)
            .for_each(|(x, tally)| x.0.missing = tally.missing);
        notes.extend(schema.notes(&census));
        Ok((schema, whole.expect("a table has a row")))
    }
}

/// With the notation of the weights, if there are any.
fn decide_all(
    table: &Table,
    choices: &Choices,
    (wishes, target): (&[Wishes], Option<usize>),
    notes: &mut Vec<String>,
) -> Result<(Vec<Decision>, Option<Notation>), String> {
    let Sample { block, rows_in_all } = Sample::draw(table, &choices.markers)?;
    let candidate = |(column, wishes)| Candidate::new(column, wishes, choices, rows_in_all);
    let mut candidates: Vec<_> = (&block.columns, wishes).into_par_iter().map(candidate).collect();
    // Poor columns are better than none.
    let role = |index: usize| {
        (Some(index) == target)
            .then_some(Use::Target)
            .or(wishes[index].is_weight.then_some(Use::Weight))
    };
    if candidates.iter().enumerate().all(|(index, x)| role(index).is_some() || x.flaw.is_some()) {
        for Candidate { flaw, .. } in &mut candidates {
            *flaw = flaw.filter(|flaw| matches!(flaw, Flaw::Dropped | Flaw::Empty));
        }
    }
    let numeric = candidates.iter().filter(|x| x.kind == Kind::Number);
    let evidence = Evidence::new(table, numeric.map(|x| x.survey.column));

    let decide = |(index, &Candidate { ref survey, kind, mut flaw })| {
        let fitted = (flaw.is_none() && role(index).is_none())
            .then(|| Feature::fit(survey, kind, &evidence, choices));
        let (feature, remark) =
            match fitted.transpose().map_err(|reason| format!("{reason}; {MEND}")) {
                Ok(feature) => {
                    let remark = feature.as_ref().and_then(|feature| remark(survey, feature));
                    (feature, remark)
                }
                // One bad column need not hide the others from a user who is only looking.
                Err(reason) if target.is_none() => {
                    flaw = Some(Flaw::Unreadable);
                    (None, Some(reason))
                }
                Err(reason) => return Err(reason),
            };
        let usage =
            role(index).unwrap_or(if feature.is_some() { Use::Input } else { Use::LeftOut });
        let detail = feature.as_ref().map(Feature::detail).or(flaw.map(|x| x.name().to_owned()));
        let (name, detail) = (survey.column.name.clone(), detail.unwrap_or_default());
        Ok(((ColumnInfo { name, kind, missing: 0, usage, detail }, feature), remark))
    };
    // Collected whole, so that the error is the first column's and not the quickest's.
    let decided: Vec<Result<_, String>> = candidates.par_iter().enumerate().map(decide).collect();
    let (columns, remarks): (_, Vec<_>) = decided.into_iter().collect::<Result<_, _>>()?;
    notes.extend(remarks.into_iter().flatten());
    let weight = candidates.iter().zip(wishes).find(|(_, wishes)| wishes.is_weight);
    Ok((columns, weight.map(|(x, _)| evidence.fit_notation(&x.survey)).transpose()?))
}

impl<'a> Candidate<'a> {
    fn new(column: &'a Column, wishes: &Wishes, choices: &Choices, rows: usize) -> Self {
        let survey = Survey::of(column);
        let found = wishes.kind.unwrap_or_else(|| survey.kind());
        let is_kept =
            wishes.keep || wishes.kind.is_some() || (choices.keep_numbers && found == Kind::Number);
        let kind = if survey.is_tick() && !is_kept { Kind::Category } else { found };
        let flaw = match wishes.drop {
            true => Some(Flaw::Dropped),
            false => survey.flaw(kind, rows).filter(|&flaw| !is_kept || flaw == Flaw::Empty),
        };
        Self { survey, kind, flaw }
    }
}

fn wishes(table: &Table, choices: &Choices) -> Result<Vec<Wishes>, String> {
    let mut wishes = vec![Wishes::default(); table.head.columns.len()];
    let mut wish = |columns: &[String], grant: fn(&mut Wishes)| {
        columns.iter().try_for_each(|name| table.find(name).map(|index| grant(&mut wishes[index])))
    };
    wish(&choices.drop, |x| x.drop = true)?;
    wish(&choices.keep, |x| x.keep = true)?;
    wish(&choices.numeric, |x| x.kind = Some(Kind::Number))?;
    wish(&choices.categorical, |x| x.kind = Some(Kind::Category))?;
    wish(choices.weight.as_slice(), |x| {
        *x = Wishes { is_weight: true, kind: Some(Kind::Number), ..Wishes::default() }
    })?;
    Ok(wishes)
}

fn target_index(
    table: &Table,
    choices: &Choices,
    wishes: &[Wishes],
    notes: &mut Vec<String>,
) -> Result<usize, String> {
    if let Some(wanted) = &choices.target {
        let index = table.find(wanted)?;
        return match wishes[index].is_weight {
            true => Err(format!("{} cannot be both the target and the weight", quoted(wanted))),
            false => Ok(index),
        };
    }
    notes.push("the target is the last column (--target)".to_owned());
    let is_real = |index: usize| {
        table.has_header() || table.head.columns[index].cells().any(|x| !x.is_empty())
    };
    (0..wishes.len())
        .rfind(|&index| !wishes[index].drop && !wishes[index].is_weight && is_real(index))
        .ok_or("every column is dropped".to_owned())
}

/// What looks wrong with a column that is used all the same.
fn remark(Survey { column, .. }: &Survey, feature: &Feature) -> Option<String> {
    match feature {
        Feature::Category { levels } => note_lookalikes(&column.name, levels),
        Feature::Number { notation, .. } => {
            let value = sentinel(&column.numbers(notation).ok()?)?;
            Some(format!(
                "{} is often {value}, unlike its other values (--na={value} if that means missing)",
                quoted(&column.name)
            ))
        }
        _ => None,
    }
}
