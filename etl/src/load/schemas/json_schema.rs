//! Converts a JSON Schema to columns.

use serde_json::Value as Json;
use tributary::{DataType, Error, Field, Result};

use super::columns;
use crate::schema::{DeclaredSchema, items, parse_json};

/// References can make a short JSON Schema stand for a huge type, or for an endless one.
const MAX_TYPES: usize = 100_000;
const MAX_NESTING: usize = 100;

impl DeclaredSchema {
    pub fn from_json_schema(text: &str) -> Result<Self> {
        let root = parse_json(text)?;
        let mut reader = JsonSchemaReader {
            root: &root,
            types: 0,
        };
        let fields = columns(reader.data_type(&root, 0)?)?;
        let required = reader.required(&root, &DataType::Struct(fields.clone()))?;
        Ok(Self::new(fields, required))
    }
}

fn allows_null(types: &Json) -> bool {
    types == "null" || items(types).any(|it| it == "null")
}

struct JsonSchemaReader<'a> {
    root: &'a Json,
    types: usize,
}

impl<'a> JsonSchemaReader<'a> {
    fn follow(&self, mut schema: &'a Json) -> Result<&'a Json> {
        for _ in 0..MAX_NESTING {
            let Some(reference) = schema["$ref"].as_str() else {
                return Ok(schema);
            };
            let found = reference
                .strip_prefix('#')
                .and_then(|it| self.root.pointer(it));
            let missing = || Error::plain(format!("`$ref` {reference} is not within the schema"));
            schema = found.ok_or_else(missing)?;
        }
        Err(Error::plain("a `$ref` leads to itself"))
    }

    /// The paths that may not be null, in a schema that has been read as `data_type`.
    fn required(&self, schema: &'a Json, data_type: &DataType) -> Result<Vec<Vec<String>>> {
        let schema = self.follow(schema)?;
        let parts = match data_type {
            DataType::Array(item) => vec![("element", &schema["items"], &**item)],
            DataType::Map(_, value) => vec![("value", &schema["additionalProperties"], &**value)],
            DataType::Struct(fields) => Vec::from_iter(fields.iter().map(|field| {
                (
                    &*field.name,
                    &schema["properties"][&*field.name],
                    &field.data_type,
                )
            })),
            _ => Vec::new(),
        };
        let mut paths = Vec::new();
        for name in items(&schema["required"]).filter_map(Json::as_str) {
            if !allows_null(&self.follow(&schema["properties"][name])?["type"]) {
                paths.push(vec![name.to_owned()]);
            }
        }
        for (name, schema, data_type) in parts {
            let below = self.required(schema, data_type)?.into_iter();
            paths.extend(below.map(|path| [vec![name.to_owned()], path].concat()));
        }
        Ok(paths)
    }

    fn data_type(&mut self, schema: &'a Json, depth: usize) -> Result<DataType> {
        self.types += 1;
        if depth > MAX_NESTING || self.types > MAX_TYPES {
            return Err(Error::plain(format!(
                "a schema may hold {MAX_TYPES} types, nested {MAX_NESTING} deep, and not itself"
            )));
        }
        let schema = self.follow(schema)?;
        let names = items(&schema["type"]).chain([&schema["type"]]);
        let names: Vec<_> = names
            .filter_map(Json::as_str)
            .filter(|it| *it != "null")
            .collect();
        Ok(match (&names[..], schema["properties"].as_object()) {
            (["string"], _) => DataType::String,
            (["integer"], _) => DataType::BigInt,
            (["number"], _) => DataType::Double,
            (["boolean"], _) => DataType::Boolean,
            (["array"], _) => DataType::array(self.data_type(&schema["items"], depth + 1)?),
            (["object"] | [], Some(properties)) => {
                let field = |(name, schema): (&String, &'a Json)| {
                    let data_type = self.data_type(schema, depth + 1);
                    let named = |error: Error| {
                        if depth == 0 {
                            error.context(name)
                        } else {
                            error
                        }
                    };
                    Ok(Field::new(name.as_str(), data_type.map_err(named)?))
                };
                DataType::Struct(properties.iter().map(field).collect::<Result<_>>()?)
            }
            (["object"], None) if schema["additionalProperties"].is_object() => {
                let value = self.data_type(&schema["additionalProperties"], depth + 1)?;
                DataType::map(DataType::String, value)
            }
            _ => {
                let help =
                    "give one `type`, with \"null\" if you like, and an object's `properties`";
                let error = Error::unsupported(format!("the JSON Schema type {}", schema["type"]));
                return Err(error.with_help(help));
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use tributary::plan::parse_schema;

    use super::*;

    #[test]
    fn json_schema_follows_references_but_not_forever() {
        let text = r##"{"required": ["id", "tags"], "$defs": {"n": {"type": "integer"}},
            "properties": {"id": {"$ref": "#/$defs/n"},
                           "tags": {"type": ["array", "null"], "items": {"type": "number"}}}}"##;
        let schema = DeclaredSchema::from_json_schema(text).unwrap();
        assert_eq!(
            schema.fields,
            parse_schema("id LONG, tags ARRAY<DOUBLE>").unwrap()
        );
        assert_eq!(schema.required, ["id"]);
        assert!(DeclaredSchema::from_json_schema(&text.replace("#/$defs/n", "#")).is_err());
    }
}
