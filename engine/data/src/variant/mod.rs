//! The values of [`DataType::Variant`], in the binary encoding that Parquet specifies.
//!
//! That encoding has two parts: the metadata, which is a dictionary of the keys, and the value. In
//! a column here they follow each other in one run of bytes. Bytes from outside pass through
//! [`join`], which checks them, so that [`read`] need not. [`crate::text::variant`] has their
//! JSON form.

mod writer;

use chrono::{DateTime, NaiveDate, NaiveTime, Timelike};
use parquet_variant::VariantDecimal16;
pub use parquet_variant::{Variant, VariantList, VariantMetadata, VariantObject};

use crate::calendar::MICROS_PER_SECOND;
use crate::{DataType, Error, Result, Value};
pub use writer::VariantWriter;

/// How many arrays and objects may lie around a value.
pub const DEEPEST_NESTING: usize = 127;

/// A column's value. The slot of a null may have no bytes, and reads as a variant's null.
#[inline]
pub fn read(bytes: &[u8]) -> Variant<'_, '_> {
    if bytes.is_empty() {
        return Variant::Null;
    }
    let metadata = VariantMetadata::new(bytes);
    let value = &bytes[metadata.size()..];
    Variant::new_with_metadata(metadata, value)
}

/// Checks the two parts of a variant from outside, and adds it to `out`.
pub fn join(out: &mut Vec<u8>, metadata: &[u8], value: &[u8]) -> Result<()> {
    let checked = VariantMetadata::try_new(metadata).map_err(malformed)?;
    out.extend_from_slice(&metadata[..checked.size()]);
    out.extend_from_slice(value);
    let checked = Variant::try_new_with_metadata(checked, value);
    checked.map(drop).map_err(malformed)
}

/// The cause goes into the detail, since it may quote a value.
pub fn malformed(cause: impl ToString) -> Error {
    Error::new("MALFORMED_VARIANT", "a variant is malformed").with_detail(cause.to_string())
}

/// What a variant holds, with the type that Spark gives it. `None` for an array or an object.
pub fn scalar(variant: &Variant) -> Option<(Value, DataType)> {
    let integer = |integer: i64, data_type| (Value::Integer(integer), data_type);
    Some(match variant {
        Variant::Object(_) | Variant::List(_) => return None,
        Variant::Null => (Value::Null, DataType::Void),
        Variant::BooleanTrue => (Value::Boolean(true), DataType::Boolean),
        Variant::BooleanFalse => (Value::Boolean(false), DataType::Boolean),
        Variant::Int8(number) => integer((*number).into(), DataType::BigInt),
        Variant::Int16(number) => integer((*number).into(), DataType::BigInt),
        Variant::Int32(number) => integer((*number).into(), DataType::BigInt),
        Variant::Int64(number) => integer(*number, DataType::BigInt),
        Variant::Decimal4(number) => shortest_decimal(number.integer().into(), number.scale()),
        Variant::Decimal8(number) => shortest_decimal(number.integer().into(), number.scale()),
        Variant::Decimal16(number) => shortest_decimal(number.integer(), number.scale()),
        Variant::Float(number) => (Value::Double((*number).into()), DataType::Float),
        Variant::Double(number) => (Value::Double(*number), DataType::Double),
        Variant::Date(date) => integer(date.to_epoch_days().into(), DataType::Date),
        Variant::TimestampMicros(at) | Variant::TimestampNanos(at) => {
            integer(at.timestamp_micros(), DataType::Timestamp)
        }
        Variant::TimestampNtzMicros(at) | Variant::TimestampNtzNanos(at) => {
            integer(at.and_utc().timestamp_micros(), DataType::TimestampNtz)
        }
        Variant::Time(time) => integer(micros_since_midnight(time), DataType::TIME),
        Variant::Binary(bytes) => (Value::Binary((*bytes).into()), DataType::Binary),
        Variant::String(text) => ((*text).into(), DataType::String),
        Variant::ShortString(text) => (text.as_str().into(), DataType::String),
        Variant::Uuid(id) => (id.to_string().as_str().into(), DataType::String),
    })
}

fn micros_since_midnight(time: &NaiveTime) -> i64 {
    let seconds = i64::from(time.num_seconds_from_midnight());
    seconds * MICROS_PER_SECOND + i64::from(time.nanosecond() / 1000)
}

/// As in Spark, a variant's decimal has no zeros at the end of its fraction.
fn shortest_decimal(mut digits: i128, mut scale: u8) -> (Value, DataType) {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    let precision = digits.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    let data_type = DataType::decimal(precision.max(scale), scale);
    (Value::Decimal(digits), data_type)
}

/// A boolean, a number or a time. `None` if it is out of range.
pub(crate) fn of_number(value: &Value, data_type: &DataType) -> Option<Variant<'static, 'static>> {
    let instant = DateTime::from_timestamp_micros;
    Some(match (value, data_type) {
        (Value::Boolean(boolean), _) => (*boolean).into(),
        (Value::Integer(days), DataType::Date) => NaiveDate::from_epoch_days(*days as i32)?.into(),
        (Value::Integer(at), DataType::Timestamp) => Variant::TimestampMicros(instant(*at)?),
        (Value::Integer(at), DataType::TimestampNtz) => {
            Variant::TimestampNtzMicros(instant(*at)?.naive_utc())
        }
        (Value::Integer(at), DataType::Time(_)) => Variant::Time(instant(*at)?.time()),
        (Value::Integer(integer), _) => Variant::Int64(*integer),
        (Value::Double(number), DataType::Float) => (*number as f32).into(),
        (Value::Double(number), _) => (*number).into(),
        (Value::Decimal(digits), DataType::Decimal { scale, .. }) => {
            VariantDecimal16::try_new(*digits, *scale).ok()?.into()
        }
        _ => return None,
    })
}
