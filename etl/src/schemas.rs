//! A job's schemas: the three languages that they are written in, and where they are fetched from.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value as Json;
use tributary::plan::{DdlReader, parse_data_type, parse_schema};
use tributary::{DataType, Error, Field, Result, Schema};
use tributary_io::AvroSchema;
use ureq::tls::{RootCerts, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(30);
/// References can make a short JSON Schema stand for a huge type, or for an endless one.
const MOST_TYPES: usize = 100_000;
const MOST_NESTING: usize = 100;

#[derive(Clone)]
pub struct DeclaredSchema {
    pub fields: Schema,
    /// The columns that may not be null.
    pub required: Vec<String>,
    /// The JSON, if it is an Avro schema.
    avro: Option<String>,
}

impl DeclaredSchema {
    pub fn from_ddl(text: &str) -> Result<Self> {
        let mut reader = DdlReader::new(text, 0);
        // A whole `STRUCT<...>` is no list of columns, and requires none.
        let required = reader.fields().map(|_| reader.required());
        Ok(Self {
            fields: parse_schema(text)?,
            required: required.unwrap_or_default(),
            avro: None,
        })
    }

    pub fn from_avro(text: &str) -> Result<Self> {
        let fields = columns(AvroSchema::parse(text)?.data_type().clone())?;
        let json = parse_json(text)?;
        let required = items(&json["fields"]).filter(|field| !allows_null(&field["type"]));
        Ok(Self {
            fields,
            required: required
                .filter_map(|it| it["name"].as_str().map(String::from))
                .collect(),
            avro: Some(text.to_owned()),
        })
    }

    pub fn from_json_schema(text: &str) -> Result<Self> {
        let root = parse_json(text)?;
        let mut reader = JsonSchemaReader {
            root: &root,
            types: 0,
        };
        let (fields, top) = (columns(reader.data_type(&root, 0)?)?, reader.follow(&root)?);
        let is_required = |name: &&str| {
            let property = reader.follow(&top["properties"][name]);
            property.is_ok_and(|it| !allows_null(&it["type"]))
        };
        let required = items(&top["required"])
            .filter_map(Json::as_str)
            .filter(is_required);
        Ok(Self {
            fields,
            required: required.map(String::from).collect(),
            avro: None,
        })
    }

    /// A JSON array of objects with a `name` and a `type`.
    pub(crate) fn from_names_and_types(text: &str) -> Result<Schema> {
        let field = |json: &Json| match (json["name"].as_str(), json["type"].as_str()) {
            (Some(name), Some(data_type)) => Ok(Field::new(name, parse_data_type(data_type)?)),
            _ => Err(Error::plain("each column needs a `name` and a `type`")),
        };
        items(&parse_json(text)?).map(field).collect()
    }

    pub(crate) fn data_type(&self) -> DataType {
        DataType::Struct(self.fields.clone())
    }

    pub(crate) fn to_avro(&self) -> Result<String> {
        if let Some(avro) = &self.avro {
            return Ok(avro.clone());
        }
        let mut json = parse_json(&AvroSchema::describe(&self.data_type())?)?;
        // The bytes differ: only a field that may be null says which branch it is.
        for field in json["fields"].as_array_mut().into_iter().flatten() {
            let is_required = self.required.iter().any(|name| field["name"] == **name);
            let plain = items(&field["type"]).find(|it| *it != "null").cloned();
            if let Some(plain) = plain.filter(|_| is_required) {
                *field = serde_json::json!({"name": field["name"], "type": plain});
            }
        }
        Ok(json.to_string())
    }

    /// Each column must be declared, with the same type. Nothing is cast.
    pub(crate) fn validate(&self, columns: &[Field]) -> Result<()> {
        let mut differences = Vec::new();
        for Field { name, data_type } in columns {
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

fn parse_json(text: &str) -> Result<Json> {
    serde_json::from_str(text).map_err(|error| Error::plain(format!("invalid JSON: {error}")))
}

fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}

fn allows_null(types: &Json) -> bool {
    types == "null" || items(types).any(|it| it == "null")
}

fn columns(data_type: DataType) -> Result<Schema> {
    match data_type {
        DataType::Struct(fields) => Ok(fields),
        other => Err(Error::plain(format!(
            "a schema must have columns, and this is {other}"
        ))),
    }
}

struct JsonSchemaReader<'a> {
    root: &'a Json,
    types: usize,
}

impl<'a> JsonSchemaReader<'a> {
    fn follow(&self, mut schema: &'a Json) -> Result<&'a Json> {
        for _ in 0..MOST_NESTING {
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

    fn data_type(&mut self, schema: &'a Json, depth: usize) -> Result<DataType> {
        self.types += 1;
        if depth > MOST_NESTING || self.types > MOST_TYPES {
            return Err(Error::plain(format!(
                "a schema may hold {MOST_TYPES} types, nested {MOST_NESTING} deep, and not itself"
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

/// The text at a path, or at a `file:`, `http:` or `https:` URL.
pub(crate) fn fetch(place: &str) -> Result<String> {
    let text = if place.starts_with("http://") || place.starts_with("https://") {
        download(place)
    } else {
        let path = place
            .strip_prefix("file://")
            .or(place.strip_prefix("file:"));
        std::fs::read_to_string(path.unwrap_or(place)).map_err(|error| error.to_string())
    };
    let place = tributary::lineage::Redactor::default().redact(place);
    let text =
        text.map_err(|error| Error::plain(format!("cannot read the schema at {place}: {error}")))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn download(url: &str) -> Result<String, String> {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds in seconds"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(provider);
    let config = ureq::Agent::config_builder().tls_config(tls.build());
    let agent = config.timeout_global(Some(TIMEOUT)).build().new_agent();
    let text = agent
        .get(url)
        .call()
        .and_then(|mut it| it.body_mut().read_to_string());
    text.map_err(|error| error.to_string())
}

/// From the first of Confluent's registries that answers: the schema `id`, else a subject's latest.
pub(crate) fn from_registry(urls: &str, id: Option<&str>, subject: Option<&str>) -> Result<String> {
    let escaped = |name: &str| -> String {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        name.bytes().map(escape).collect()
    };
    let path = match (id, subject) {
        (Some(id), _) => format!("schemas/ids/{}", escaped(id)),
        (_, Some(subject)) => format!("subjects/{}/versions/latest", escaped(subject)),
        _ => {
            return Err(Error::plain(
                "a registry's schema needs the option `id` or `subject`",
            ));
        }
    };
    let mut answer = Err(Error::plain("`schemaRegistryUrls` names no registry"));
    for url in urls.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        answer = answer.or_else(|_| fetch(&format!("{}/{path}", url.trim_end_matches('/'))));
    }
    let schema = parse_json(&answer?)?["schema"].as_str().map(String::from);
    schema.ok_or_else(|| Error::plain("the registry's answer holds no schema"))
}

#[cfg(test)]
mod tests {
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
