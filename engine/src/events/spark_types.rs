//! Types as Spark's own classes print them.

use serde_json::{Value as Json, json};
use tributary_plan::{DataType, Field};

/// As Spark's `typeName`.
fn type_name(data_type: &DataType) -> String {
    match data_type {
        DataType::TinyInt => "byte".into(),
        DataType::SmallInt => "short".into(),
        DataType::Int => "integer".into(),
        DataType::BigInt => "long".into(),
        other => other.to_string(),
    }
}

/// As a Spark type prints itself, such as `LongType`.
pub(super) fn class_name(data_type: &DataType) -> String {
    match data_type {
        DataType::Void => "NullType".into(),
        DataType::TimestampNtz => "TimestampNTZType".into(),
        DataType::Decimal { precision, scale } => format!("DecimalType({precision},{scale})"),
        DataType::YearMonthInterval(..) => "YearMonthIntervalType".into(),
        DataType::DayTimeInterval(..) => "DayTimeIntervalType".into(),
        DataType::Array(item) => format!("ArrayType({},true)", class_name(item)),
        DataType::Map(key, value) => {
            format!("MapType({},{},true)", class_name(key), class_name(value))
        }
        DataType::Struct(fields) => {
            let field = |it: &Field| {
                format!(
                    "StructField({},{},true)",
                    it.name,
                    class_name(&it.data_type)
                )
            };
            format!(
                "StructType({})",
                fields.iter().map(field).collect::<Vec<_>>().join(",")
            )
        }
        plain => capitalized(&type_name(plain)) + "Type",
    }
}

/// Spark's schema JSON.
pub(super) fn type_json(data_type: &DataType) -> Json {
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
                json!({"name": &*it.name, "type": data_type, "nullable": true, "metadata": {}})
            };
            json!({"type": "struct", "fields": fields.iter().map(field).collect::<Vec<_>>()})
        }
        plain => type_name(plain).into(),
    }
}

pub(super) fn capitalized(word: &str) -> String {
    let mut letters = word.chars();
    letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect()
}
