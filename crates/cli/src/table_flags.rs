//! The flags that override what is found out about a table.

use clap::Args;
use rushlight_data::{Choices, DateOrder, Decimal, Habits, Reading, Source, Task};

use crate::flags::one_of;

#[derive(Args, Clone)]
#[command(next_help_heading = "Columns")]
pub struct ColumnFlags {
    /// The column to predict, by name or position from 1 [default: the last]
    #[arg(long, value_name = "COL")]
    target: Option<String>,
    /// [default: guessed from the target, and stated]
    #[arg(long, value_parser = one_of([("classification", Task::Classification), ("regression", Task::Regression)]))]
    task: Option<Task>,
    /// A column that says how much each row counts, in training and in scores
    #[arg(long, value_name = "COL")]
    weight: Option<String>,
    /// Leave a column out; may be repeated
    #[arg(long, value_name = "COL")]
    drop: Vec<String>,
    /// Use a column that would be left out or refused; may be repeated
    #[arg(long, value_name = "COL")]
    keep: Vec<String>,
    /// Read a column as categories; may be repeated
    #[arg(long, value_name = "COL")]
    categorical: Vec<String>,
    /// Read a column as numbers; may be repeated
    #[arg(long, value_name = "COL")]
    numeric: Vec<String>,
    /// A further spelling of a missing value; may be repeated
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    na: Vec<String>,
    /// Feed every column of numbers as it is
    #[arg(long)]
    no_scale: bool,
}

impl ColumnFlags {
    pub fn choices(&self, source: &Source) -> Choices {
        let Self { target, task, weight, drop, keep, categorical, numeric, na, no_scale } =
            self.clone();
        Choices {
            target: target.or(source.usual_target().map(str::to_owned)),
            task,
            weight,
            drop,
            keep,
            keep_numbers: no_scale,
            mark_missing: false,
            categorical,
            numeric,
            markers: na,
            unscaled: no_scale,
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Text files (each is found out unless given)")]
pub struct TextFlags {
    /// What separates cells: one character, tab or space
    #[arg(long, value_name = "C", value_parser = character)]
    delimiter: Option<u8>,
    /// What encloses a cell that may hold anything
    #[arg(long, value_name = "C", value_parser = character)]
    quote: Option<u8>,
    /// Such as utf-8, windows-1252 or shift_jis
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// The lines above the table
    #[arg(long, value_name = "N")]
    skip_lines: Option<u64>,
    /// The table's first line names the columns
    #[arg(long, conflicts_with = "no_header")]
    header: bool,
    /// The table's first line is data
    #[arg(long)]
    no_header: bool,
    /// The mark before a fraction
    #[arg(long, value_name = "MARK", value_parser = one_of([("point", Decimal::Point), ("comma", Decimal::Comma)]))]
    decimal: Option<Decimal>,
    /// 01/02/2024 is in February
    #[arg(long, conflicts_with = "month_first")]
    day_first: bool,
    /// 01/02/2024 is in January
    #[arg(long)]
    month_first: bool,
}

impl TextFlags {
    pub fn reading(&self) -> Reading {
        let month_first = self.month_first.then_some(DateOrder::MonthFirst);
        let date_order = self.day_first.then_some(DateOrder::DayFirst).or(month_first);
        Reading {
            delimiter: self.delimiter,
            quote: self.quote,
            encoding: self.encoding.clone(),
            skip_lines: self.skip_lines,
            header: (self.header || self.no_header).then_some(self.header),
            habits: Habits { decimal: self.decimal, date_order },
            ..Reading::default()
        }
    }
}

fn character(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        &[character] if !matches!(character, b'\r' | b'\n') => Ok(character),
        _ => Err("expected one ASCII character, tab or space"),
    }
}
