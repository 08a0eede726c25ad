//! Data types and schemas.

use serde_json::Value as Json;
use tributary::names::{ddl, identifier};
use tributary::plan::{
    Collation, IntervalUnit, MAX_DECIMAL_PRECISION, Metadata, parse_data_type, parse_schema_json,
};
use tributary::{DataType, Error, Field, Result, Schema};
use tributary_connect_proto::types::{
    self as proto, ArrayType, DecimalType, IntervalType, MapType, StringType, StructField,
    StructType, TimeType, TypeKind,
};

/// The units of each kind of interval, in the order in which the protocol numbers them.
const YEAR_MONTH: [IntervalUnit; 2] = [IntervalUnit::Year, IntervalUnit::Month];
const DAY_TIME: [IntervalUnit; 4] = [
    IntervalUnit::Day,
    IntervalUnit::Hour,
    IntervalUnit::Minute,
    IntervalUnit::Second,
];

/// Converts a struct type to a schema.
pub(crate) fn schema_of(theirs: &proto::DataType) -> Result<Schema> {
    match type_of(theirs)? {
        DataType::Struct(fields) => Ok(fields),
        other => Err(Error::plain(format!(
            "a schema must be a struct, not {}",
            other.sql()
        ))),
    }
}

/// The fields of a struct keep their nullability and metadata.
pub(crate) fn type_of(theirs: &proto::DataType) -> Result<DataType> {
    let unknown = || Error::unsupported("a data type of a later version of Spark");
    let part = |part: &Option<Box<proto::DataType>>| type_of(part.as_deref().ok_or_else(unknown)?);
    Ok(match theirs.kind.as_ref().ok_or_else(unknown)? {
        TypeKind::Null(()) => DataType::Void,
        TypeKind::Binary(()) => DataType::Binary,
        TypeKind::Boolean(()) => DataType::Boolean,
        TypeKind::Byte(()) => DataType::TinyInt,
        TypeKind::Short(()) => DataType::SmallInt,
        TypeKind::Integer(()) => DataType::Int,
        TypeKind::Long(()) => DataType::BigInt,
        TypeKind::Float(()) => DataType::Float,
        TypeKind::Double(()) => DataType::Double,
        TypeKind::Decimal(it) => decimal(it.precision.unwrap_or(10), it.scale.unwrap_or(0))?,
        TypeKind::String(it) if !it.collation.is_empty() => Collation::string_type(&it.collation)?,
        TypeKind::String(_) | TypeKind::Char(_) | TypeKind::VarChar(_) => DataType::String,
        TypeKind::Date(()) => DataType::Date,
        TypeKind::Timestamp(()) => DataType::Timestamp,
        TypeKind::TimestampNtz(()) => DataType::TimestampNtz,
        TypeKind::Time(it) => time(it.precision)?,
        TypeKind::CalendarInterval(()) => DataType::CalendarInterval,
        TypeKind::YearMonthInterval(it) => {
            let (first, last) = units(it, &YEAR_MONTH)?;
            DataType::YearMonthInterval(first, last)
        }
        TypeKind::DayTimeInterval(it) => {
            let (first, last) = units(it, &DAY_TIME)?;
            DataType::DayTimeInterval(first, last)
        }
        TypeKind::Variant(()) => DataType::Variant,
        TypeKind::Array(it) => DataType::array(part(&it.element_type)?),
        TypeKind::Map(it) => DataType::map(part(&it.key_type)?, part(&it.value_type)?),
        TypeKind::Struct(it) => {
            DataType::Struct(it.fields.iter().map(field_of).collect::<Result<_>>()?)
        }
        TypeKind::Unparsed(it) => {
            let written = tributary::plan::WrittenType::parse_type_or_columns(&it.text)?;
            written.meaning(&DataType::Timestamp).clone()
        }
        TypeKind::Udt(_) => return Err(Error::unsupported("a user-defined type")),
        TypeKind::Geometry(()) | TypeKind::Geography(()) => {
            return Err(Error::unsupported("a geospatial type"));
        }
        TypeKind::TimestampNtzNanos(()) | TypeKind::TimestampLtzNanos(()) => {
            return Err(Error::unsupported("a timestamp in nanoseconds"));
        }
    })
}

pub(super) fn decimal(precision: i32, scale: i32) -> Result<DataType> {
    let most = i32::from(MAX_DECIMAL_PRECISION);
    match (1..=most).contains(&precision) && (0..=precision).contains(&scale) {
        true => Ok(DataType::decimal(precision as u8, scale as u8)),
        // The parser has Spark's error for each way of being out of range.
        false => parse_data_type(&format!("decimal({precision},{scale})")),
    }
}

pub(super) fn time(precision: Option<i32>) -> Result<DataType> {
    parse_data_type(&format!("time({})", precision.unwrap_or(6)))
}

fn units(interval: &IntervalType, all: &[IntervalUnit]) -> Result<(IntervalUnit, IntervalUnit)> {
    let unit = |field: Option<i32>, default: Option<&IntervalUnit>| match field {
        Some(field) => all.get(usize::try_from(field).ok()?).copied(),
        None => default.copied(),
    };
    let (first, last) = (
        unit(interval.start_field, all.first()),
        unit(interval.end_field, all.last()),
    );
    let units = first.zip(last).filter(|(first, last)| first <= last);
    units.ok_or_else(|| Error::plain("an interval type has units that do not go together"))
}

fn field_of(theirs: &StructField) -> Result<Field> {
    let data_type = theirs.data_type.clone().unwrap_or_default();
    let metadata = theirs.metadata.as_deref().map(metadata_of).transpose()?;
    Ok(Field {
        nullable: theirs.nullable,
        required_items: required_items(&data_type),
        metadata: metadata.unwrap_or_default(),
        ..Field::new(theirs.name.as_str(), type_of(&data_type)?)
    })
}

/// Reads a field's metadata, which is a JSON object.
pub(crate) fn metadata_of(json: &str) -> Result<Metadata> {
    let entries = serde_json::from_str(json);
    let invalid = |_| Error::plain("a field's metadata must be a JSON object");
    entries.map(Metadata::new).map_err(invalid)
}

/// See [`Field::required_items`].
fn required_items(theirs: &proto::DataType) -> Option<u32> {
    let (item, is_nullable) = match theirs.kind.as_ref()? {
        TypeKind::Array(it) => (&it.element_type, it.contains_null),
        TypeKind::Map(it) => (&it.value_type, it.value_contains_null),
        _ => return None,
    };
    let deeper = item.as_deref().and_then(required_items).unwrap_or(0);
    Some(deeper << 1 | u32::from(!is_nullable))
}

/// Reads Spark's JSON for a schema, with what it says of nulls inside arrays and maps.
pub(crate) fn schema_of_json(json: &Json) -> Result<Schema> {
    let fields = parse_schema_json(json).map_err(|error| {
        match json.to_string().contains(r#""type":"udt""#) {
            true => Error::unsupported("a user-defined type"),
            false => error,
        }
    })?;
    Ok(with_required_items(&fields, json))
}

fn with_required_items(fields: &[Field], json: &Json) -> Schema {
    fn described(data_type: &DataType, json: &Json) -> (DataType, u32) {
        let item = |item: &DataType, key: &str, flag: &str| {
            let (item, deeper) = described(item, &json[key]);
            (item, deeper << 1 | u32::from(json[flag] == false))
        };
        match data_type {
            DataType::Array(element) => {
                let (element, required) = item(element, "elementType", "containsNull");
                (DataType::array(element), required)
            }
            DataType::Map(key, value) => {
                let (value, required) = item(value, "valueType", "valueContainsNull");
                (DataType::map(DataType::clone(key), value), required)
            }
            DataType::Struct(fields) => (DataType::Struct(with_required_items(fields, json)), 0),
            other => (other.clone(), 0),
        }
    }
    let field = |(position, field): (usize, &Field)| {
        let (data_type, required) = described(&field.data_type, &json["fields"][position]["type"]);
        Field {
            data_type,
            required_items: Some(required),
            ..field.clone()
        }
    };
    fields.iter().enumerate().map(field).collect()
}

pub(crate) fn schema_to_proto(fields: &[Field]) -> proto::DataType {
    let field = |it: &Field| {
        let metadata = it.metadata.to_map();
        StructField {
            name: it.name.to_string(),
            data_type: Some(type_to_proto(&it.data_type, it.required_items.unwrap_or(0))),
            nullable: it.nullable,
            metadata: (!metadata.is_empty()).then(|| Json::Object(metadata).to_string()),
        }
    };
    let fields = fields.iter().map(field).collect();
    proto::DataType {
        kind: Some(TypeKind::Struct(StructType { fields })),
    }
}

/// `required_items` is as in a [`Field`].
pub(crate) fn type_to_proto(ours: &DataType, required_items: u32) -> proto::DataType {
    let item = |item: &DataType| Some(Box::new(type_to_proto(item, required_items >> 1)));
    let items_are_nullable = required_items & 1 == 0;
    let interval = |first, last, all: &[IntervalUnit]| {
        let field = |unit| all.iter().position(|it| it == unit).map(|at| at as i32);
        IntervalType {
            start_field: field(first),
            end_field: field(last),
        }
    };
    let string = |collation| TypeKind::String(StringType { collation });
    let kind = match ours {
        DataType::Void => TypeKind::Null(()),
        DataType::Boolean => TypeKind::Boolean(()),
        DataType::TinyInt => TypeKind::Byte(()),
        DataType::SmallInt => TypeKind::Short(()),
        DataType::Int => TypeKind::Integer(()),
        DataType::BigInt => TypeKind::Long(()),
        DataType::Float => TypeKind::Float(()),
        DataType::Double => TypeKind::Double(()),
        DataType::Decimal { precision, scale } => TypeKind::Decimal(DecimalType {
            scale: Some((*scale).into()),
            precision: Some((*precision).into()),
        }),
        DataType::String => string("UTF8_BINARY".into()),
        DataType::Collated(collation) => string(collation.to_string()),
        DataType::Binary => TypeKind::Binary(()),
        DataType::Date => TypeKind::Date(()),
        DataType::Timestamp => TypeKind::Timestamp(()),
        DataType::TimestampNtz => TypeKind::TimestampNtz(()),
        DataType::Time(places) => TypeKind::Time(TimeType {
            precision: Some((*places).into()),
        }),
        DataType::YearMonthInterval(first, last) => {
            TypeKind::YearMonthInterval(interval(first, last, &YEAR_MONTH))
        }
        DataType::DayTimeInterval(first, last) => {
            TypeKind::DayTimeInterval(interval(first, last, &DAY_TIME))
        }
        DataType::CalendarInterval => TypeKind::CalendarInterval(()),
        DataType::Variant => TypeKind::Variant(()),
        DataType::Array(element) => TypeKind::Array(ArrayType {
            element_type: item(element),
            contains_null: items_are_nullable,
        }),
        DataType::Map(key, value) => TypeKind::Map(MapType {
            key_type: Some(Box::new(type_to_proto(key, 0))),
            value_type: item(value),
            value_contains_null: items_are_nullable,
        }),
        DataType::Struct(fields) => return schema_to_proto(fields),
    };
    proto::DataType { kind: Some(kind) }
}

/// Formats columns as the DDL that a Spark reader takes for its `schema`.
pub(crate) fn schema_ddl(fields: &[Field]) -> String {
    let column = |field: &Field| format!("{} {}", identifier(&field.name), ddl(&field.data_type));
    Vec::from_iter(fields.iter().map(column)).join(", ")
}
