//! Types in the JSON form that Spark's `DataType.json` gives, which Delta's log and Parquet's footer
//! store too.

use serde_json::{Value as Json, json};

use crate::{DataType, Error, Field, Metadata, Result, Schema, parse_data_type};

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
                let it = it.stored();
                json!({
                    "name": *it.name,
                    "type": type_json(&it.data_type),
                    "nullable": it.nullable,
                    "metadata": it.metadata.to_map(),
                })
            };
            json!({"type": "struct", "fields": Vec::from_iter(fields.iter().map(field))})
        }
        plain => type_name(plain).into(),
    }
}

/// Fields keep their nullability and metadata.
pub fn parse_type_json(json: &Json) -> Result<DataType> {
    let part = |key: &str| parse_type_json(&json[key]);
    match (json.as_str(), json["type"].as_str()) {
        (Some(name), _) => parse_data_type(name),
        (_, Some("array")) => Ok(DataType::array(part("elementType")?)),
        (_, Some("map")) => Ok(DataType::map(part("keyType")?, part("valueType")?)),
        (_, Some("struct")) => parse_schema_json(json).map(DataType::Struct),
        _ => Err(invalid()),
    }
}

pub fn parse_type_json_text(text: &str) -> Result<DataType> {
    parse_type_json(&serde_json::from_str(text).map_err(|_| invalid())?)
}

/// The fields of a struct's JSON.
pub fn parse_schema_json(json: &Json) -> Result<Schema> {
    let field = |json: &Json| {
        let name = json["name"].as_str().ok_or_else(invalid)?;
        let data_type = parse_type_json(&json["type"]);
        Ok(Field {
            name: name.into(),
            data_type: data_type.map_err(|error| error.context(format!("`{name}`")))?,
            nullable: json["nullable"] != false,
            required_items: None,
            metadata: Metadata::new(json["metadata"].as_object().cloned().unwrap_or_default()),
        })
    };
    let fields = json["fields"].as_array().ok_or_else(invalid)?;
    fields.iter().map(field).collect()
}

fn invalid() -> Error {
    Error::new("INVALID_JSON_DATA_TYPE", "the JSON is not a schema")
}
