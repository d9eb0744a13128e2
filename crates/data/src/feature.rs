//! How one column of a table becomes inputs.

use serde::{Deserialize, Serialize};

use crate::cell::{Names, distinct, is_missing, truth};
use crate::column::Column;
use crate::habits::Evidence;
use crate::moment::{DateOrder, Moment};
use crate::number::{Notation, plain};
use crate::survey::{Kind, Survey, is_rare};
use crate::{Choices, Scaling};

/// Rarer categories than the commonest so many get no input of their own.
const MOST_LEVELS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Feature {
    /// One input, and perhaps a second that is 1 where the cell is missing.
    Number { notation: Notation, scaling: Scaling, marks_missing: bool },
    /// One input: 1 or -1.
    Boolean,
    /// An input for each level, which is 1 where the cell is that level.
    Category { levels: Vec<String> },
    /// One input that grows with time, four for the cycles of a date, and two for that of a time.
    Moment { order: Option<DateOrder>, has_date: bool, has_time: bool, scaling: Scaling },
}

/// Fills a feature's inputs, which start as zeros, in each row. It returns the number of cells that
/// had nothing to give.
pub type Encoder<'a> = Box<dyn Fn(&Column, Rows) -> Result<usize, String> + Sync + 'a>;
pub type Rows<'a> = std::slice::ChunksMut<'a, f32>;

impl Feature {
    pub fn fit(
        survey: &Survey,
        kind: Kind,
        evidence: &Evidence,
        choices: &Choices,
    ) -> Result<Self, String> {
        let column = survey.column;
        Ok(match kind {
            Kind::Number => {
                let notation = evidence.fit_notation(survey)?;
                let numbers = column.numbers(&notation)?;
                let scaling = Scaling::of_column(&column.name, &numbers, choices.unscaled)?;
                let marks_missing = choices.mark_missing && numbers.iter().any(|x| x.is_nan());
                Self::Number { notation, scaling, marks_missing }
            }
            Kind::Boolean => Self::Boolean,
            Kind::Date | Kind::Time => {
                let has_date = kind == Kind::Date;
                let order = evidence.date_order(column, None).filter(|_| has_date);
                let moments = moments(column, order, has_date)?;
                let mut present = moments.iter().flatten();
                let scaling = Scaling::fit(present.clone().map(|moment| moment.days()));
                let has_time = present.any(|moment| moment.share_of_day() > 0.0);
                Self::Moment { order, has_date, has_time, scaling }
            }
            Kind::Category | Kind::Empty => Self::Category { levels: commonest(column) },
        })
    }

    pub fn width(&self) -> usize {
        match *self {
            Self::Number { marks_missing, .. } => 1 + usize::from(marks_missing),
            Self::Boolean => 1,
            Self::Category { ref levels } => levels.len(),
            Self::Moment { has_date, has_time, .. } => {
                1 + 4 * usize::from(has_date) + 2 * usize::from(has_time)
            }
        }
    }

    /// What was decided beyond its kind, in a few words.
    pub fn detail(&self) -> String {
        match self {
            Self::Number { notation, .. } => notation.detail(),
            Self::Category { levels } if levels.len() == MOST_LEVELS => {
                format!("the commonest {MOST_LEVELS} levels")
            }
            Self::Category { levels } => format!("{} levels", levels.len()),
            Self::Moment { order: Some(DateOrder::DayFirst), .. } => "day first".to_owned(),
            Self::Moment { order: Some(DateOrder::MonthFirst), .. } => "month first".to_owned(),
            Self::Boolean | Self::Moment { .. } => String::new(),
        }
    }

    /// For a file whose first cells of this feature are `head`.
    pub fn encoder(&self, head: &Column, evidence: &Evidence) -> Encoder<'_> {
        match *self {
            Self::Number { ref notation, scaling, marks_missing } => {
                let notation = evidence.notation(head, notation);
                Box::new(move |column, rows| {
                    encode_numbers(column, &notation, (scaling, marks_missing), rows)
                })
            }
            Self::Boolean => Box::new(encode_truths),
            Self::Category { ref levels } => {
                let (names, unfilled) =
                    (Names::new(levels), levels.iter().position(|x| is_missing(x)));
                Box::new(move |column, rows| {
                    let level =
                        |cell| names.position(cell).or(unfilled.filter(|_| is_missing(cell)));
                    Ok(fill(rows, column.cells().map(level), |row, level| row[level] = 1.0))
                })
            }
            Self::Moment { order, has_date, has_time, scaling } => {
                let order = evidence.date_order(head, order).filter(|_| has_date);
                Box::new(move |column, rows| {
                    Ok(fill(rows, moments(column, order, has_date)?, |row, moment| {
                        let calendar = has_date.then(|| moment.calendar_cycles());
                        let day = has_time.then(|| moment.daily_cycle());
                        let cycles =
                            calendar.into_iter().flatten().chain(day.into_iter().flatten());
                        row[0] = scaling.apply(moment.days());
                        row[1..].iter_mut().zip(cycles).for_each(|(input, value)| *input = value);
                    }))
                })
            }
        }
    }
}

/// Puts each value in its row, and counts those that are absent.
fn fill<T>(
    rows: Rows,
    values: impl IntoIterator<Item = Option<T>>,
    put: impl Fn(&mut [f32], T),
) -> usize {
    let filled = rows.zip(values).map(|(row, value)| value.map(|value| put(row, value)));
    filled.filter(Option::is_none).count()
}

fn encode_numbers(
    column: &Column,
    notation: &Notation,
    (scaling, marks_missing): (Scaling, bool),
    rows: Rows,
) -> Result<usize, String> {
    let mut missing = 0;
    for (index, (row, number)) in rows.zip(column.numbers(notation)?).enumerate() {
        row[0] = scaling.apply(number);
        if row[0].is_infinite() {
            return Err(format!("{}: {number:e} is too large", column.place(index)));
        }
        if marks_missing {
            row[1] = number.is_nan().into();
        }
        missing += usize::from(number.is_nan());
    }
    Ok(missing)
}

fn encode_truths(column: &Column, rows: Rows) -> Result<usize, String> {
    let read = |(row, cell)| match (truth(cell), plain(cell)) {
        (Some((is_true, _)), _) => Ok(Some(is_true)),
        (_, Some(bit @ (0.0 | 1.0))) => Ok(Some(bit == 1.0)),
        _ if is_missing(cell) => Ok(None),
        _ => Err(column.refuse(row, "true or false")),
    };
    let truths = column.cells().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(fill(rows, truths, |row, is_true| row[0] = if is_true { 1.0 } else { -1.0 }))
}

fn moments(
    column: &Column,
    order: Option<DateOrder>,
    has_date: bool,
) -> Result<Vec<Option<Moment>>, String> {
    let read = |(row, cell)| match Moment::read(cell, order) {
        Some(moment) if moment.date.is_some() == has_date => Ok(Some(moment)),
        _ if is_missing(cell) => Ok(None),
        _ if !has_date => Err(column.refuse(row, "a time of day")),
        _ if Moment::read_in_any_order(cell).is_none_or(|x| x.date.is_none()) => {
            Err(column.refuse(row, "a date"))
        }
        _ => Err(match order {
            Some(DateOrder::DayFirst) => {
                column.refuse(row, "a date with its day first (--month-first)")
            }
            Some(DateOrder::MonthFirst) => {
                column.refuse(row, "a date with its month first (--day-first)")
            }
            None => column.refuse(
                row,
                "clear: its day or its month may come first (--day-first, --month-first)",
            ),
        }),
    };
    column.cells().enumerate().map(read).collect()
}

fn commonest(column: &Column) -> Vec<String> {
    let names = distinct(column.cells());
    let common = names.partition_point(|&(_, count)| !is_rare(count, column.len()));
    let mut levels: Vec<_> =
        names.into_iter().take(common.clamp(1, MOST_LEVELS)).map(|x| x.0).collect();
    levels.sort();
    levels
}
