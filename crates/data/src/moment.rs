//! Dates, times of day, and both together.

use std::f64::consts::TAU;

use jiff::civil::{Date, Time, date};
use jiff::fmt::strtime;
use serde::{Deserialize, Serialize};

const CLOCKS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H.%M.%S"];
/// As in POSIX, the two-digit years from this one on are of the 1900s.
const FIRST_OLD_YEAR: i16 = 69;

/// How to read a date such as `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    /// As the first of February.
    DayFirst,
    /// As the second of January.
    MonthFirst,
}

impl DateOrder {
    pub(crate) const BOTH: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
}

/// At least one of a date and a time. A time zone is ignored, since it is the local hour that matters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    pub date: Option<Date>,
    pub time: Option<Time>,
}

impl Moment {
    /// Without an `order`, only dates that start with the year or name their month are read.
    pub fn read(cell: &str, order: Option<DateOrder>) -> Option<Self> {
        let Some(colon) = cell.find(':') else {
            let time = || read_time(cell).filter(|_| cell.len() >= "9.00.00".len());
            let alone = || Some(Self { date: None, time: Some(time()?) });
            return read_date(cell, order)
                .map(|date| Self { date: Some(date), time: None })
                .or_else(alone);
        };
        let day = cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
        let time = Some(read_time(&cell[day.len()..])?);
        match day.trim_end_matches([' ', 'T', ',']) {
            "" => Some(Self { date: None, time }),
            day => Some(Self { date: Some(read_date(day, order)?), time }),
        }
    }

    pub fn read_in_any_order(cell: &str) -> Option<Self> {
        DateOrder::BOTH.into_iter().find_map(|order| Self::read(cell, Some(order)))
    }

    /// Since the start of 1970 or, without a date, of the day.
    pub fn days(self) -> f64 {
        let whole = self.date.map_or(0, |day| day.duration_since(date(1970, 1, 1)).as_hours() / 24);
        whole as f64 + self.share_of_day()
    }

    /// Its places in the year and in the week, each as a point on a circle.
    pub fn calendar_cycles(self) -> [f32; 4] {
        let Some(date) = self.date else { return [0.0; 4] };
        let [a, b] = on_circle(f64::from(date.day_of_year()) / f64::from(date.days_in_year()));
        let [c, d] = on_circle(f64::from(date.weekday().to_monday_zero_offset()) / 7.0);
        [a, b, c, d]
    }

    pub fn daily_cycle(self) -> [f32; 2] {
        on_circle(self.share_of_day())
    }

    pub fn share_of_day(self) -> f64 {
        self.time.map_or(0.0, |time| time.duration_since(Time::MIN).as_secs_f64() / 86_400.0)
    }
}

fn on_circle(turns: f64) -> [f32; 2] {
    let (sine, cosine) = (turns * TAU).sin_cos();
    [sine as f32, cosine as f32]
}

fn read_time(text: &str) -> Option<Time> {
    let local = text.split(['+', '-', 'Z']).next()?.trim_end_matches("UTC").trim_end();
    CLOCKS.iter().find_map(|clock| Time::strptime(clock, local).ok())
}

fn read_date(text: &str, order: Option<DateOrder>) -> Option<Date> {
    let mut parts = text.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let [first, second, third, beyond] = [(); 4].map(|()| parts.next());
    let (first, second) = (first?, second?);
    let is_word = |part: &str| part.starts_with(char::is_alphabetic);
    let (year, month, day) = match (third, beyond) {
        (None, _) if first.len() == 4 && second.len() == 2 && text.contains('-') => {
            (first, second, "1")
        }
        (Some(day), None) if first.len() == 4 && !is_word(first) => (first, second, day),
        (Some(year), None) if is_word(first) => (year, first, second),
        (Some(year), None) if is_word(second) => (year, second, first),
        // `1.2.10` is a version.
        (Some(_), None) if text.contains(['.', ' ']) && text.len() < 8 => return None,
        (Some(year), None) if order? == DateOrder::DayFirst => (year, second, first),
        (Some(year), None) => (year, first, second),
        _ => return None,
    };
    let year = match (year.len(), year.parse().ok()?) {
        (4, year) => year,
        (2, year) => year + if year < FIRST_OLD_YEAR { 2000 } else { 1900 },
        _ => return None,
    };
    let named = || ["%B", "%b"].iter().find_map(|form| strtime::parse(form, month).ok()?.month());
    Date::new(year, month.parse().ok().or_else(named)?, day.parse().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::DateOrder::{DayFirst, MonthFirst};
    use super::*;

    #[test]
    fn spellings_of_one_moment() {
        let days = |cell, order| Moment::read(cell, order).map(Moment::days);
        for cell in ["2004-03-10", "2004/3/10", "10 March 2004", "Mar 10, 2004", "10-mar-04"] {
            assert_eq!(days(cell, None), Some(12_487.0), "{cell}");
        }
        for (cell, order) in
            [("10/03/2004", DayFirst), ("10.03.2004", DayFirst), ("3/10/04", MonthFirst)]
        {
            assert_eq!(
                (days(cell, Some(order)), days(cell, None)),
                (Some(12_487.0), None),
                "{cell}"
            );
        }
        for cell in
            ["2004-03-10T18:00:00.000Z", "2004-03-10 18:00:00-05:00", "Mar 10, 2004, 6:00 PM"]
        {
            assert_eq!(days(cell, None), Some(12_487.75), "{cell}");
        }
        for cell in ["18:00", "18.00.00", "6:00:00 pm"] {
            assert_eq!(days(cell, Some(DayFirst)), Some(0.75), "{cell}");
        }
        for cell in ["2004-02-30", "40-49", "25:00", "2004", "1.2.10", "May"] {
            assert_eq!(days(cell, Some(DayFirst)), None, "{cell}");
        }
    }
}
