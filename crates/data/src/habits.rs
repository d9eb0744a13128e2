//! How one file writes its numbers and dates, where a cell alone cannot tell.

use crate::cell::is_missing;
use crate::column::Column;
use crate::moment::{DateOrder, Moment};
use crate::number::{DOUBTFUL, Decimal, Notation};
use crate::survey::Survey;
use crate::table::Table;

/// What the user has said about a file's numbers and dates.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// The mark before a fraction.
    pub decimal: Option<Decimal>,
    /// How to read `01/02/2024`.
    pub date_order: Option<DateOrder>,
}

/// The user's word, and what the file itself proves.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    given: Habits,
    /// The mark of all the columns that prove one.
    common_mark: Option<Decimal>,
    /// Semicolons come from places where a point may separate thousands.
    has_semicolons: bool,
}

impl Evidence {
    /// From some rows of the table's `columns` of numbers.
    pub fn new<'a>(table: &Table, columns: impl Iterator<Item = &'a Column>) -> Self {
        let mut marks = columns.filter_map(proved_mark);
        let first = marks.next();
        Self {
            given: table.habits,
            common_mark: first.filter(|&first| marks.all(|mark| mark == first)),
            has_semicolons: table.dialect().is_some_and(|dialect| dialect.delimiter == ';'),
        }
    }

    pub fn fit_notation(&self, survey: &Survey) -> Result<Notation, String> {
        let (column, unit) = (survey.column, survey.unit().to_owned());
        let notation = self.notation(column, &Notation { unit, ..Notation::default() });
        let is_doubtful = |cell: &str| cell.contains('.') && !is_missing(cell);
        match (self.has_semicolons && !notation.is_certain)
            .then(|| column.cells().position(is_doubtful))
        {
            Some(Some(row)) => Err(column.refuse(row, DOUBTFUL)),
            _ => Ok(notation),
        }
    }

    /// `usual`, unless the file is known to differ.
    pub fn notation(&self, column: &Column, usual: &Notation) -> Notation {
        match self.given.decimal.or_else(|| proved_mark(column)).or(self.common_mark) {
            _ if column.is_typed() => usual.clone(),
            Some(decimal) => Notation { decimal, is_certain: true, ..usual.clone() },
            None => usual.clone(),
        }
    }

    /// `None` if nothing settles it, or the column has no date that needs it.
    pub fn date_order(&self, column: &Column, usual: Option<DateOrder>) -> Option<DateOrder> {
        let votes = column.cells().filter(|cell| !is_missing(cell)).map(|cell| {
            let [day_first, month_first] = DateOrder::BOTH
                .map(|x| Moment::read(cell, Some(x)).is_some_and(|x| x.date.is_some()));
            i64::from(day_first) - i64::from(month_first)
        });
        let proved = || {
            let lead = votes.filter(|&vote| vote != 0).reduce(|a, b| a + b)?;
            Some(if lead < 0 { DateOrder::MonthFirst } else { DateOrder::DayFirst })
        };
        self.given.date_order.or(usual).or_else(proved)
    }
}

fn proved_mark(column: &Column) -> Option<Decimal> {
    if column.is_typed() { None } else { Decimal::proved_by(column.cells()) }
}
