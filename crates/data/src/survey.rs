//! What kind of values a column holds, and whether a model could learn from them.

use std::iter::StepBy;
use std::sync::LazyLock;

use foldhash::{HashMap, HashMapExt};
use serde::{Deserialize, Serialize};

use crate::cell::{identity, is_missing, truth};
use crate::column::Column;
use crate::moment::Moment;
use crate::number::{Spelled, plain};
use crate::sample::MOST_ROWS;

/// So many different values are few enough to be codes.
const FEW: usize = 20;
/// A shorter column that counts up is as likely to be a measurement.
const SHORTEST_COUNTER: usize = 10;
const SHORTEST_SHUFFLED_COUNTER: usize = 50;
const ID_WORDS: [&str; 3] = ["id", "pid", "uid"];
const PANDAS_INDICES: [&str; 3] = ["index", "Unnamed: 0", "__index_level_0__"];

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs, reason = "the names are those that `inspect` shows")]
pub enum Kind {
    Empty,
    Number,
    Boolean,
    /// Perhaps with a time.
    Date,
    Time,
    Category,
}

/// Why a column is left out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flaw {
    Dropped,
    Empty,
    Constant,
    Counter,
    Identifier,
    FreeText,
    Unreadable,
}

impl Flaw {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dropped => "dropped",
            Self::Empty => "empty",
            Self::Constant => "constant",
            Self::Counter => "row counter",
            Self::Identifier => "identifier",
            Self::FreeText => "free text",
            Self::Unreadable => "unreadable",
        }
    }
}

pub struct Survey<'a> {
    pub column: &'a Column,
    /// Of each value that is not missing.
    counts: HashMap<&'a str, usize>,
    present: usize,
    /// Some of a very long column, and otherwise all its cells.
    surveyed: usize,
}

impl<'a> Survey<'a> {
    pub fn of(column: &'a Column) -> Self {
        let mut counts = HashMap::new();
        let cells = spread(column.cells(), column.len());
        for cell in cells.clone().filter(|cell| !is_missing(cell)) {
            *counts.entry(identity(cell)).or_default() += 1;
        }
        Self { column, present: counts.values().sum(), surveyed: cells.count(), counts }
    }

    pub fn kind(&self) -> Kind {
        let unit = LazyLock::new(|| self.unit());
        let is_number = |cell: &str| {
            let has_unit =
                |x: &Spelled| x.has_usual_unit() || (x.unit == *unit && self.counts.len() > FEW);
            plain(cell).is_some()
                || Spelled::new(cell).is_some_and(|x| has_unit(&x) && x.is_number())
        };
        let pair_of_words = self.counts.keys().next().and_then(|cell| Some(truth(cell)?.1));
        if self.counts.is_empty() {
            Kind::Empty
        } else if self.column.is_typed() || self.holds(is_number) {
            Kind::Number
        } else if self
            .counts
            .keys()
            .all(|cell| truth(cell).is_some_and(|x| Some(x.1) == pair_of_words))
        {
            Kind::Boolean
        } else if self.holds(|cell| Moment::read_in_any_order(cell).is_some()) {
            let has_date =
                |cell: &&&str| Moment::read_in_any_order(cell).is_some_and(|x| x.date.is_some());
            // Some times, such as `10.03.04`, could be dates.
            if 2 * self.counts.keys().filter(has_date).count() > self.distinct() {
                Kind::Date
            } else {
                Kind::Time
            }
        } else {
            Kind::Category
        }
    }

    /// The different values that are not missing.
    pub fn distinct(&self) -> usize {
        self.counts.len()
    }

    /// The commonest that the numbers have, if any has one.
    pub fn unit(&self) -> &'a str {
        let mut units: HashMap<_, usize> = HashMap::new();
        let spelled = self.counts.iter().filter(|(cell, _)| plain(cell).is_none());
        for (spelled, count) in
            spelled.filter_map(|(cell, count)| Some((Spelled::new(cell)?, count)))
        {
            *units.entry(spelled.unit).or_default() += count;
        }
        // One `3 approx` among bare numbers is a bad cell.
        let is_common =
            |&(unit, count): &(&str, usize)| !unit.is_empty() && 2 * count > self.present;
        units.into_iter().find(is_common).map_or("", |(unit, _)| unit)
    }

    /// Whether the cells are meant to pass `test`, so that those that fail are mistakes. Many
    /// different failures, or a common one among few values, as in `1, 2, 3, 4+`, are not.
    fn holds(&self, test: impl Fn(&str) -> bool) -> bool {
        let failures: Vec<_> =
            self.counts.iter().filter(|(cell, _)| !test(cell)).map(|x| *x.1).collect();
        let failed: usize = failures.iter().sum();
        let are_codes = self.counts.len() <= FEW && failures.iter().any(|&count| count > 2);
        let are_varied = failures.len() > 3 && failed * 20 > self.present;
        2 * failed < self.present && !are_codes && !are_varied
    }

    /// Whether a cell says only that it is filled, as where `1` or `x` marks some rows.
    pub fn is_tick(&self) -> bool {
        self.counts.len() == 1 && self.present < self.surveyed
    }

    /// Why a column of this kind, in a table of `rows`, would teach a model nothing or mislead it.
    pub fn flaw(&self, kind: Kind, rows: usize) -> Option<Flaw> {
        let variety = self.counts.len() as f64 / self.present as f64;
        let is_varied = |least| self.counts.len() > 2 && variety > least;
        match kind {
            _ if self.counts.is_empty() => Some(Flaw::Empty),
            _ if self.counts.len() == 1 && !self.is_tick() => Some(Flaw::Constant),
            Kind::Category if self.is_prose() => Some(Flaw::FreeText),
            Kind::Category if is_varied(if self.is_named_id() { 0.5 } else { 0.9 }) => {
                Some(Flaw::Identifier)
            }
            Kind::Category if self.counts.values().all(|&count| is_rare(count, self.surveyed)) => {
                Some(Flaw::Identifier)
            }
            Kind::Number if is_varied(0.9) => {
                let cells = self.column.cells().filter(|cell| !is_missing(cell));
                let wholes =
                    cells.map(|cell| identity(cell).parse().ok()).collect::<Option<Vec<_>>>()?;
                let is_unique = self.counts.len() == self.present;
                is_counter(&wholes, rows, is_unique)
                    .then_some(Flaw::Counter)
                    .or(self.is_named_id().then_some(Flaw::Identifier))
            }
            _ => None,
        }
    }

    /// Whether the values are phrases, most of which are rare.
    fn is_prose(&self) -> bool {
        let words: usize = self.counts.keys().map(|cell| cell.split(' ').count()).sum();
        let rare = self.counts.values().filter(|&&count| count <= 2).count();
        self.distinct() > 2 && words >= 4 * self.distinct() && 2 * rare >= self.distinct()
    }

    fn is_named_id(&self) -> bool {
        let name = self.column.name.as_str();
        let is_id = |word: &str| ID_WORDS.iter().any(|id| word.eq_ignore_ascii_case(id));
        let ends_in_camel_case =
            |id| name.strip_suffix(id).is_some_and(|x| x.ends_with(char::is_lowercase));
        name.split(|c: char| !c.is_alphabetic()).any(is_id)
            || ["Id", "ID"].into_iter().any(ends_in_camel_case)
            || PANDAS_INDICES.contains(&name)
    }
}

/// Whether a category has too small a share of the rows to be worth an input in every one.
pub fn is_rare(count: usize, rows: usize) -> bool {
    count * 5000 < rows
}

/// Whether the numbers count the rows, with some gaps, in order or else each once.
fn is_counter(wholes: &[i64], rows: usize, is_unique: bool) -> bool {
    let ends = wholes.iter().min().zip(wholes.iter().max());
    let span = ends.map_or(0, |(least, most)| least.abs_diff(*most)) as f64 / rows as f64;
    let rises = wholes.windows(2).filter(|pair| pair[0] < pair[1]).count();
    let is_sorted = rises.min(wholes.len() - 1 - rises) * 20 < wholes.len();
    (is_sorted && span < 4.0 && wholes.len() >= SHORTEST_COUNTER)
        || (is_unique && span < 2.0 && wholes.len() >= SHORTEST_SHUFFLED_COUNTER)
}

/// A value that comes up again and again, and is far beyond all others or the only negative one, as
/// -999 for "missing" is.
pub fn sentinel(numbers: &[f64]) -> Option<f64> {
    let mut sorted: Vec<_> =
        spread(numbers.iter().copied(), numbers.len()).filter(|x| !x.is_nan()).collect();
    sorted.sort_unstable_by(f64::total_cmp);
    let runs: Vec<_> = sorted.chunk_by(|a, b| a == b).collect();
    let [lowest, second, .., last_but_one, highest] = runs[..] else { return None };
    let ends = [(lowest, second, highest), (highest, last_but_one, lowest)];
    let (run, ..) = ends.into_iter().find(|(run, near, far)| {
        let is_apart =
            (run[0] - near[0]).abs() > (near[0] - far[0]).abs() || (run[0] < 0.0 && near[0] >= 0.0);
        is_apart && run[0] != 0.0 && run.len() >= 3.max(sorted.len() / 200) && runs.len() > 10
    })?;
    Some(run[0])
}

/// Enough of `count` items to judge them by.
fn spread<I: Iterator>(items: I, count: usize) -> StepBy<I> {
    items.step_by(count.div_ceil(MOST_ROWS[1]).max(1))
}
