//! Decides what each column of a training table is, and what to do with it.

use rayon::prelude::*;

use super::{ColumnInfo, Schema, Use};
use crate::cell::note_lookalikes;
use crate::census::Census;
use crate::column::Gaps;
use crate::error::quoted;
use crate::feature::Feature;
use crate::habits::Evidence;
use crate::survey::{Flaw, Kind, Survey, sentinel};
use crate::table::Table;
use crate::{Choices, Target, Task};

const MEND: &str =
    "mend it, or give --na for such cells, or --categorical or --drop for the column";

/// The user's choices for one column.
#[derive(Clone, Copy, Default)]
struct Wishes {
    drop: bool,
    keep: bool,
    kind: Option<Kind>,
}

/// A column that awaits its decision.
struct Candidate<'a> {
    survey: Survey<'a>,
    wishes: Wishes,
    kind: Kind,
    /// Why to leave it out.
    flaw: Option<Flaw>,
    gaps: Gaps,
}

impl Schema {
    pub fn fit(
        table: &Table,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<(Self, Target), String> {
        notes.extend(table.notes());
        let wishes = wishes(table, choices)?;
        let at = target_index(table, choices, &wishes, notes)?;
        let census = Census::take(table, at, &choices.markers)?;
        let mut candidates = candidates(&census, &wishes, choices);
        let evidence = evidence(table, &candidates);

        let Candidate { wishes, gaps, .. } = candidates.remove(at);
        let by_wish = wishes
            .kind
            .map(|x| if x == Kind::Number { Task::Regression } else { Task::Classification });
        let choices = &Choices { task: choices.task.or(by_wish), ..choices.clone() };
        let target = Target::of_column(&census.target, choices, wishes.keep, &evidence, notes)?;

        // Poor columns are better than none.
        if candidates.iter().all(|x| x.flaw.is_some()) {
            candidates
                .iter_mut()
                .for_each(|x| x.flaw = x.flaw.filter(|x| matches!(x, Flaw::Dropped | Flaw::Empty)));
        }
        if candidates.iter().all(|x| x.flaw.is_some()) {
            return Err(format!("there is no column to predict {} from", quoted(target.name())));
        }
        let mut columns = decide_all(&candidates, &evidence, choices, notes)?;
        columns.insert(at, (target.info(gaps.missing), None));
        // Without a header, only the whole file can show that each line ends with a separator.
        while columns.pop_if(|(info, _)| !table.has_header() && info.kind == Kind::Empty).is_some()
        {
        }
        let dialect = table.dialect().cloned().unwrap_or_default();
        Ok((Self { dialect, markers: choices.markers.clone(), columns }, target))
    }

    /// The rows, and how each column would be read if none were the target.
    pub fn describe(
        table: &Table,
        choices: &Choices,
        notes: &mut Vec<String>,
    ) -> Result<(usize, Vec<ColumnInfo>), String> {
        notes.extend(table.notes());
        let census = Census::take(table, 0, &choices.markers)?;
        let candidates = candidates(&census, &wishes(table, choices)?, choices);
        let columns = decide_all(&candidates, &evidence(table, &candidates), choices, notes)?;
        Ok((census.rows(), columns.into_iter().map(|(info, _)| info).collect()))
    }
}

fn candidates<'a>(census: &'a Census, wishes: &[Wishes], choices: &Choices) -> Vec<Candidate<'a>> {
    let candidate = |(column, &wishes, &gaps): (_, &Wishes, _)| {
        let survey = Survey::of(column);
        let found = wishes.kind.unwrap_or_else(|| survey.kind());
        let is_kept =
            wishes.keep || wishes.kind.is_some() || (choices.keep_numbers && found == Kind::Number);
        let kind = if survey.is_tick() && !is_kept { Kind::Category } else { found };
        let flaw = match wishes.drop {
            true => Some(Flaw::Dropped),
            false => {
                survey.flaw(kind, census.rows()).filter(|&flaw| !is_kept || flaw == Flaw::Empty)
            }
        };
        Candidate { survey, wishes, kind, flaw, gaps }
    };
    (&census.sample.columns, wishes, &census.gaps).into_par_iter().map(candidate).collect()
}

fn evidence(table: &Table, candidates: &[Candidate]) -> Evidence {
    let numeric = candidates.iter().filter(|x| x.kind == Kind::Number);
    Evidence::new(table, numeric.map(|x| x.survey.column))
}

fn decide_all(
    candidates: &[Candidate],
    evidence: &Evidence,
    choices: &Choices,
    notes: &mut Vec<String>,
) -> Result<Vec<(ColumnInfo, Option<Feature>)>, String> {
    let decide = |&Candidate { ref survey, kind, flaw, gaps, .. }: &Candidate| {
        let feature =
            flaw.is_none().then(|| Feature::fit(survey, kind, evidence, !choices.unscaled));
        let feature = feature.transpose().map_err(|reason| format!("{reason}; {MEND}"))?;
        let info = ColumnInfo {
            name: survey.column.name.clone(),
            kind,
            missing: if kind == Kind::Category { gaps.blank } else { gaps.missing },
            usage: if feature.is_some() { Use::Input } else { Use::LeftOut },
            detail: flaw
                .map(|x| x.name().to_owned())
                .or(feature.as_ref().map(Feature::detail))
                .unwrap_or_default(),
        };
        let remark = feature.as_ref().and_then(|feature| remark(survey, feature));
        Ok(((info, feature), remark))
    };
    // Collected whole, so that the error is the first column's and not the quickest's.
    let decided: Vec<Result<_, String>> = candidates.par_iter().map(decide).collect();
    let (columns, remarks): (_, Vec<_>) = decided.into_iter().collect::<Result<_, _>>()?;
    notes.extend(remarks.into_iter().flatten());
    Ok(columns)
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
    Ok(wishes)
}

fn target_index(
    table: &Table,
    choices: &Choices,
    wishes: &[Wishes],
    notes: &mut Vec<String>,
) -> Result<usize, String> {
    if let Some(wanted) = &choices.target {
        return table.find(wanted);
    }
    notes.push("the target is the last column (--target)".to_owned());
    let is_real = |index: usize| {
        table.has_header() || table.head.columns[index].cells().any(|x| !x.is_empty())
    };
    (0..wishes.len())
        .rfind(|&index| !wishes[index].drop && is_real(index))
        .ok_or("every column is dropped".to_owned())
}

/// What looks wrong with a column that is used all the same.
fn remark(Survey { column, .. }: &Survey, feature: &Feature) -> Option<String> {
    match feature {
        Feature::Category { levels } => note_lookalikes(&column.name, levels),
        Feature::Number { notation, .. } => {
            let (value, _) = sentinel(&column.numbers(notation).ok()?)?;
            Some(format!(
                "{} is often {value}, unlike its other values (--na={value} if that means missing)",
                quoted(&column.name)
            ))
        }
        _ => None,
    }
}
