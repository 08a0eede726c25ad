//! A database's column, and how its text becomes a value.

use jiff::tz::TimeZone;
use tributary_plan::text::{
    parse_boolean, parse_date, parse_decimal, parse_double, parse_float, parse_timestamp,
    parse_timestamp_ntz,
};
use tributary_plan::{DataType, Error, FlatBuilder, MAX_DECIMAL_PRECISION, Result, Value};

/// Turns the server's text into a value of the given type. It gives `None` if the text is not one.
pub(super) type Parse = fn(&[u8], &DataType, &TimeZone) -> Option<Value>;

#[derive(Clone)]
pub(super) struct RemoteColumn {
    pub name: String,
    pub data_type: DataType,
    /// The SQL that selects the column: its quoted name, or an expression over that name.
    pub select_sql: String,
    /// The SQL that stands for the column in a pushed-down filter. Apart from collation, the server
    /// must compare it as we compare the values that we read. If it is `None`, no filter on the
    /// column is pushed down.
    pub filter_sql: Option<String>,
    /// The time zone of the server's text for this column, if it differs from the session's.
    pub zone: Option<TimeZone>,
    /// The suffix that names this zone in a timestamp literal, such as `Z`, if the server needs
    /// one.
    pub zone_suffix: &'static str,
    /// The length of a `CHAR(n)` column, whose values are read padded with blanks to that length.
    pub char_length: Option<u32>,
    /// Whether the server compares instants but sends local times, in a zone whose clocks change.
    /// Near such a change the two orders differ, so a filter that we send needs a margin.
    pub is_sent_in_local_time: bool,
    pub parse: Parse,
}

impl RemoteColumn {
    pub fn new(name: &str, quoted: String, data_type: DataType, parse: Parse) -> Self {
        Self {
            name: name.to_owned(),
            data_type,
            filter_sql: Some(quoted.clone()),
            select_sql: quoted,
            zone: None,
            zone_suffix: "",
            char_length: None,
            is_sent_in_local_time: false,
            parse,
        }
    }

    pub fn with_select_sql(self, expression: String) -> Self {
        Self {
            filter_sql: Some(expression.clone()),
            select_sql: expression,
            ..self
        }
    }

    pub fn with_filter_sql(self, filter_sql: Option<String>) -> Self {
        Self { filter_sql, ..self }
    }

    /// Reads the column's text as another type. The server would still compare it as the old type,
    /// so filters on it are no longer pushed down.
    pub fn retype(&mut self, data_type: &DataType) {
        if *data_type != self.data_type {
            (self.data_type, self.filter_sql) = (data_type.clone(), None);
            self.char_length = None;
        }
    }

    pub fn push(&self, text: &[u8], zone: &TimeZone, to: &mut FlatBuilder) -> Result<()> {
        if self.data_type == DataType::String && str::from_utf8(text).is_ok() {
            to.push_bytes(text);
            return Ok(());
        }
        let value = (self.parse)(text, &self.data_type, self.zone.as_ref().unwrap_or(zone));
        to.push(&value.ok_or_else(|| self.does_not_fit(text))?);
        Ok(())
    }

    fn does_not_fit(&self, text: &[u8]) -> Error {
        let (name, data_type) = (&self.name, self.data_type.sql());
        let shown: String = String::from_utf8_lossy(text).chars().take(100).collect();
        Error::plain(format!(
            "a value of the column `{name}` does not fit {data_type}"
        ))
        .with_detail(format!("it is '{shown}'"))
        .with_help("give the column another type, such as STRING, in the option `customSchema`")
    }
}

/// The position of the column of this name, or else of this name in another letter case.
pub(super) fn find_column(columns: &[RemoteColumn], name: &str) -> Option<usize> {
    let names = || columns.iter().map(|it| &it.name);
    let exact = names().position(|it| it == name);
    exact.or_else(|| names().position(|it| it.to_lowercase() == name.to_lowercase()))
}

/// As [`find_column`], with an error that says who asked for the column, such as "the schema".
pub(super) fn position(columns: &[RemoteColumn], name: &str, requested_by: &str) -> Result<usize> {
    find_column(columns, name).ok_or_else(|| {
        let message =
            format!("{requested_by} names the column `{name}`, which the table does not have");
        Error::new("COLUMN_NOT_DEFINED_IN_TABLE", message)
            .suggesting(name, columns.iter().map(|it| &it.name))
    })
}

/// A double or a decimal as the value of the integer column `column`. One with a fraction is an
/// error, since the server would round it without a word.
pub(super) fn whole_number(value: &Value, data_type: &DataType, column: &str) -> Result<i128> {
    crate::numbers::whole_number(value, data_type).ok_or_else(|| {
        Error::plain(format!(
            "a value does not fit the integer column `{column}`: it has a fraction or is too large"
        ))
        .with_help("round it first, with round() or a CAST")
    })
}

/// Spark's type for a database's decimal, and whether it holds every digit after the point.
pub(super) fn bounded_decimal(precision: u32, scale: u32) -> (DataType, bool) {
    let most = u32::from(MAX_DECIMAL_PRECISION);
    let data_type = DataType::decimal(precision.max(scale).min(most) as u8, scale.min(most) as u8);
    (data_type, scale <= most)
}

/// Parses the text formats that PostgreSQL and MySQL have in common.
pub(super) fn parse_plain(text: &[u8], data_type: &DataType, zone: &TimeZone) -> Option<Value> {
    fn integer<T: TryFrom<i64>>(text: &[u8]) -> Option<Value> {
        let text = str::from_utf8(text).ok()?;
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let number: i64 = whole.parse().ok()?;
        let fits = T::try_from(number).is_ok() && fraction.bytes().all(|digit| digit == b'0');
        fits.then_some(Value::Integer(number))
    }
    match *data_type {
        DataType::Boolean => parse_boolean(text).map(Value::Boolean),
        DataType::TinyInt => integer::<i8>(text),
        DataType::SmallInt => integer::<i16>(text),
        DataType::Int => integer::<i32>(text),
        DataType::BigInt => integer::<i64>(text),
        DataType::Float => parse_float(text).map(|it| Value::Double(it.into())),
        DataType::Double => parse_double(text).map(Value::Double),
        DataType::Decimal { precision, scale } => {
            parse_decimal(text, precision, scale).map(Value::Decimal)
        }
        DataType::String => str::from_utf8(text).ok().map(Value::from),
        DataType::Binary => Some(Value::Binary(text.into())),
        DataType::Date => parse_date(text).map(|days| Value::Integer(days.into())),
        DataType::Timestamp => parse_timestamp(text, zone).map(Value::Integer),
        DataType::TimestampNtz => parse_timestamp_ntz(text).map(Value::Integer),
        _ => None,
    }
}
