//! The options that the JSON, CSV and XML functions share, and how they read and write times.

use jiff::tz::TimeZone;
use tributary_plan::text::{self, DatetimePattern, PatternUsage};
use tributary_plan::{DataType as T, Error, Field, Result, Value, WrittenType};

use super::binary_style::BinaryStyle;
use crate::bind::Call;

const SHARED: [&str; 6] = [
    "mode",
    "columnnameofcorruptrecord",
    "timezone",
    "dateformat",
    "timestampformat",
    "timestampntzformat",
];

/// Options for files or for inference, which Spark's functions pass over when they have a schema.
pub(super) const WITHOUT_EFFECT: [&str; 6] = [
    "header",
    "inferschema",
    "infertimestamp",
    "multiline",
    "prefersdecimal",
    "primitivesasstring",
];

#[derive(Clone)]
pub(super) struct TextOptions {
    /// The options that the user gave, with their keys in lower case.
    given: Vec<(String, String)>,
    pub fails_fast: bool,
    pub binary_style: BinaryStyle,
    zone: TimeZone,
    /// The patterns for dates, timestamps and timestamps without a zone, each with whether it is used
    /// in reading too.
    patterns: [(DatetimePattern, bool); 3],
    /// Whether a date or an instant that does not match its pattern is read as a cast reads it.
    falls_back: bool,
}

impl TextOptions {
    /// Reads the options from the constant map at `index`, if the call has one. Besides the shared
    /// options, it may hold those in `own`. `data_type` is what the call reads or writes, if that is
    /// known. As in Spark, the pattern for a type that it lacks is never looked at.
    pub fn of(call: &Call, index: usize, own: &[&str], data_type: Option<&T>) -> Result<Self> {
        let given = if index < call.args.len() {
            pairs(call, index)?
        } else {
            Vec::new()
        };
        if let Some((key, _)) = given
            .iter()
            .find(|(key, _)| !SHARED.contains(&&**key) && !own.contains(&&**key))
        {
            let error = Error::unsupported(format!("the option `{key}` of `{}`", call.name));
            return Err(error.suggesting(key, SHARED.iter().chain(own)));
        }
        let get = |key: &str| {
            given
                .iter()
                .find(|(own, _)| own == key)
                .map(|(_, value)| value.as_str())
        };
        let legacy = call.settings.legacy_rules(PatternUsage::Record);
        // Spark 2 had no XML. For JSON and CSV it had patterns by default too, and read a text that
        // did not match as a cast does.
        let falls_back = legacy.is_some() && !call.name.ends_with("xml");
        let pattern = |key, default, of: T| {
            let is_used = data_type.is_none_or(|it| it.contains(&|part| *part == of));
            let legacy = legacy.filter(|_| of != T::TimestampNtz);
            match get(key).filter(|_| is_used) {
                Some(given) => Ok((DatetimePattern::with_rules(given, legacy)?, true)),
                None if falls_back && legacy.is_some() => {
                    let default = str::replace(default, "XXXXX", "XXX");
                    Ok((DatetimePattern::with_rules(&default, legacy)?, true))
                }
                None => DatetimePattern::new(default).map(|it| (it, false)),
            }
        };
        Ok(Self {
            fails_fast: match get("mode").unwrap_or("PERMISSIVE").to_uppercase().as_str() {
                "PERMISSIVE" => false,
                "FAILFAST" => true,
                _ => {
                    return Err(Error::new(
                        "PARSE_MODE_UNSUPPORTED",
                        "the mode must be PERMISSIVE or FAILFAST",
                    ));
                }
            },
            zone: get("timezone")
                .map_or(Ok(call.settings.time_zone.clone()), text::parse_time_zone)?,
            patterns: [
                pattern("dateformat", "yyyy-MM-dd", T::Date)?,
                pattern(
                    "timestampformat",
                    "yyyy-MM-dd'T'HH:mm:ss.SSSXXXXX",
                    T::Timestamp,
                )?,
                pattern(
                    "timestampntzformat",
                    "yyyy-MM-dd'T'HH:mm:ss.SSS",
                    T::TimestampNtz,
                )?,
            ],
            falls_back,
            binary_style: BinaryStyle::of(call.settings),
            given,
        })
    }

    /// Refuses a pattern that can only be written, by which every value would be null.
    pub fn check_readable(&self) -> Result<()> {
        (self.patterns.iter()).try_for_each(|(pattern, _)| pattern.check_readable())
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.given
            .iter()
            .find(|(own, _)| own == key)
            .map(|(_, value)| value.as_str())
    }

    pub fn flag(&self, key: &str, default: bool) -> bool {
        self.get(key)
            .map_or(default, |value| value.eq_ignore_ascii_case("true"))
    }

    pub fn corrupt_name(&self) -> &str {
        self.get("columnnameofcorruptrecord")
            .unwrap_or("_corrupt_record")
    }

    /// The field that takes the text of a record that does not fit.
    pub fn corrupt_field(&self, fields: &[Field]) -> Option<usize> {
        let name = self.corrupt_name();
        fields
            .iter()
            .position(|field| *field.name == *name && field.data_type == T::String)
    }

    /// Returns the result for a malformed `record`, or an error in FAILFAST mode. `value` holds the
    /// fields that could be read.
    pub fn on_malformed(&self, mut value: Value, data_type: &T, record: &str) -> Result<Value> {
        if self.fails_fast {
            return Err(malformed_record(record));
        }
        if let (Value::Struct(values), T::Struct(fields)) = (&mut value, data_type)
            && let Some(index) = self.corrupt_field(fields)
        {
            std::sync::Arc::make_mut(values)[index] = record.into();
        }
        Ok(value)
    }

    /// A date, a timestamp or an interval.
    pub fn read_time(&self, text: &[u8], data_type: &T) -> Option<Value> {
        let time = match (data_type, &self.patterns) {
            (T::Date, [(pattern, true), ..]) => match pattern.parse_date(text) {
                None if self.falls_back => text::parse_date(text)?.into(),
                days => days?.into(),
            },
            (T::Date, _) => text::parse_date(text)?.into(),
            (T::Timestamp, [_, (pattern, true), _]) => {
                match pattern.parse_timestamp(text, &self.zone) {
                    None if self.falls_back => text::parse_timestamp(text, &self.zone)?,
                    at => at?,
                }
            }
            (T::Timestamp, _) => text::parse_timestamp(text, &self.zone)?,
            (T::TimestampNtz, [.., (pattern, true)]) => pattern.parse_zoneless_timestamp(text)?,
            (T::Time(places), _) => text::truncate_time(text::parse_time(text)?, *places),
            (T::TimestampNtz, _) => text::parse_zoneless_timestamp(text)?,
            (T::YearMonthInterval(first, last) | T::DayTimeInterval(first, last), _) => {
                text::parse_interval(text, *first, *last)?
            }
            (T::CalendarInterval, _) => {
                return text::parse_calendar_interval(text).map(Value::from);
            }
            _ => return None,
        };
        Some(Value::Integer(time))
    }

    /// Writes a date or timestamp by its pattern, and any other value as a cast to string would.
    pub fn write(&self, out: &mut Vec<u8>, value: &Value, data_type: &T) {
        let [(date, _), (timestamp, _), (local, _)] = &self.patterns;
        match (value, data_type) {
            (Value::Integer(days), T::Date) => date.write_date(out, *days as i32),
            (Value::Integer(at), T::Timestamp) => timestamp.write_timestamp(out, *at, &self.zone),
            (Value::Integer(at), T::TimestampNtz) => {
                local.write_timestamp(out, *at, &TimeZone::UTC)
            }
            (Value::Decimal(digits), T::Decimal { scale, .. }) => {
                text::write_decimal_scientific(out, *digits, *scale)
            }
            _ => text::write_value(out, value, data_type, &self.zone),
        }
    }
}

/// The constant map of options at `index`, with its keys in lower case.
pub(super) fn pairs(call: &Call, index: usize) -> Result<Vec<(String, String)>> {
    let invalid = || {
        Error::new(
            "INVALID_OPTIONS",
            "the options must be a constant map of strings",
        )
    };
    let Some(Value::List(entries)) = call.known(index).filter(|_| call.map(index).is_ok()) else {
        return Err(invalid());
    };
    let pair = |entry: &Value| match entry {
        Value::Struct(pair) => Some((
            pair[0].as_str()?.to_lowercase(),
            pair[1].as_str()?.to_owned(),
        )),
        _ => None,
    };
    entries
        .iter()
        .map(pair)
        .collect::<Option<_>>()
        .ok_or_else(invalid)
}

/// The type that the second argument names, as a type, as a list of columns or as JSON.
pub(super) fn schema_argument(call: &Call) -> Result<T> {
    let Some(Value::String(ddl)) = call.known(1) else {
        return Err(Error::new(
            "INVALID_SCHEMA",
            "the schema must be a constant string",
        ));
    };
    if ddl.trim_start().starts_with('{') {
        return tributary_plan::parse_type_json_text(&ddl).map(|it| it.without_declarations());
    }
    let written = WrittenType::parse_type_or_columns(&ddl)?;
    Ok(written.meaning(&call.settings.timestamp_type()).clone())
}

pub(super) fn has_string_keys(data_type: &T) -> bool {
    match data_type {
        T::Array(element) => has_string_keys(element),
        T::Map(key, value) => **key == T::String && has_string_keys(value),
        T::Struct(fields) => fields.iter().all(|field| has_string_keys(&field.data_type)),
        _ => true,
    }
}

/// An integer, if it fits its type.
pub(super) fn fitting_integer(text: &[u8], data_type: &T) -> Option<Value> {
    let (least, greatest) = crate::kernels::integer_bounds(data_type);
    let integer = lexical_core::parse(text).ok()?;
    (least..=greatest)
        .contains(&integer)
        .then_some(Value::Integer(integer))
}

pub(super) fn malformed_record(text: &str) -> Error {
    Error::new(
        "MALFORMED_RECORD_IN_PARSING",
        "a record does not fit its schema",
    )
    .with_detail(format!("'{text}'"))
    .with_help("set the option `mode` to PERMISSIVE to get NULL instead")
}

/// A type as `schema_of_json` and its like write it.
pub(super) fn schema_text(data_type: &T) -> String {
    let field =
        |field: &Field| format!("{}: {}", schema_name(field), schema_text(&field.data_type));
    match data_type {
        T::Void => "STRING".to_owned(),
        T::Array(element) => format!("ARRAY<{}>", schema_text(element)),
        T::Struct(fields) => format!(
            "STRUCT<{}>",
            fields.iter().map(field).collect::<Vec<_>>().join(", ")
        ),
        _ => data_type.sql(),
    }
}

/// A field's name, in backticks if it needs them.
pub(crate) fn schema_name(field: &Field) -> String {
    let is_plain = field.name.starts_with(|c: char| !c.is_ascii_digit())
        && field
            .name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match is_plain {
        true => field.name.to_string(),
        false => format!("`{}`", field.name.replace('`', "``")),
    }
}
