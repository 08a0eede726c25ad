//! Reading a time by a pattern. All the text must match, and each field must be in its range.

use jiff::tz::TimeZone;

use super::zone_names::zone_named;
use super::{DAY_NAMES, DatetimePattern, Item, MONTH_NAMES};
use crate::calendar::{self, MICROS_PER_SECOND};
use crate::text::zone::fixed;

/// No zone has a longer id or name.
const LONGEST_ZONE_NAME: usize = 40;

/// The fields that have been parsed so far.
#[derive(Clone, Default)]
struct Fields {
    year: Option<i32>,
    is_before_christ: Option<bool>,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    hour: Option<u32>,
    hour_of_half_day: Option<u32>,
    half_day: Option<u32>,
    minute: Option<u32>,
    second: Option<u32>,
    nanos: Option<u32>,
    /// In seconds ahead of UTC. A named zone wins over it.
    offset: Option<i32>,
    zone: Option<TimeZone>,
}

impl DatetimePattern {
    pub fn parse_date(&self, text: &[u8]) -> Option<i32> {
        if let Some(local) = self.parse_fixed(text) {
            return Some(calendar::split_local(local).0);
        }
        if self.legacy.is_some() {
            return Some(calendar::split_local(self.parse_timestamp(text, &TimeZone::UTC)?).0);
        }
        let fields = self.read(text)?;
        fields.hour_of_day().and(fields.days())
    }

    /// `zone` applies unless the text names its own.
    pub fn parse_timestamp(&self, text: &[u8], zone: &TimeZone) -> Option<i64> {
        if let Some(rules) = self.legacy {
            return super::legacy::parse(&self.items, text, zone, rules);
        }
        if let Some(local) = self.parse_fixed(text) {
            return Some(calendar::from_local(local, zone));
        }
        let fields = self.read(text)?;
        let local = fields.local()?;
        Some(match (&fields.zone, fields.offset) {
            (Some(own), _) => calendar::from_local(local, own),
            (None, Some(offset)) => local.saturating_sub(i64::from(offset) * MICROS_PER_SECOND),
            (None, None) => calendar::from_local(local, zone),
        })
    }

    /// For a field of JSON or CSV, where a zone in the text makes it invalid.
    pub fn parse_zoneless_timestamp(&self, text: &[u8]) -> Option<i64> {
        if let Some(local) = self.parse_fixed(text) {
            return Some(local);
        }
        let fields = self.read(text)?;
        (fields.zone.is_none() && fields.offset.is_none()).then_some(fields.local()?)
    }

    /// A zone in the text is ignored.
    pub fn parse_timestamp_ntz(&self, text: &[u8]) -> Option<i64> {
        self.parse_fixed(text).or_else(|| self.read(text)?.local())
    }

    /// The local time of a text whose fields all have their full widths, and which has no zone. Gives
    /// `None` for any other text, which may still be valid.
    #[inline]
    pub fn parse_fixed(&self, text: &[u8]) -> Option<i64> {
        self.layout.as_ref()?.parse(text)
    }

    fn read(&self, mut text: &[u8]) -> Option<Fields> {
        let mut fields = Fields::default();
        fields.read_items(&self.items, &mut text)?;
        // The years of an era are counted from 1.
        let is_in_era = !self.has_era || fields.year.is_none_or(|year| year >= 1);
        (text.is_empty() && is_in_era).then_some(fields)
    }
}

/// The fewest and the most digits of a field, if it is a number.
fn digits_of(item: &Item) -> Option<(usize, usize)> {
    match *item {
        Item::Field(b'y', 2) => Some((2, 2)),
        Item::Field(b'y', count) => Some((count, 9)),
        Item::Field(b'S', count) => Some((1, count)),
        Item::Field(b'D', count) if count > 1 => Some((count, 3)),
        Item::Field(
            b'M' | b'L' | b'd' | b'D' | b'H' | b'h' | b'K' | b'k' | b'm' | b's',
            count @ ..=2,
        ) => Some((count, if count == 1 { 9 } else { 2 })),
        _ => None,
    }
}

fn count_digits(text: &[u8]) -> usize {
    text.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

fn take_digits(text: &mut &[u8], count: usize) -> Option<u32> {
    let append = |number, digit: &u8| Some(number * 10 + char::from(*digit).to_digit(10)?);
    text.split_off(..count)?.iter().try_fold(0, append)
}

fn take_word(text: &mut &[u8], word: &[u8]) -> bool {
    let is_next = text
        .get(..word.len())
        .is_some_and(|next| next.eq_ignore_ascii_case(word));
    is_next && text.split_off(..word.len()).is_some()
}

/// Which of the names comes next, whole or as its first three letters.
fn take_name(text: &mut &[u8], names: &[&str], is_whole: bool) -> Option<u32> {
    let length = |name: &str| if is_whole { name.len() } else { 3 };
    let index = names
        .iter()
        .position(|name| take_word(text, &name.as_bytes()[..length(name)]))?;
    Some(index as u32)
}

/// A field that is given twice must agree with itself.
fn set<T: PartialEq + Copy>(field: &mut Option<T>, value: T) -> Option<()> {
    (*field.get_or_insert(value) == value).then_some(())
}

impl Fields {
    fn read_items(&mut self, items: &[Item], text: &mut &[u8]) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            match (item, digits_of(item)) {
                (Item::Literal(byte), _) => take_word(text, &[*byte]).then_some(())?,
                (Item::Optional(items), _) => {
                    let (mut fields, mut rest) = (self.clone(), *text);
                    if fields.read_items(items, &mut rest).is_some() {
                        (*self, *text) = (fields, rest);
                    }
                }
                (&Item::Field(letter, count), Some(digits)) => {
                    self.read_number(letter, count, digits, &items[index + 1..], text)?;
                }
                (&Item::Field(letter, count), None) => self.read_word(letter, count, text)?,
            }
        }
        Some(())
    }

    fn read_number(
        &mut self,
        letter: u8,
        count: usize,
        (fewest, most): (usize, usize),
        later: &[Item],
        text: &mut &[u8],
    ) -> Option<()> {
        let may_have_sign = letter == b'y' && count != 2;
        let is_negative = may_have_sign && take_word(text, b"-");
        let is_signed = is_negative || may_have_sign && count >= 4 && take_word(text, b"+");
        // Numbers of fixed width that follow with nothing between keep the digits that they need.
        let widths = later.iter().map_while(digits_of);
        let kept = widths
            .map_while(|(fewest, most)| (fewest == most).then_some(most))
            .sum();
        let taken = count_digits(text).saturating_sub(kept).clamp(fewest, most);
        if may_have_sign && count >= 4 && taken > count && !is_signed {
            return None;
        }
        let number = take_digits(text, taken)?;
        let within = |least, greatest| (least..=greatest).contains(&number).then_some(number);
        match letter {
            b'y' if count == 2 => set(&mut self.year, 2000 + number as i32),
            b'y' if is_negative => set(&mut self.year, -(number as i32)),
            b'y' => set(&mut self.year, number as i32),
            b'M' | b'L' => set(&mut self.month, number),
            b'd' => set(&mut self.day, number),
            b'D' => set(&mut self.day_of_year, within(1, 366)?),
            b'H' => set(&mut self.hour, within(0, 23)?),
            b'k' => set(&mut self.hour, within(1, 24)? % 24),
            b'K' => set(&mut self.hour_of_half_day, within(0, 11)?),
            b'h' => set(&mut self.hour_of_half_day, within(1, 12)? % 12),
            b'm' => set(&mut self.minute, within(0, 59)?),
            b's' => set(&mut self.second, within(0, 59)?),
            _ => set(&mut self.nanos, number * 10u32.pow(9 - taken as u32)),
        }
    }

    fn read_word(&mut self, letter: u8, count: usize, text: &mut &[u8]) -> Option<()> {
        match letter {
            b'M' | b'L' => set(
                &mut self.month,
                take_name(text, &MONTH_NAMES, count == 4)? + 1,
            )?,
            b'E' => _ = take_name(text, &DAY_NAMES, count == 4)?,
            b'a' => set(&mut self.half_day, take_name(text, &["AM", "PM"], true)?)?,
            b'G' => {
                let eras = if count == 4 {
                    ["Before Christ", "Anno Domini"]
                } else {
                    ["BC", "AD"]
                };
                set(
                    &mut self.is_before_christ,
                    take_name(text, &eras, true)? == 0,
                )?;
            }
            b'V' | b'z' => self.zone = Some(take_zone(text, letter == b'z')?),
            b'O' | b'X' | b'x' | b'Z' => {
                let offset = take_offset(text, letter, count)?;
                fixed(offset).and(set(&mut self.offset, offset))?;
            }
            _ => return None,
        }
        Some(())
    }

    fn days(&self) -> Option<i32> {
        let year = self.year.unwrap_or(1970);
        let year = if self.is_before_christ == Some(true) {
            1 - year
        } else {
            year
        };
        let Some(day_of_year) = self.day_of_year else {
            return calendar::days_from_civil(year, self.month.unwrap_or(1), self.day.unwrap_or(1));
        };
        let days = calendar::days_from_civil(year, 1, 1)?.checked_add(day_of_year as i32 - 1)?;

        let (found_year, month, day) = calendar::civil_from_days(days);
        let agrees = |given: Option<u32>, found| given.is_none_or(|given| given == found);
        (found_year == year && agrees(self.month, month) && agrees(self.day, day)).then_some(days)
    }

    /// `None` if the fields that give the hour disagree.
    fn hour_of_day(&self) -> Option<u32> {
        let Some(hour) = self.hour else {
            return Some(self.half_day.unwrap_or(0) * 12 + self.hour_of_half_day.unwrap_or(0));
        };
        let agrees = self.half_day.is_none_or(|half| half == hour / 12)
            && self.hour_of_half_day.is_none_or(|it| it == hour % 12);
        agrees.then_some(hour)
    }

    fn local(&self) -> Option<i64> {
        let hour = self.hour_of_day()?;
        let seconds = hour * 3600 + self.minute.unwrap_or(0) * 60 + self.second.unwrap_or(0);
        let time =
            i64::from(seconds) * MICROS_PER_SECOND + i64::from(self.nanos.unwrap_or(0) / 1000);
        calendar::join_local(self.days()?, time)
    }
}

/// An offset, perhaps after `UTC` or `GMT`; or else the longest zone id, or with `takes_names` short
/// name, that the text starts with.
fn take_zone(text: &mut &[u8], takes_names: bool) -> Option<TimeZone> {
    let has_prefix = take_name(text, &["UTC", "GMT", "UT"], true).is_some();
    if let [b'+' | b'-', ..] = text {
        let mut rest = *text;
        if let Some(offset) = take_offset(&mut rest, b'x', 5) {
            *text = rest;
            return fixed(offset);
        }
    }
    if has_prefix {
        // `GMT0` is an id of its own.
        take_word(text, b"0");
        return Some(TimeZone::UTC);
    }
    let is_in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
    let longest = text.iter().take(LONGEST_ZONE_NAME).take_while(is_in_name);
    let (length, zone) = (1..=longest.count()).rev().find_map(|length| {
        let name = str::from_utf8(&text[..length]).ok()?;
        let zone = match (name, zone_named(name).filter(|_| takes_names)) {
            (_, Some(id)) => TimeZone::get(id).ok()?,
            ("Z" | "z", _) => TimeZone::UTC,
            // The zone database has these ids, and Java does not.
            ("EST" | "HST" | "MST", _) => return None,
            _ => TimeZone::get(name).ok()?,
        };
        Some((length, zone))
    })?;
    *text = &text[length..];
    Some(zone)
}

/// The seconds ahead of UTC.
fn take_offset(text: &mut &[u8], letter: u8, count: usize) -> Option<i32> {
    let is_localized = letter == b'O' || (letter, count) == (b'Z', 4);
    if is_localized {
        take_word(text, b"GMT").then_some(())?;
    } else if (letter == b'X' || (letter, count) == (b'Z', 5)) && take_word(text, b"Z") {
        return Some(0);
    }
    let sign = match take_name(text, &["-", "+"], true) {
        None if is_localized => return Some(0),
        sign => sign? as i32 * 2 - 1,
    };
    let has_colons = is_localized || count == 5 || count == 3 && letter != b'Z';
    let hour_digits = if (letter, count) == (b'O', 1) {
        count_digits(text).clamp(1, 2)
    } else {
        2
    };
    let mut seconds = take_digits(text, hour_digits)? * 3600;
    let needs_minutes = count > 1 || letter == b'Z';
    for (unit, is_needed) in [(60, needs_minutes), (1, false)]
        .into_iter()
        .take(1 + usize::from(count > 3))
    {
        let mut rest = *text;
        let part = (!has_colons || take_word(&mut rest, b":")).then(|| take_digits(&mut rest, 2));
        match part.flatten().filter(|part| *part < 60) {
            Some(part) => (seconds, *text) = (seconds + part * unit, rest),
            None if is_needed => return None,
            None => break,
        }
    }
    Some(sign * seconds as i32)
}
