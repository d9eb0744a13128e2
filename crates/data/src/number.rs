//! Numbers as people write them: `1,234.5`, `1.234,5`, `($3)`, `7 %`, `39.1 mm`.

use serde::{Deserialize, Serialize};

const CURRENCIES: [char; 8] = ['$', '€', '£', '¥', '₹', '₩', '₽', '¢'];
/// Between groups of digits, whatever the decimal mark.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
/// So many cells that only one mark can read settle a column's.
const WITNESSES: usize = 100;

/// What `1,234` is not, with no other cell to go by.
pub const DOUBTFUL: &str = "clear: its mark may start a fraction or group thousands (--decimal)";

/// What comes before a fraction. The other one groups thousands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decimal {
    /// `1,234.5`
    #[default]
    Point,
    /// `1.234,5`
    Comma,
}

impl Decimal {
    pub(crate) fn mark(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }

    pub(crate) fn grouper(self) -> char {
        if self == Self::Point { ',' } else { '.' }
    }

    /// The mark that these cells prove, since the other cannot read them.
    pub(crate) fn proved_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let spelled = cells.filter(|cell| cell.contains(['.', ','])).filter_map(Spelled::new);
        let votes =
            spelled.filter_map(|x| match [Self::Point, Self::Comma].map(|mark| x.value(mark)) {
                [Some(_), None] => Some(1),
                [None, Some(_)] => Some(-1),
                _ => None,
            });
        let lead: i32 = votes.take(WITNESSES).reduce(|a, b| a + b)?;
        Some(if lead < 0 { Self::Comma } else { Self::Point })
    }
}

/// How one column's numbers are written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notation {
    pub(crate) decimal: Decimal,
    /// Whether the mark is known well enough to take the other for a separator of thousands.
    pub(crate) is_certain: bool,
    /// A currency, `%` or a word. A cell may leave it out, unless it is `%`.
    pub(crate) unit: String,
}

impl Notation {
    #[inline]
    pub(crate) fn read(&self, cell: &str) -> Option<f64> {
        if self.unit == "%" {
            return self.read_spelled(cell);
        }
        let as_printed = || (self.decimal == Decimal::Point).then(|| plain(cell)).flatten();
        short(cell, self.decimal.mark() as u8)
            .or_else(as_printed)
            .or_else(|| self.read_spelled(cell))
    }

    /// What a cell that cannot be read is not.
    pub(crate) fn expected(&self, cell: &str) -> String {
        match Spelled::new(cell)
            .filter(|x| x.is_number() && (x.has_usual_unit() || !self.unit.is_empty()))
        {
            None => "a finite number".to_owned(),
            Some(x) if x.value(self.decimal).is_none() => {
                format!("a number with the decimal mark `{}` (--decimal)", self.decimal.mark())
            }
            Some(x) if !self.is_certain && x.digits.contains(self.decimal.grouper()) => {
                DOUBTFUL.to_owned()
            }
            Some(_) if self.unit.is_empty() => "a bare number, as the others are".to_owned(),
            Some(_) => format!("a number in `{}`, as the others are", self.unit),
        }
    }

    pub(crate) fn detail(&self) -> String {
        let unit = (!self.unit.is_empty()).then(|| format!("in {}", self.unit));
        let comma = (self.decimal == Decimal::Comma).then(|| "decimal comma".to_owned());
        unit.into_iter().chain(comma).collect::<Vec<_>>().join(", ")
    }

    fn read_spelled(&self, cell: &str) -> Option<f64> {
        let spelled = Spelled::new(cell)?;
        let value = spelled.value(self.decimal)?;
        // Without its sign, 7% might be written 7 or 0.07.
        let may_omit = spelled.unit.is_empty() && (self.unit != "%" || value == 0.0);
        let is_doubtful = !self.is_certain && spelled.digits.contains(self.decimal.grouper());
        ((may_omit || spelled.unit == self.unit) && !is_doubtful).then_some(value)
    }
}

/// The commonest kind of number, with no branch on its length: up to 8 digits and `mark`, and perhaps
/// a minus. Both terms of the quotient are exact, so it is rounded as [`plain`] would round it.
#[inline]
fn short(cell: &str, mark: u8) -> Option<f64> {
    const POWERS: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];
    const ONES: u64 = u64::MAX / 255;
    let is_negative = cell.starts_with('-');
    let bytes = &cell.as_bytes()[usize::from(is_negative)..];
    if bytes.len() > 8 || !bytes.last()?.is_ascii_digit() {
        return None;
    }
    // The last byte is the highest, and a digit becomes its value.
    let word = match (bytes.first_chunk(), bytes.last_chunk()) {
        (Some(&first), Some(&last)) => {
            let [first, last] =
                [first, last].map(|x| u64::from(u32::from_le_bytes(x) ^ 0x3030_3030));
            first << (64 - 8 * bytes.len()) | last << 32
        }
        _ => bytes.iter().fold(0, |word, &byte| word >> 8 | u64::from(byte ^ b'0') << 56),
    };
    let differences = word ^ (ONES * u64::from(mark ^ b'0'));
    let marks = differences.wrapping_sub(ONES) & !differences & (ONES << 7);
    // The digits before the mark move up into its place.
    let through_mark = if marks == 0 { 0 } else { marks ^ (marks - 1) };
    let digits = word & !through_mark | (word << 8) & through_mark;
    if (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    let whole = (fours * 10_000 + (fours >> 32)) as u32;
    let size = f64::from(whole) / POWERS[through_mark.leading_zeros() as usize / 8 % 8];
    Some(f64::from_bits(size.to_bits() | u64::from(is_negative) << 63))
}

/// A finite number as a program would print it.
#[inline]
pub fn plain(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|number: &f64| number.is_finite())
}

/// The cell's number, however it is written, unless that depends on the decimal mark.
pub fn evident(cell: &str) -> Option<f64> {
    short(cell, b'.').or_else(|| plain(cell)).or_else(|| {
        let spelled = Spelled::new(cell).filter(Spelled::has_usual_unit)?;
        match [Decimal::Point, Decimal::Comma].map(|mark| spelled.value(mark)) {
            [Some(a), Some(b)] => (a == b).then_some(a),
            [a, b] => a.or(b),
        }
    })
}

/// A cell taken apart.
pub struct Spelled<'a> {
    is_negative: bool,
    digits: &'a str,
    pub unit: &'a str,
}

impl<'a> Spelled<'a> {
    /// `None` unless a sign, a currency or a unit is all that stands around the digits.
    pub fn new(cell: &'a str) -> Option<Self> {
        let bracketed = cell.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        // As accountants and SAP write a negative number.
        let negated = bracketed.or(cell.strip_suffix('-').filter(|x| x.contains(['.', ','])));
        let cell = negated.unwrap_or(cell);
        let start = cell.find(|c: char| c.is_ascii_digit() || c == '.' || c == ',')?;
        let end = cell.rfind(|c: char| c.is_ascii_digit())? + 1;
        let (before, digits, after) =
            (&cell[..start], cell.get(start..end)?, cell[end..].trim_start());
        let is_sign = |c: char| matches!(c, '-' | '−' | '+');
        let currency = before.trim_matches(|c: char| is_sign(c) || c.is_whitespace());
        let unit = match (currency, after) {
            ("", unit) if !unit.contains(is_sign) => unit,
            (currency, "") if currency.strip_suffix(CURRENCIES).is_some_and(|x| x.len() < 3) => {
                currency
            }
            _ => return None,
        };
        let is_negative = negated.is_some() || before.contains(['-', '−']);
        (before.matches(is_sign).count() < 2).then_some(Self { is_negative, digits, unit })
    }

    pub fn is_number(&self) -> bool {
        self.value(Decimal::Point).or_else(|| self.value(Decimal::Comma)).is_some()
    }

    /// Whether the unit could not be the end of a code, as the `B` of `12B` could.
    pub fn has_usual_unit(&self) -> bool {
        matches!(self.unit, "" | "%") || self.unit.ends_with(CURRENCIES)
    }

    fn value(&self, decimal: Decimal) -> Option<f64> {
        let (whole, fraction) = self.digits.split_once(decimal.mark()).unwrap_or((self.digits, ""));
        let mut groups = whole.split(|c| c == decimal.grouper() || SPACERS.contains(&c));
        let mut number = String::with_capacity(self.digits.len());
        number += groups.next()?;
        if let Some(last) = groups.next_back() {
            // India's groups are of two, but for the last.
            let starts_well = (1..=3).contains(&number.len()) && !number.starts_with('0');
            if !starts_well
                || last.len() != 3
                || groups.clone().any(|x| !(2..=3).contains(&x.len()))
            {
                return None;
            }
            number.extend(groups.chain([last]));
        }
        if !fraction.is_empty() {
            number.extend([".", fraction]);
        }
        plain(&number).map(|size| if self.is_negative { -size } else { size })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Decimal::{Comma, Point};
    use super::*;

    #[test]
    fn spellings_and_their_values() {
        for (cell, decimal, unit, value) in [
            ("1,234.5", Point, "", Some(1234.5)),
            ("1.234,5", Comma, "", Some(1234.5)),
            ("1\u{202f}234,5 €", Comma, "€", Some(1234.5)),
            ("12,34,567", Point, "", Some(1_234_567.0)),
            ("1'000", Point, "", Some(1000.0)),
            ("-,5", Comma, "", Some(-0.5)),
            ("1,5E-03", Comma, "", Some(0.0015)),
            ("−3", Point, "", Some(-3.0)),
            ("($3.50)", Point, "$", Some(-3.5)),
            ("1.234,50-", Comma, "", Some(-1234.5)),
            ("-$3", Point, "$", Some(-3.0)),
            ("3", Point, "$", Some(3.0)),
            ("7 %", Point, "%", Some(7.0)),
            ("39.1 mm", Point, "mm", Some(39.1)),
            ("0.07", Point, "%", None),
            ("3 cm", Point, "mm", None),
            ("€3", Point, "$", None),
            ("1,5", Point, "", None),
            ("0.123", Comma, "", None),
            ("40-49", Point, "", None),
            ("A11", Point, "", None),
            ("inf", Point, "", None),
        ] {
            let notation = Notation { decimal, is_certain: true, unit: unit.to_owned() };
            assert_eq!(notation.read(cell), value, "{cell}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_quick_way_gives_the_same_bits(cell in "-?[0-9]{0,5}[.0-9e/:é-]?[0-9.]?[0-9]{0,4}") {
            if let Some(quick) = short(&cell, b'.') {
                prop_assert_eq!(Some(quick.to_bits()), plain(&cell).map(f64::to_bits));
            }
        }
    }

    #[test]
    fn only_a_cell_with_one_reading_proves_the_mark() {
        let proved = |cells: &[&str]| Decimal::proved_by(cells.iter().copied());
        assert_eq!(proved(&["1,234", "12", "10.03.2004", "a,b"]), None);
        assert_eq!(proved(&["1,234", "0,125"]), Some(Comma));
        assert_eq!(proved(&["1,234", "1,234,567"]), Some(Point));
        assert_eq!(Notation::default().read("1,234"), None);
    }
}
