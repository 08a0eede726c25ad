//! Confluent's schema registry, and the frame that its clients put around a message: a zero byte,
//! the id of the writer's schema in four bytes, and the payload.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use tributary::{Error, Result, Value};
use tributary_io::{AvroResolution, AvroSchema};

use super::http::{cannot_read, download};
use super::{items, parse_json};

const MAX_REFERENCES: usize = 1_000;

/// Whether messages have Confluent's frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Framing {
    /// Messages are read with or without a frame, and written without one.
    #[default]
    Auto,
    Confluent,
    None,
}

/// A schema from a registry, with a cache of the writers' schemas that its messages have named.
pub(crate) struct RegistrySchema {
    urls: Vec<String>,
    pub id: Option<u32>,
    pub text: String,
    /// How to read what was written with each id; `None` if the registry has no such id.
    writers: RwLock<HashMap<u32, Option<Arc<AvroResolution>>>>,
    /// An unframed message often starts with a zero byte, and so looks framed. Once we have seen
    /// one, a message that decodes without a frame causes no further request to the registry.
    has_seen_unframed: AtomicBool,
}

impl RegistrySchema {
    /// Fetches the schema with this `id`, or else the latest version of `subject`.
    pub fn fetch(urls: Vec<String>, id: Option<&str>, subject: Option<&str>) -> Result<Self> {
        let path = match (id, subject) {
            (Some(id), _) => format!("schemas/ids/{}", escaped(id)),
            (_, Some(subject)) => format!("subjects/{}/versions/latest", escaped(subject)),
            _ => {
                return Err(Error::plain(
                    "a registry's schema needs the option `id` or `subject`",
                ));
            }
        };
        let answer = request(&urls, &path)?.ok_or_else(|| not_found(&path))?;
        let answered_id = answer["id"].as_u64().and_then(|it| it.try_into().ok());
        Ok(Self {
            id: id.and_then(|it| it.parse().ok()).or(answered_id),
            text: whole_schema(&urls, &answer)?,
            urls,
            writers: RwLock::default(),
            has_seen_unframed: AtomicBool::new(false),
        })
    }

    /// Decodes one message. `reader` is this schema, parsed.
    pub fn decode(&self, reader: &AvroSchema, message: &[u8], framing: Framing) -> Result<Value> {
        let unframed = (framing == Framing::Auto)
            .then(|| reader.decode(message))
            .flatten();
        let Some((id, payload)) = split_frame(message) else {
            return unframed.ok_or_else(|| match framing {
                Framing::Confluent => malformed("a message lacks Confluent's frame".into()),
                _ => malformed("a message does not fit the Avro schema".into()),
            });
        };
        let may_request = unframed.is_none() || !self.has_seen_unframed.load(Ordering::Relaxed);
        let framed = self
            .writer(id, reader, may_request)?
            .map(|it| it.decode(payload));
        match (framed, unframed) {
            (Some(Ok(Some(value))), None) => Ok(value),
            (None | Some(Ok(None)), Some(value)) => {
                self.has_seen_unframed.store(true, Ordering::Relaxed);
                Ok(value)
            }
            (Some(_), Some(_)) => Err(malformed(
                "a message reads both with and without a frame".into(),
            )
            .with_help("set the step's option `framing` to confluent or none")),
            (Some(Err(error)), None) => {
                Err(error.context(format!("a message of the schema id {id}")))
            }
            (Some(Ok(None)), None) => Err(malformed(format!(
                "a message does not fit its schema, of the id {id}"
            ))),
            (None, None) => Err(malformed(
                "a message names a schema that the registry lacks".into(),
            )
            .with_detail(format!("its id is {id}"))),
        }
    }

    fn writer(
        &self,
        id: u32,
        reader: &AvroSchema,
        may_request: bool,
    ) -> Result<Option<Arc<AvroResolution>>> {
        if let Some(known) = self.writers.read().get(&id) {
            return Ok(known.clone());
        }
        let text = match Some(id) == self.id {
            true => Some(self.text.clone()),
            false if !may_request => return Ok(None),
            false => {
                let answer = request(&self.urls, &format!("schemas/ids/{id}"))?;
                let avro =
                    answer.filter(|it| it.get("schemaType").is_none_or(|kind| kind == "AVRO"));
                avro.map(|it| whole_schema(&self.urls, &it)).transpose()?
            }
        };
        let writer = text.as_deref().map(AvroSchema::parse).transpose()?;
        let resolution = writer.map(|writer| Arc::new(reader.reading(&writer)));
        self.writers.write().insert(id, resolution.clone());
        Ok(resolution)
    }
}

fn split_frame(message: &[u8]) -> Option<(u32, &[u8])> {
    let (id, payload) = message.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), payload))
}

fn malformed(what: String) -> Error {
    Error::new("MALFORMED_AVRO_MESSAGE", what)
}

fn not_found(path: &str) -> Error {
    Error::plain(format!("the schema registry has no {path}"))
}

fn escaped(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(name, RESERVED).to_string()
}

/// Gets `path` from the first registry that has it. It gives `None` if none has it and at least one
/// answered 404.
fn request(urls: &[String], path: &str) -> Result<Option<Json>> {
    let mut outcome = Err(Error::plain("`schemaRegistryUrls` names no registry"));
    for url in urls {
        let url = format!("{}/{path}", url.trim_end_matches('/'));
        match download(&url) {
            Ok(text) => return parse_json(&text).map(Some),
            Err(ureq::Error::StatusCode(404)) => outcome = Ok(None),
            Err(error) => outcome = outcome.map_err(|_| cannot_read(&url, error)),
        }
    }
    outcome
}

fn schema_text(answer: &Json) -> Result<&str> {
    let text = answer["schema"].as_str();
    text.ok_or_else(|| Error::plain("the registry's answer holds no schema"))
}

/// Gives the schema in a registry's answer, with the types that it takes from other subjects
/// defined where they are first used.
fn whole_schema(urls: &[String], answer: &Json) -> Result<String> {
    let mut pending: Vec<Json> = items(&answer["references"]).cloned().collect();
    if pending.is_empty() {
        return schema_text(answer).map(String::from);
    }
    let mut types = HashMap::new();
    while let Some(reference) = pending.pop() {
        let [name, subject] =
            ["name", "subject"].map(|key| reference[key].as_str().unwrap_or_default());
        if types.len() == MAX_REFERENCES {
            return Err(Error::plain(format!(
                "a schema may refer to {MAX_REFERENCES} others"
            )));
        }
        if !types.contains_key(name) {
            let version = escaped(&reference["version"].to_string());
            let path = format!("subjects/{}/versions/{version}", escaped(subject));
            let referred = request(urls, &path)?.ok_or_else(|| not_found(&path))?;
            pending.extend(items(&referred["references"]).cloned());
            types.insert(name.to_owned(), parse_json(schema_text(&referred)?)?);
        }
    }
    let mut schema = parse_json(schema_text(answer)?)?;
    inline_references(&mut schema, &mut types);
    Ok(schema.to_string())
}

fn inline_references(schema: &mut Json, types: &mut HashMap<String, Json>) {
    if let Some(definition) = schema.as_str().and_then(|name| types.remove(name)) {
        *schema = definition;
    }
    match schema {
        Json::Array(parts) => parts
            .iter_mut()
            .for_each(|part| inline_references(part, types)),
        Json::Object(parts) => {
            for (key, part) in parts {
                if matches!(key.as_str(), "fields" | "items" | "type" | "values") {
                    inline_references(part, types);
                }
            }
        }
        _ => {}
    }
}
