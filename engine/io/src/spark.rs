//! How Spark stores its types in formats that lack them.

use serde_json::{Value as Json, json};
use tributary_plan::text::POWERS_OF_TEN;
use tributary_plan::{DataType, Field, parse_data_type};

/// The attribute under which Avro and ORC keep the name of such a type.
pub(crate) const TYPE_ATTRIBUTE: &str = "spark.sql.catalyst.type";

/// The type of that name, if it is one that is stored as the integer type `stored`.
pub(crate) fn named_type(name: &str, stored: &DataType) -> Option<DataType> {
    use DataType::*;
    let named = parse_data_type(name).ok()?;
    matches!(
        (&named, stored),
        (YearMonthInterval(..), Int) | (DayTimeInterval(..) | TimestampNtz, BigInt)
    )
    .then_some(named)
}

/// The fewest bytes that hold any decimal of a precision.
pub(crate) fn decimal_bytes(precision: u8) -> u32 {
    let bits_with_sign = POWERS_OF_TEN[usize::from(precision)].ilog2() + 2;
    bits_with_sign.div_ceil(8)
}

/// The note in which Parquet keeps Spark's own schema, as JSON.
pub(crate) const SCHEMA_NOTE: &str = "org.apache.spark.sql.parquet.row.metadata";

/// Spark's name for a type that holds no other, such as `long`.
pub fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::TinyInt => "byte".into(),
        DataType::SmallInt => "short".into(),
        DataType::Int => "integer".into(),
        DataType::BigInt => "long".into(),
        other => other.to_string(),
    }
}

/// Spark's JSON for a type.
pub fn type_json(data_type: &DataType) -> Json {
    match data_type {
        DataType::Array(item) => {
            json!({"type": "array", "elementType": type_json(item), "containsNull": true})
        }
        DataType::Map(key, value) => json!({
            "type": "map",
            "keyType": type_json(key),
            "valueType": type_json(value),
            "valueContainsNull": true,
        }),
        DataType::Struct(fields) => {
            let field = |it: &Field| {
                let data_type = type_json(&it.data_type);
                json!({"name": *it.name, "type": data_type, "nullable": true, "metadata": {}})
            };
            json!({"type": "struct", "fields": Vec::from_iter(fields.iter().map(field))})
        }
        plain => type_name(plain).into(),
    }
}

/// A stored type, with intervals where Spark's JSON for it has them.
fn with_intervals(stored: &DataType, json: &Json) -> DataType {
    match stored {
        DataType::Array(item) => DataType::array(with_intervals(item, &json["elementType"])),
        DataType::Map(key, value) => DataType::map(
            with_intervals(key, &json["keyType"]),
            with_intervals(value, &json["valueType"]),
        ),
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|it| field_with_intervals(it, json))
                .collect(),
        ),
        _ => json
            .as_str()
            .and_then(|name| named_type(name, stored))
            .unwrap_or(stored.clone()),
    }
}

pub(crate) fn field_with_intervals(stored: &Field, of_struct: &Json) -> Field {
    let mut fields = of_struct["fields"].as_array().into_iter().flatten();
    match fields.find(|field| field["name"] == *stored.name) {
        Some(field) => Field::new(
            stored.name.clone(),
            with_intervals(&stored.data_type, &field["type"]),
        ),
        None => stored.clone(),
    }
}

/// Whether a schema's JSON is needed, since Parquet's own types do not tell it all.
pub(crate) fn has_intervals(schema_json: &str) -> bool {
    schema_json.contains("\"interval ")
}
