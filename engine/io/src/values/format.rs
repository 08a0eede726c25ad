//! Parses and writes single values as text, by the options for dates, times and numbers.

use std::borrow::Cow;

use jiff::tz::TimeZone;
use tributary_plan::calendar::{self, MICROS_PER_DAY, MICROS_PER_SECOND};
use tributary_plan::text::{self, DatetimePattern, PatternUsage};
use tributary_plan::{DataType, Error, Field, Flat, Result, Settings, Value, Values};

use super::{Mode, malformed, quoted_sample};
use crate::options::{OptionReader, invalid};

/// The languages that write a decimal comma. `POINT_LOCALES` has the regions in which they write a
/// point instead.
const COMMA_LANGUAGES: &str = "af az be bg bs ca cs da de el es et eu fi fo fr gl hr hu hy id is it \
    ka kk ky lb lt lv mk nb nl nn no pl pt ro ru sk sl sq sr sv tr uk uz vi";
const POINT_LOCALES: &str =
    "de-ch de-li it-ch es-419 es-do es-gt es-hn es-mx es-ni es-pa es-pe es-pr es-sv es-us";

pub(crate) struct ValueFormat {
    zone: TimeZone,
    date: Option<DatetimePattern>,
    timestamp: Option<DatetimePattern>,
    timestamp_ntz: Option<DatetimePattern>,
    /// If a `locale` is set, its decimal separator and its separator between thousands.
    separators: Option<(u8, u8)>,
    prefers_date: bool,
    /// Whether a declared date or instant that does not match its pattern may be in ISO 8601, as in
    /// Spark 2.
    falls_back: bool,
    /// What a plain `TIMESTAMP` stands for in the session.
    timestamp_type: DataType,
    /// The user's own words for NaN and the infinities.
    special_doubles: Vec<(String, f64)>,
}

impl ValueFormat {
    pub fn plain(settings: &Settings) -> Self {
        Self {
            timestamp_type: settings.timestamp_type(),
            ..Self::in_zone(settings.time_zone.clone())
        }
    }

    fn in_zone(zone: TimeZone) -> Self {
        Self {
            zone,
            date: None,
            timestamp: None,
            timestamp_ntz: None,
            separators: None,
            prefers_date: true,
            falls_back: false,
            timestamp_type: DataType::Timestamp,
            special_doubles: Vec::new(),
        }
    }

    pub fn read(options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        let format = Self::of_options(options, settings)?;
        // By today's rules, no text matches a pattern that can only be written. By those of Spark 2
        // it would, and would lose some of its fields.
        if settings.legacy_rules(PatternUsage::File).is_some() {
            let mut patterns = format.date.iter().chain(&format.timestamp);
            patterns.try_for_each(DatetimePattern::check_readable)?;
        }
        Ok(format)
    }

    fn of_options(options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        let legacy = settings.legacy_rules(PatternUsage::File);
        // A date of Spark 2 may have any text after it, so inferring one could drop a time of day.
        let may_infer_dates = legacy.is_none() || options.text("dateFormat").is_none();
        let mut pattern = |name, legacy| {
            let compile = |text| DatetimePattern::with_rules(text, legacy);
            options.text(name).map(compile).transpose()
        };
        let mut format = Self {
            date: pattern("dateFormat", legacy)?,
            timestamp: pattern("timestampFormat", legacy)?,
            timestamp_ntz: pattern("timestampNTZFormat", None)?,
            separators: options.text("locale").map(separators).transpose()?,
            prefers_date: options.flag("preferDate")?.unwrap_or(true) && may_infer_dates,
            ..Self::plain(settings)
        };
        if let Some(zone) = options.text("timeZone") {
            format.zone = text::parse_time_zone(zone)?;
        }
        for (name, double) in [
            ("nanValue", f64::NAN),
            ("positiveInf", f64::INFINITY),
            ("negativeInf", f64::NEG_INFINITY),
        ] {
            let word = options.text(name).map(|word| (word.to_owned(), double));
            format.special_doubles.extend(word);
        }
        let fallback = "enableDateTimeParsingFallback";
        match legacy {
            Some(_) => format.falls_back = options.flag(fallback)?.unwrap_or(true),
            None => options.only(fallback, "false")?,
        }
        Ok(format)
    }

    /// Reads the options for writing. We write the names of months and days only in English, so a
    /// pattern that has them is refused with another `locale`.
    pub fn for_writing(options: &mut OptionReader, settings: &Settings) -> Result<Self> {
        let is_foreign = options
            .text("locale")
            .is_some_and(|it| language(it) != "en");
        let patterns = ["dateFormat", "timestampFormat", "timestampNTZFormat"];
        let mut patterns = patterns.into_iter().filter_map(|name| options.text(name));
        if is_foreign && patterns.any(has_names) {
            let what = "writing the names of months or days in a `locale` other than English";
            return Err(Error::unsupported(what));
        }
        Self::of_options(options, settings)
    }

    /// Whether `1.5` and `2024-01-31` have their standard meaning, so that the fast parsers may
    /// read them.
    pub fn is_standard(&self) -> bool {
        self.date.is_none()
            && self.timestamp.is_none()
            && self.special_doubles.is_empty()
            && self.separators.is_none_or(|(point, _)| point == b'.')
    }

    /// The type of a column whose values suggest `inferred`. Times that were recognized by the
    /// option `timestampFormat` are instants, whatever the session says.
    pub fn column_type(&self, inferred: DataType) -> DataType {
        match inferred {
            DataType::Timestamp if self.timestamp.is_none() => self.timestamp_type.clone(),
            other => other,
        }
    }

    pub fn is_date(&self, text: &[u8]) -> bool {
        self.prefers_date
            && match &self.date {
                Some(pattern) => pattern.parse_date(text).is_some(),
                None => {
                    text.len() == 10 && starts_with_date(text) && text::parse_date(text).is_some()
                }
            }
    }

    pub fn is_timestamp(&self, text: &[u8]) -> bool {
        let has_time = text.len() == 10 || text.get(13) == Some(&b':');
        (self.timestamp.is_some() || starts_with_date(text) && has_time && !has_nanoseconds(text))
            && self.parse_moment(text).is_some()
    }

    pub fn special_double(&self, text: &[u8]) -> Option<f64> {
        let mut own = self.special_doubles.iter();
        match (own.find(|(word, _)| word.as_bytes() == text), text) {
            (Some((_, double)), _) => Some(*double),
            (_, b"NaN") => Some(f64::NAN),
            (_, b"Inf" | b"Infinity" | b"+Infinity") => Some(f64::INFINITY),
            (_, b"-Inf" | b"-Infinity") => Some(f64::NEG_INFINITY),
            _ => None,
        }
    }

    /// Rewrites a number from the `locale`'s format to one with a decimal point and nothing between
    /// its thousands. Gives `None` if it does not follow the locale.
    pub fn plain_number<'a>(&self, text: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let Some((point, between)) = self.separators else {
            return Some(text.into());
        };
        let text = str::from_utf8(text::trim_blanks(text)).ok()?;
        let (whole, fraction) = text.split_at(text.find(char::from(point)).unwrap_or(text.len()));
        let mut groups = whole.split([char::from(between), ' ', '\u{a0}', '\u{202f}', '\'', '’']);
        let mut plain = groups.next()?.to_owned();
        let first = plain.trim_start_matches(['-', '+']);
        let can_be_grouped = matches!(first.len(), 1..=3) && !first.starts_with('0');
        for group in groups {
            plain.push_str((can_be_grouped && group.len() == 3).then_some(group)?);
        }
        plain.push_str(&fraction.replacen(char::from(point), ".", 1));
        Some(plain.into_bytes().into())
    }

    fn parse_day(&self, text: &[u8]) -> Option<i32> {
        match &self.date {
            Some(pattern) => pattern.parse_date(text::trim_blanks(text)),
            None if is_serial_number(text) => None,
            None => text::parse_date(text),
        }
    }

    fn parse_moment(&self, text: &[u8]) -> Option<i64> {
        match &self.timestamp {
            Some(pattern) => pattern.parse_timestamp(text::trim_blanks(text), &self.zone),
            None if is_serial_number(text) => None,
            None => text::parse_timestamp(text, &self.zone),
        }
    }

    /// Parses a value. Gives `None` if the text is not a value of the type.
    pub fn parse(&self, text: &[u8], data_type: &DataType) -> Option<Value> {
        let integer = |least: i64, greatest: i64| {
            let integer = text::parse_integer(&self.plain_number(text)?)?;
            (least..=greatest)
                .contains(&integer)
                .then_some(Value::Integer(integer))
        };
        // A number beyond the range of a float would silently become infinite, so it is refused.
        let floating = |parse: fn(&[u8]) -> Option<f64>| {
            let is_in_range = |it: &f64| it.is_finite() || !text.iter().any(u8::is_ascii_digit);
            let number = || parse(&self.plain_number(text)?).filter(is_in_range);
            self.special_double(text).or_else(number).map(Value::Double)
        };
        match *data_type {
            DataType::Boolean => text::parse_boolean(text).map(Value::Boolean),
            DataType::TinyInt => integer(i8::MIN.into(), i8::MAX.into()),
            DataType::SmallInt => integer(i16::MIN.into(), i16::MAX.into()),
            DataType::Int => integer(i32::MIN.into(), i32::MAX.into()),
            DataType::BigInt => integer(i64::MIN, i64::MAX),
            DataType::Float => floating(|text| text::parse_float(text).map(f64::from)),
            DataType::Double => floating(text::parse_double),
            DataType::Decimal { precision, scale } => {
                text::parse_decimal(&self.plain_number(text)?, precision, scale).map(Value::Decimal)
            }
            DataType::String => str::from_utf8(text).ok().map(Value::from),
            DataType::Binary => Some(Value::Binary(text.into())),
            DataType::Date => (self.parse_day(text).map(|day| Value::Integer(day.into())))
                .or_else(|| self.parse_without_pattern(text, data_type)),
            DataType::Timestamp => {
                let midnight = || {
                    let day = self.parse_day(text).filter(|_| self.is_date(text))?;
                    Some(calendar::from_local(
                        i64::from(day) * MICROS_PER_DAY,
                        &self.zone,
                    ))
                };
                self.parse_moment(text)
                    .or_else(midnight)
                    .map(Value::Integer)
                    .or_else(|| self.parse_without_pattern(text, data_type))
            }
            DataType::TimestampNtz => match &self.timestamp_ntz {
                Some(pattern) => parse_without_zone(pattern, text),
                None if is_serial_number(text) || has_zone(text) => None,
                None => text::parse_timestamp_ntz(text),
            }
            .map(Value::Integer),
            DataType::YearMonthInterval(first, last) | DataType::DayTimeInterval(first, last) => {
                text::parse_interval(text, first, last).map(Value::Integer)
            }
            DataType::Time(places) => {
                text::parse_time(text).map(|it| Value::Integer(text::truncate_time(it, places)))
            }
            _ => None,
        }
    }

    fn parse_without_pattern(&self, text: &[u8], data_type: &DataType) -> Option<Value> {
        let plain = self.falls_back.then(|| Self::in_zone(self.zone.clone()));
        plain?.parse(text, data_type)
    }

    /// As [`ValueFormat::parse`], for a number that is not spelled by the user's options.
    pub fn parse_plain_number(&self, text: &[u8], data_type: &DataType) -> Option<Value> {
        Self::in_zone(self.zone.clone()).parse(text, data_type)
    }

    /// The instant at which the clock of the option `timeZone` shows a time.
    pub fn instant(&self, local: i64) -> i64 {
        calendar::from_local(local, &self.zone)
    }

    /// The error for a value that [`ValueFormat::parse`] refused.
    pub fn invalid_value(field: &Field, text: &[u8]) -> Error {
        let data_type = &field.data_type;
        let is_time = matches!(
            data_type,
            DataType::Date | DataType::Timestamp | DataType::TimestampNtz
        );
        let hint = match data_type {
            _ if is_time && is_serial_number(text) => {
                "if it is a count of days or seconds, read it as a number and convert that; \
                 if it is spelled another way, set `dateFormat` or `timestampFormat`; "
            }
            DataType::Date => "if dates are spelled another way, set `dateFormat`; ",
            DataType::Timestamp => "if it is spelled another way, set `timestampFormat`; ",
            DataType::TimestampNtz if has_zone(text) => {
                "a time with a zone or an offset is a TIMESTAMP; \
                 if it is spelled another way, set `timestampNTZFormat`; "
            }
            DataType::TimestampNtz => "if it is spelled another way, set `timestampNTZFormat`; ",
            _ if data_type.is_numeric() && text.contains(&b',') => {
                "for a decimal comma or grouped thousands, set `locale`, such as de-DE or en-US; "
            }
            _ => "",
        };
        let (name, wanted) = (&field.name, data_type.sql());
        malformed(format!("a value of `{name}` is not of type {wanted}"))
            .with_detail(quoted_sample(text))
            .with_help(format!("{hint}{}", Mode::HELP))
    }

    /// Writes a value that is not null, with no quotes.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>, flat: &Flat, row: usize, data_type: &DataType) {
        match (&flat.values, data_type) {
            (Values::I32(numbers), DataType::Int) => text::write_integer(out, numbers[row].into()),
            (Values::I64(numbers), DataType::BigInt) => text::write_integer(out, numbers[row]),
            (Values::F64(numbers), _) => text::write_double(out, numbers[row]),
            (Values::I64(digits), DataType::Decimal { scale, .. }) => {
                text::write_decimal(out, digits[row].into(), *scale);
            }
            (Values::I128(digits), DataType::Decimal { scale, .. }) => {
                text::write_decimal(out, digits[row], *scale);
            }
            (Values::I32(days), DataType::Date) => match &self.date {
                Some(pattern) => pattern.write_date(out, days[row]),
                None => text::write_date(out, days[row]),
            },
            (Values::I64(moments), DataType::Timestamp) => match &self.timestamp {
                Some(pattern) => pattern.write_timestamp(out, moments[row], &self.zone),
                None => {
                    write_iso_time(out, calendar::to_local(moments[row], &self.zone));
                    write_offset(out, calendar::offset_at(moments[row], &self.zone));
                }
            },
            (Values::I64(times), DataType::TimestampNtz) => match &self.timestamp_ntz {
                Some(pattern) => pattern.write_timestamp(out, times[row], &TimeZone::UTC),
                None => write_iso_time(out, times[row]),
            },
            _ => text::write_value(out, &flat.value(row, data_type), data_type, &self.zone),
        }
    }
}

fn starts_with_date(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, ..])
}

/// Whether an ISO timestamp has digits other than zero beyond the microseconds that we keep.
fn has_nanoseconds(text: &[u8]) -> bool {
    const POINT: usize = "2024-01-31T08:00:00".len();
    const MICROSECOND_DIGITS: usize = 6;
    let Some([b'.', fraction @ ..]) = text.get(POINT..) else {
        return false;
    };
    let digits = fraction.iter().take_while(|byte| byte.is_ascii_digit());
    digits.skip(MICROSECOND_DIGITS).any(|&digit| digit != b'0')
}

/// Whether anything follows the time in an ISO timestamp.
fn has_zone(text: &[u8]) -> bool {
    let mut from_time = text
        .trim_ascii()
        .iter()
        .skip_while(|it| !matches!(it, b' ' | b'T'));
    from_time.next();
    from_time.any(|byte| !matches!(byte, b'0'..=b'9' | b':' | b'.'))
}

/// A time that names its own zone is the same instant in any default zone, and is refused.
fn parse_without_zone(pattern: &DatetimePattern, text: &[u8]) -> Option<i64> {
    let in_utc = pattern.parse_timestamp(text, &TimeZone::UTC)?;
    let elsewhere = pattern.parse_timestamp(text, &TimeZone::fixed(jiff::tz::offset(1)))?;
    (in_utc != elsewhere).then_some(in_utc)
}

/// Whether the text is only digits, such as a spreadsheet's 46037 for a day in 2026, or 260115. A
/// cast to a date would take those for a year.
#[inline]
fn is_serial_number(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.len() > 4 && text.iter().all(u8::is_ascii_digit)
}

fn language(locale: &str) -> String {
    let first = locale.split(['-', '_']).next();
    first.unwrap_or_default().to_lowercase()
}

/// Whether a date pattern writes the names of months or days.
fn has_names(pattern: &str) -> bool {
    let mut unquoted = pattern.split('\'').step_by(2);
    unquoted.any(|letters| ["MMM", "LLL", "E"].iter().any(|it| letters.contains(it)))
}

/// Gives a locale's decimal separator, and its separator between thousands.
fn separators(locale: &str) -> Result<(u8, u8)> {
    let (language, tag) = (language(locale), locale.to_lowercase().replace('_', "-"));
    if !matches!(language.len(), 2 | 3) {
        return Err(invalid("locale", "a tag such as de-DE or en-US", locale));
    }
    let has_comma = COMMA_LANGUAGES.split(' ').any(|it| it == language)
        && POINT_LOCALES.split(' ').all(|it| it != tag);
    Ok(if has_comma {
        (b',', b'.')
    } else {
        (b'.', b',')
    })
}

fn push_digits(out: &mut Vec<u8>, before: u8, number: i64, digits: u32) {
    out.push(before);
    let digit = |place| b'0' + (number / 10i64.pow(place) % 10) as u8;
    out.extend((0..digits).rev().map(digit));
}

/// Writes a time in ISO 8601. It has milliseconds as in Spark, or microseconds where Spark would
/// drop them.
fn write_iso_time(out: &mut Vec<u8>, local: i64) {
    let (day, time) = calendar::split_local(local);
    let (seconds, micros) = (time / MICROS_PER_SECOND, time % MICROS_PER_SECOND);
    text::write_date(out, day);
    push_digits(out, b'T', seconds / 3600, 2);
    push_digits(out, b':', seconds / 60 % 60, 2);
    push_digits(out, b':', seconds % 60, 2);
    match micros % 1000 {
        0 => push_digits(out, b'.', micros / 1000, 3),
        _ => push_digits(out, b'.', micros, 6),
    }
}

fn write_offset(out: &mut Vec<u8>, offset: i32) {
    if offset == 0 {
        return out.push(b'Z');
    }
    let seconds = i64::from(offset.abs());
    push_digits(out, if offset < 0 { b'-' } else { b'+' }, seconds / 3600, 2);
    push_digits(out, b':', seconds / 60 % 60, 2);
    if seconds % 60 != 0 {
        push_digits(out, b':', seconds % 60, 2);
    }
}
