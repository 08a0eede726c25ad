//! Reads the schemas that a job declares, in Spark's DDL, Avro or JSON Schema.

mod json_schema;

use serde_json::Value as Json;
use tributary::plan::{DdlReader, parse_data_type, parse_schema};
use tributary::{DataType, Error, Field, Result, Schema};
use tributary_io::AvroSchema;

use crate::schema::http::{cannot_read, download};
use crate::schema::{DeclaredSchema, items, parse_json};

/// The text at a path, or at a `file:`, `http:` or `https:` URL.
pub(super) fn fetch(place: &str) -> Result<String> {
    let text = if place.starts_with("http://") || place.starts_with("https://") {
        download(place).map_err(|error| cannot_read(place, error))?
    } else {
        let path = place
            .strip_prefix("file://")
            .or(place.strip_prefix("file:"));
        std::fs::read_to_string(path.unwrap_or(place)).map_err(|error| cannot_read(place, error))?
    };
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

impl DeclaredSchema {
    pub fn from_ddl(text: &str) -> Result<Self> {
        let mut reader = DdlReader::new(text, 0);
        // A schema written as `STRUCT<...>` does not parse as a list of fields. None of its columns
        // is required.
        let declared = reader.declared_fields().unwrap_or_default();
        let required = declared.iter().flat_map(Field::required_paths).collect();
        Ok(Self::new(parse_schema(text)?, required))
    }

    pub fn from_avro(text: &str) -> Result<Self> {
        let avro = AvroSchema::parse(text)?;
        let mut schema = Self::new(columns(avro.data_type().clone())?, avro.required_paths());
        schema.avro = Some(text.to_owned());
        Ok(schema)
    }

    /// Reads a JSON array of objects that each have a `name` and a `type`.
    pub(crate) fn from_names_and_types(text: &str) -> Result<Schema> {
        let field = |json: &Json| match (json["name"].as_str(), json["type"].as_str()) {
            (Some(name), Some(data_type)) => Ok(Field::new(name, parse_data_type(data_type)?)),
            _ => Err(Error::plain("each column needs a `name` and a `type`")),
        };
        items(&parse_json(text)?).map(field).collect()
    }
}

fn columns(data_type: DataType) -> Result<Schema> {
    match data_type {
        DataType::Struct(fields) => Ok(fields),
        other => Err(Error::plain(format!(
            "a schema must have columns, and this is {other}"
        ))),
    }
}
