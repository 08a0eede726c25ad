//! A schema that a job declares, and its uses while the job runs: checking an output's columns, and
//! encoding and decoding Avro. `load::schemas` reads one from its text.

pub(crate) mod http;
mod registry;

use std::sync::Arc;

use serde_json::Value as Json;
use tributary::{DataType, Error, Field, Result, Schema};
use tributary_io::AvroSchema;

pub use registry::Framing;
pub(crate) use registry::RegistrySchema;

use crate::sql::identifier;

/// Columns, and which of them may not be null.
#[derive(Clone)]
pub struct DeclaredSchema {
    pub fields: Schema,
    /// The columns that may not be null.
    pub required: Vec<String>,
    /// The paths of the nested fields that may not be null.
    required_within: Vec<Vec<String>>,
    /// The JSON, if it is an Avro schema.
    pub(crate) avro: Option<String>,
    pub(crate) registered: Option<Arc<RegistrySchema>>,
}

impl DeclaredSchema {
    pub(crate) fn new(fields: Schema, required: Vec<Vec<String>>) -> Self {
        let (columns, required_within): (Vec<_>, _) =
            required.into_iter().partition(|it| it.len() == 1);
        Self {
            fields,
            required: columns.concat(),
            required_within,
            avro: None,
            registered: None,
        }
    }

    /// Lists the columns and nested fields that may not be null, in the form that
    /// [`tributary::Output::requiring`] takes.
    pub(crate) fn required_paths(&self) -> Vec<String> {
        let quoted = |name: &String| identifier(name);
        let paths = self.required_within.iter();
        let paths = paths.map(|path| Vec::from_iter(path.iter().map(quoted)).join("."));
        self.required.iter().cloned().chain(paths).collect()
    }

    pub(crate) fn data_type(&self) -> DataType {
        DataType::Struct(self.fields.clone())
    }

    pub(crate) fn to_avro(&self) -> Result<String> {
        if let Some(avro) = &self.avro {
            return Ok(avro.clone());
        }
        let mut json = parse_json(&AvroSchema::describe(&self.data_type())?)?;
        // A required field must not be a union with null, because Avro encodes a union with an
        // extra branch index.
        let columns = self.required.iter().map(std::slice::from_ref);
        for path in columns.chain(self.required_within.iter().map(Vec::as_slice)) {
            if let Some(union) = avro_type_at(&mut json, path).filter(|it| it.is_array()) {
                *union = union[0].take();
            }
        }
        Ok(json.to_string())
    }

    /// Checks that each of `columns` is declared with the same type, and that no required column is
    /// missing. Nothing is cast.
    pub(crate) fn validate(&self, columns: &[Field]) -> Result<()> {
        let mut differences = Vec::new();
        for Field {
            name, data_type, ..
        } in columns
        {
            match self
                .fields
                .iter()
                .find(|it| it.name.eq_ignore_ascii_case(name))
            {
                None => differences.push(format!("`{name}` is not in the schema")),
                Some(Field {
                    data_type: wanted, ..
                }) if wanted != data_type => {
                    differences.push(format!("`{name}` is {data_type}, not {wanted}"));
                }
                Some(_) => {}
            }
        }
        let is_missing =
            |name: &&String| !columns.iter().any(|it| it.name.eq_ignore_ascii_case(name));
        let missing = self.required.iter().filter(is_missing);
        differences.extend(missing.map(|name| format!("`{name}` is required, and missing")));
        if differences.is_empty() {
            return Ok(());
        }
        let differences = differences.join("; ");
        Err(Error::plain(format!(
            "the output does not fit its schema: {differences}"
        )))
    }
}

/// Finds the type at `path` in a schema from [`AvroSchema::describe`], whose unions have null last.
fn avro_type_at<'a>(schema: &'a mut Json, path: &[String]) -> Option<&'a mut Json> {
    path.iter().try_fold(schema, |outer, name| {
        let outer = if outer.is_array() {
            &mut outer[0]
        } else {
            outer
        };
        match outer["type"].as_str()? {
            "array" => outer.get_mut("items"),
            "map" => outer.get_mut("values"),
            _ => {
                let mut fields = outer.get_mut("fields")?.as_array_mut()?.iter_mut();
                fields.find(|it| it["name"] == **name)?.get_mut("type")
            }
        }
    })
}

pub(crate) fn parse_json(text: &str) -> Result<Json> {
    serde_json::from_str(text).map_err(|error| Error::plain(format!("invalid JSON: {error}")))
}

pub(crate) fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}
