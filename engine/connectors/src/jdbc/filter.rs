//! Translates a scan's predicates to SQL, so that the server sends fewer rows.
//!
//! A condition may let through more rows than Spark's meaning does, but never fewer, since the scan
//! applies the exact filters afterwards. A function here gives `None` if it cannot push a predicate
//! down.

use std::ops::Range;

use jiff::tz::TimeZone;
use tributary_plan::calendar::{MICROS_PER_DAY, offset_at};
use tributary_plan::text::format_value;
use tributary_plan::{Comparison, DataType, Predicate, Value};

use super::column::RemoteColumn;
use super::database::Database;

/// The dates that we push down, in days since 1970: from the year 1000 to late in 9999. Every
/// database supports them, and they exclude the dates that we read infinite values as.
const SAFE_DAYS: Range<i64> = -354_283..2_932_890;
/// A longer condition is not pushed down, since it might exceed the server's limit on a statement.
const MAX_CONDITION_BYTES: usize = 256 << 10;

pub(super) struct FilterWriter<'a> {
    pub database: &'a dyn Database,
    pub columns: &'a [RemoteColumn],
}

impl FilterWriter<'_> {
    pub fn sql(&self, predicate: &Predicate) -> Option<String> {
        let filter_sql = |at: &usize| self.columns[*at].filter_sql.as_deref();
        let sql = match predicate {
            Predicate::IsNull(at) => format!("{} IS NULL", filter_sql(at)?),
            Predicate::IsNotNull(at) => format!("{} IS NOT NULL", filter_sql(at)?),
            Predicate::In(at, _) if self.columns[*at].is_sent_in_local_time => return None,
            Predicate::Compare(at, comparison, value)
                if self.columns[*at].is_sent_in_local_time =>
            {
                self.with_margin(&self.columns[*at], *comparison, value)?
            }
            Predicate::In(at, values) => self.in_list(&self.columns[*at], values)?,
            Predicate::Compare(at, Comparison::Equal, value) => {
                self.in_list(&self.columns[*at], std::slice::from_ref(value))?
            }
            Predicate::Compare(at, comparison, value) => {
                let (left, right) = self.operands(&self.columns[*at], value)?;
                format!("{left} {} {right}", symbol(*comparison))
            }
            Predicate::StartsWith(at, prefix) => {
                let escaped = prefix
                    .replace('!', "!!")
                    .replace('%', "!%")
                    .replace('_', "!_");
                let pattern = Value::from(&*format!("{escaped}%"));
                let (left, right) = self.operands(&self.columns[*at], &pattern)?;
                format!("{left} LIKE {right} ESCAPE '!'")
            }
            Predicate::And(terms) => {
                let terms: Vec<_> = terms.iter().filter_map(|it| self.sql(it)).collect();
                (!terms.is_empty()).then(|| format!("({})", terms.join(" AND ")))?
            }
            Predicate::Or(terms) => {
                let terms: Vec<_> = terms.iter().map(|it| self.sql(it)).collect::<Option<_>>()?;
                format!("({})", terms.join(" OR "))
            }
        };
        (sql.len() <= MAX_CONDITION_BYTES).then_some(sql)
    }

    /// Compares a timestamp with a bound that is a day wider, which is more than any clock change.
    fn with_margin(
        &self,
        column: &RemoteColumn,
        comparison: Comparison,
        value: &Value,
    ) -> Option<String> {
        let bound = |symbol: &str, margin: i64| {
            let moved = Value::Integer(value.as_integer()?.checked_add(margin)?);
            let (left, right) = self.operands(column, &moved)?;
            Some(format!("{left} {symbol} {right}"))
        };
        let (lower, upper) = (bound(">=", -MICROS_PER_DAY), bound("<=", MICROS_PER_DAY));
        match comparison {
            Comparison::Greater | Comparison::GreaterOrEqual => lower,
            Comparison::Less | Comparison::LessOrEqual => upper,
            Comparison::Equal => Some(format!("({} AND {})", lower?, upper?)),
            Comparison::NotEqual | Comparison::NullSafeEqual => None,
        }
    }

    /// Writes an `IN` list. Strings with equal bytes are equal under every collation, so the
    /// column's own collation loses no row, and lets the server use an index. We do this only for
    /// plain ASCII constants, which every character set can hold.
    fn in_list(&self, column: &RemoteColumn, values: &[Value]) -> Option<String> {
        let is_plain = |text: &&str| {
            text.bytes()
                .all(|byte| matches!(byte, b' '..=b'Z' | b'_' | b'a'..=b'z'))
        };
        let plain = |value: &Value| {
            value
                .as_str()
                .filter(is_plain)
                // The server compares a `CHAR(n)` value without its padding.
                .map(|it| column.char_length.map_or(it, |_| it.trim_end_matches(' ')))
                .map(|it| self.database.string(it))
        };
        let (left, items): (String, Vec<String>) = match values.iter().map(plain).collect() {
            Some(items) => (column.filter_sql.clone()?, items),
            None => {
                let pairs = values.iter().map(|value| self.operands(column, value));
                let (mut lefts, items): (Vec<_>, _) = pairs.collect::<Option<_>>()?;
                (lefts.pop()?, items)
            }
        };
        Some(format!("{left} IN ({})", items.join(", ")))
    }

    fn operands(&self, column: &RemoteColumn, value: &Value) -> Option<(String, String)> {
        let filter_sql = column.filter_sql.as_deref()?;
        match value.as_str() {
            Some(text) if text.contains('\0') || column.char_length.is_some() => None,
            Some(text) => Some(self.database.bytewise(filter_sql, text)),
            None => Some((filter_sql.to_owned(), self.constant(column, value)?)),
        }
    }

    fn constant(&self, column: &RemoteColumn, value: &Value) -> Option<String> {
        let zone = &self.database.login().zone;
        if let Value::Integer(number) = *value {
            let is_safe = match column.data_type {
                DataType::Date => SAFE_DAYS.contains(&number),
                DataType::Timestamp | DataType::TimestampNtz => {
                    SAFE_DAYS.contains(&number.div_euclid(MICROS_PER_DAY))
                        && !is_near_clock_change(number, column.zone.as_ref().unwrap_or(zone))
                }
                _ => true,
            };
            is_safe.then_some(())?;
        }
        literal(column, value, zone)
    }
}

/// Writes a number, boolean, date or timestamp as a literal to compare with this column.
pub(super) fn literal(column: &RemoteColumn, value: &Value, zone: &TimeZone) -> Option<String> {
    let text = |data_type| format_value(value, data_type, column.zone.as_ref().unwrap_or(zone));
    match &column.data_type {
        // The constant may be out of the range of the column's type, so it is written as a bigint.
        integer if integer.is_integer() => Some(text(&DataType::BigInt)),
        exact @ (DataType::Boolean | DataType::Decimal { .. }) => Some(text(exact)),
        DataType::Double if matches!(value, Value::Double(it) if it.is_normal()) => {
            Some(text(&DataType::Double))
        }
        time @ (DataType::Date | DataType::Timestamp | DataType::TimestampNtz) => {
            Some(format!("'{}{}'", text(time), column.zone_suffix))
        }
        _ => None,
    }
}

/// Whether the zone's clocks change within two days of this instant. Around such a change, local
/// times are not in the same order as the instants that they stand for.
fn is_near_clock_change(micros: i64, zone: &TimeZone) -> bool {
    let offset = |days: i64| offset_at(micros + days * MICROS_PER_DAY, zone);
    offset(-2) != offset(0) || offset(2) != offset(0)
}

fn symbol(comparison: Comparison) -> &'static str {
    match comparison {
        Comparison::Equal | Comparison::NullSafeEqual => "=",
        Comparison::NotEqual => "<>",
        Comparison::Less => "<",
        Comparison::LessOrEqual => "<=",
        Comparison::Greater => ">",
        Comparison::GreaterOrEqual => ">=",
    }
}
