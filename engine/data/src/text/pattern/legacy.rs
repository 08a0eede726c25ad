//! Patterns as Spark 2 read them, by Java's `SimpleDateFormat`, for `timeParserPolicy=LEGACY`.
//!
//! In reading, a number may have any count of digits, and text after the last field is ignored. `S`
//! is a count of milliseconds, not a fraction. Weeks begin on Sunday, and the first week of a year is
//! the one with its first day. Days before October 1582 are those of the Julian calendar.

use jiff::tz::TimeZone;

use super::fields::{Moment, write_field, write_zone};
use super::zone_names::zone_named;
use super::{DAY_NAMES, Item, MONTH_NAMES};
use crate::Result;
use crate::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use crate::text::write_padded;

const LETTERS: &[u8] = b"GyYMLwWDdFEuaHkKhmsSzZX";
const FIRST_GREGORIAN_DAY: (i32, u32, u32) = (1582, 10, 15);
/// Java's old time zones know no local mean time, and have this instant's offset for earlier times.
const STANDARD_TIME_SINCE: i64 = -25_202 * MICROS_PER_DAY;

/// Who uses a pattern. Spark 2 gave those of JSON, CSV and XML to another formatter than those of the
/// datetime functions. In that one, `S` has as many places of a second as the letter is repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternUsage {
    /// A datetime function, such as `to_date`.
    Function,
    /// A function such as `from_json`. A number past its field's range carries into the next field,
    /// so February 30 is a day in March.
    Record,
    /// A reader or a writer of files. Spark carries there too, but to us such a value is malformed.
    File,
}

#[derive(Clone, Copy, Debug)]
pub struct LegacyRules {
    usage: PatternUsage,
    /// It decides the century of a year of two digits.
    this_year: i32,
}

impl LegacyRules {
    pub fn new(usage: PatternUsage, now: i64) -> Self {
        let (this_year, ..) = calendar::civil_from_days(calendar::split_local(now).0);
        Self { usage, this_year }
    }

    /// How many of the units of the letter `S`, repeated `count` times, make a second.
    fn units_per_second(self, count: usize) -> i64 {
        match self.usage {
            PatternUsage::Function => 1000,
            _ => 10_i64.pow(count.min(9) as u32),
        }
    }
}

pub(super) fn read_items(mut pattern: &[u8]) -> Result<Vec<Item>> {
    let (mut items, mut is_quoted) = (Vec::new(), false);
    while let Some(&byte) = pattern.split_off_first() {
        let more = pattern.iter().take_while(|next| **next == byte).count();
        match byte {
            b'\'' if more > 0 => {
                items.extend(pattern.split_off_first().map(|_| Item::Literal(byte)))
            }
            b'\'' => is_quoted = !is_quoted,
            _ if is_quoted || !byte.is_ascii_alphabetic() => items.push(Item::Literal(byte)),
            _ if !LETTERS.contains(&byte) || byte == b'X' && more >= 3 => {
                return Err(super::invalid(format!(
                    "`{}` means nothing here, and must be quoted",
                    char::from(byte)
                )));
            }
            _ => {
                pattern = &pattern[more..];
                items.push(Item::Field(byte, more + 1));
            }
        }
    }
    match is_quoted {
        true => Err(super::invalid("a quote is not closed")),
        false => Ok(items),
    }
}

/// The days since 1970 of a date, in the calendar that was in use then.
fn hybrid_days(date @ (year, month, day): (i32, u32, u32)) -> i32 {
    if date >= FIRST_GREGORIAN_DAY {
        return calendar::days_from_civil(year, month, day).unwrap_or(0);
    }
    let year = year - i32::from(month <= 2);
    year * 365 + year.div_euclid(4) + ((153 * ((month + 9) % 12) + 2) / 5 + day) as i32 - 719_471
}

/// The week of a day, among those of a period that begins on the day `first`.
fn week_since(first: i32, day: i32) -> u32 {
    ((day - first) as u32 + (calendar::weekday(first) + 1) % 7) / 7 + 1
}

pub(super) fn write(out: &mut Vec<u8>, items: &[Item], moment: &Moment, rules: LegacyRules) {
    let (year, month, day) = moment.date;
    let (days, new_year) = (hybrid_days(moment.date), hybrid_days((year, 1, 1)));
    let saturday = days + 6 - ((calendar::weekday(days) + 1) % 7) as i32;
    let is_in_next_year = saturday >= hybrid_days((year + 1, 1, 1));
    let moment = &Moment {
        days,
        micros: moment.micros.max(STANDARD_TIME_SINCE),
        ..*moment
    };
    for item in items {
        let &Item::Field(letter, count) = item else {
            if let Item::Literal(byte) = item {
                out.push(*byte);
            }
            continue;
        };
        let number = match letter {
            b'y' | b'Y' => {
                let year = year + i32::from(letter == b'Y' && is_in_next_year);
                let of_era = if year < 1 { 1 - year } else { year }.unsigned_abs();
                if count == 2 { of_era % 100 } else { of_era }
            }
            b'w' if is_in_next_year => 1,
            b'w' => week_since(new_year, days),
            b'W' => week_since(hybrid_days((year, month, 1)), days),
            b'D' => (days - new_year) as u32 + 1,
            b'F' => (day - 1) / 7 + 1,
            b'u' => calendar::weekday(days) + 1,
            b'S' => {
                let micros = moment.time_of_day % MICROS_PER_SECOND;
                (micros * rules.units_per_second(count) / MICROS_PER_SECOND) as u32
            }
            b'z' | b'Z' | b'X' => {
                match (letter, count) {
                    // One `X` gives the hours alone.
                    (b'X', 1) => {
                        let start = out.len();
                        write_zone(out, letter, 2, moment);
                        out.truncate(start + 3);
                    }
                    (b'X', _) => write_zone(out, letter, count, moment),
                    (b'z', _) => write_zone(out, letter, count.min(4), moment),
                    _ => write_zone(out, letter, 1, moment),
                }
                continue;
            }
            _ => {
                let count = match letter {
                    b'G' => 1,
                    b'M' | b'L' | b'E' => count.min(4),
                    _ => count,
                };
                write_field(out, letter, count, moment);
                continue;
            }
        };
        write_padded(out, number.into(), count);
    }
}

/// The fields that have been read, by their letters. That of `S` is in microseconds.
struct Fields {
    numbers: [Option<i64>; 128],
    zone: Option<TimeZone>,
    offset: Option<i64>,
}

pub(super) fn parse(
    items: &[Item],
    mut text: &[u8],
    zone: &TimeZone,
    rules: LegacyRules,
) -> Option<i64> {
    let mut fields = Fields {
        numbers: [None; 128],
        zone: None,
        offset: None,
    };
    for (at, item) in items.iter().enumerate() {
        match *item {
            Item::Field(letter, count) => {
                while text.first().is_some_and(|it| matches!(it, b' ' | b'\t')) {
                    text = &text[1..];
                }
                // A number is limited to its letters' count only where another field follows directly.
                let is_followed = matches!(items.get(at + 1), Some(Item::Field(..)));
                fields.read(&mut text, letter, count, is_followed, rules)?;
            }
            Item::Literal(byte) => text = text.strip_prefix(&[byte])?,
            Item::Optional(_) => return None,
        }
    }
    let carries = rules.usage == PatternUsage::Record;
    let local = match carries {
        true => fields.carried_local()?,
        false => fields.local()?,
    };
    if let Some(offset) = fields.offset {
        return Some(local - offset * MICROS_PER_SECOND);
    }
    let zone = fields.zone.as_ref().unwrap_or(zone);
    // Of an hour that the clocks repeat, Java takes the second. One that they skip is invalid.
    let later = calendar::offset_at(
        calendar::from_local(local, zone).saturating_add(MICROS_PER_DAY),
        zone,
    );
    let instant = calendar::from_local_preferring(local, zone, Some(later));
    (carries || calendar::to_local(instant, zone) == local).then_some(instant)
}

/// Takes one of the names, in full or by its first three letters, and gives its position.
fn take_name(text: &mut &[u8], names: &[&str]) -> Option<i64> {
    let spellings = [usize::MAX, 3].into_iter().flat_map(|most| {
        (0..)
            .zip(names)
            .map(move |(at, name)| (at, &name[..name.len().min(most)]))
    });
    let mut found = spellings.filter(|(_, name)| {
        text.get(..name.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(name.as_bytes()))
    });
    let (position, name) = found.next()?;
    *text = &text[name.len()..];
    Some(position)
}

fn take_number(text: &mut &[u8], most_digits: usize) -> Option<(i64, usize)> {
    let digits = text
        .iter()
        .take(most_digits)
        .take_while(|it| it.is_ascii_digit())
        .count();
    let number = str::from_utf8(text.split_off(..digits)?)
        .ok()?
        .parse::<i32>()
        .ok()?;
    Some((number.into(), digits))
}

/// `+hh`, `+hhmm` or `+hh:mm`, in seconds.
fn take_offset(text: &mut &[u8], has_minutes: bool, has_colon: bool) -> Option<i64> {
    let sign = [b'-', 0, b'+']
        .iter()
        .position(|it| Some(it) == text.first())
        .filter(|it| *it != 1)? as i64
        - 1;
    *text = &text[1..];
    let (hours, _) = take_number(text, 2)
        .filter(|(hours, digits)| *hours < 24 && (*digits == 2 || has_colon))?;
    if has_colon {
        *text = text.strip_prefix(b":")?;
    }
    let minutes = if has_minutes {
        take_number(text, 2).filter(|it| it.0 < 60 && it.1 == 2)?.0
    } else {
        0
    };
    Some(sign * (hours * 3600 + minutes * 60))
}

impl Fields {
    fn read(
        &mut self,
        text: &mut &[u8],
        letter: u8,
        count: usize,
        is_followed: bool,
        rules: LegacyRules,
    ) -> Option<()> {
        let number = match (letter, count) {
            (b'G', _) => take_name(text, &["BC", "AD"])?,
            (b'a', _) => take_name(text, &["AM", "PM"])?,
            (b'E', _) => take_name(text, &DAY_NAMES)?,
            (b'M' | b'L', 3..) => take_name(text, &MONTH_NAMES)? + 1,
            (b'X' | b'z' | b'Z', _) => return self.read_zone(text, letter, count),
            _ => match take_number(text, if is_followed { count } else { usize::MAX })? {
                (year, 2) if letter == b'y' && count <= 2 => {
                    let earliest = i64::from(rules.this_year) - 80;
                    earliest + (year - earliest).rem_euclid(100)
                }
                (units, _) if letter == b'S' => {
                    units * MICROS_PER_SECOND / rules.units_per_second(count)
                }
                (number, _) => number,
            },
        };
        self.numbers[usize::from(if letter == b'L' { b'M' } else { letter })] = Some(number);
        Some(())
    }

    fn read_zone(&mut self, text: &mut &[u8], letter: u8, count: usize) -> Option<()> {
        self.offset = match (letter, *text) {
            (b'X', [b'Z', rest @ ..]) => {
                *text = rest;
                Some(0)
            }
            (b'X', _) => Some(take_offset(text, count > 1, count == 3)?),
            (_, [b'+' | b'-', ..]) => Some(take_offset(text, true, false)?),
            (_, [b'G', b'M', b'T', b'+' | b'-', ..]) => {
                *text = &text[3..];
                Some(take_offset(text, true, true)?)
            }
            _ => {
                let letters = text
                    .iter()
                    .take_while(|it| it.is_ascii_alphabetic())
                    .count();
                let name = str::from_utf8(text.split_off(..letters)?).ok()?;
                self.zone =
                    Some(crate::text::parse_time_zone(zone_named(name).unwrap_or(name)).ok()?);
                None
            }
        };
        Some(())
    }

    /// The time, where a number past its field's range carries into the next field.
    fn carried_local(&self) -> Option<i64> {
        let given = |letter: u8| self.numbers[usize::from(letter)];
        let year = match (given(b'G'), given(b'y').unwrap_or(1970)) {
            (Some(0), of_era) => 1 - of_era,
            (_, year) => year,
        };
        let (month, day) = match given(b'D') {
            Some(ordinal) => (1, ordinal),
            None => (given(b'M').unwrap_or(1), given(b'd').unwrap_or(1)),
        };
        let first = calendar::add_months(0, (year - 1970) * 12 + month - 1)?;
        let zero_for = |letter, last| given(letter).map(|it| if it == last { 0 } else { it });
        let of_half = given(b'K').or(zero_for(b'h', 12)).unwrap_or(0);
        let hour =
            (given(b'H').or(zero_for(b'k', 24))).unwrap_or(of_half + 12 * given(b'a').unwrap_or(0));
        let hours = (i64::from(first) + day - 1) * 24 + hour;
        let seconds = (hours * 60 + given(b'm').unwrap_or(0)) * 60 + given(b's').unwrap_or(0);
        (seconds.checked_mul(MICROS_PER_SECOND)?).checked_add(given(b'S').unwrap_or(0))
    }

    /// Gives `None` for a field out of its range, or one that contradicts the others.
    fn local(&self) -> Option<i64> {
        let given = |letter: u8| self.numbers[usize::from(letter)];
        let within = |letter, range: std::ops::RangeInclusive<i64>| match given(letter) {
            Some(number) => range.contains(&number).then_some(Some(number)),
            None => Some(None),
        };
        let of_era = within(b'y', 1..=290_000)?.unwrap_or(1970) as i32;
        let year = if given(b'G') == Some(0) {
            1 - of_era
        } else {
            of_era
        };
        let (month, day) = (within(b'M', 1..=12)?, within(b'd', 1..=31)?);
        let days = match within(b'D', 1..=366)? {
            Some(ordinal) => calendar::days_from_civil(year, 1, 1)? + ordinal as i32 - 1,
            None => {
                calendar::days_from_civil(year, month.unwrap_or(1) as u32, day.unwrap_or(1) as u32)?
            }
        };
        let date = calendar::civil_from_days(days);
        let agrees = |given: Option<i64>, found: u32| given.is_none_or(|it| it == i64::from(found));
        let is_consistent = date.0 == year
            && agrees(month, date.1)
            && agrees(day, date.2)
            && agrees(given(b'E'), calendar::weekday(hybrid_days(date)))
            && !((1582, 10, 5)..FIRST_GREGORIAN_DAY).contains(&date);
        let of_day = within(b'H', 0..=23)?.or(within(b'k', 1..=24)?.map(|it| it % 24));
        let of_half = within(b'K', 0..=11)?.or(within(b'h', 1..=12)?.map(|it| it % 12));
        let hour = of_day.unwrap_or(of_half.unwrap_or(0) + 12 * given(b'a').unwrap_or(0));
        (is_consistent
            && agrees(given(b'a'), hour as u32 / 12)
            && agrees(of_half, hour as u32 % 12))
        .then_some(())?;
        let seconds = hour * 3600
            + within(b'm', 0..=59)?.unwrap_or(0) * 60
            + within(b's', 0..=59)?.unwrap_or(0);
        calendar::join_local(
            days,
            seconds * MICROS_PER_SECOND + within(b'S', 0..=MICROS_PER_SECOND - 1)?.unwrap_or(0),
        )
    }
}
