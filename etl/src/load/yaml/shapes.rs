//! The parts of a job file that need more than a derive: scalars that know their place in the file,
//! and the rules under `dq`, which may be written in several ways.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use crate::quality::rules::{ANALYZERS, CHECKS};

/// Defines a type for a value with its place in the file, and the JSON Schema that describes it.
macro_rules! spanned {
    ($(#[$doc:meta])* $name:ident($value:ty): $schema:tt) => {
        $(#[$doc])*
        #[derive(Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub Spanned<$value>);

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

spanned!(Text(String): {"type": ["string", "number", "boolean"]});
spanned! {
    /// An option's value. It is `None` where YAML reads null, as for an unquoted `NULL`, which is a
    /// common value of `nullValue`.
    OptionValue(Option<String>): {"type": ["string", "number", "boolean", "null"]}
}

/// A key that we know of and do not read.
#[derive(Deserialize, JsonSchema)]
pub struct Unread(#[schemars(with = "serde_json::Value")] IgnoredAny);

/// An analyzer or a check. Which keys it needs depends on which it is.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RuleEntry {
    pub column: Option<Text>,
    pub columns: Option<Vec<Text>>,
    pub column_a: Option<Text>,
    pub column_b: Option<Text>,
    pub instance: Option<Text>,
    /// A condition in SQL.
    pub predicate: Option<Text>,
    /// A condition in SQL that chooses the rows.
    #[serde(rename = "where")]
    pub filter: Option<Text>,
    #[schemars(extend("examples" = crate::quality::OPERATORS))]
    pub op: Option<Text>,
    pub value: Option<Text>,
    pub allowed_values: Option<Vec<Text>>,
    /// A regular expression, found anywhere in the value.
    pub pattern: Option<Text>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct SpannedRules(pub Spanned<Rules>);

/// One rule, a list of them, or nothing for one without keys.
pub struct Rules(pub Vec<RuleEntry>);

impl<'de> Deserialize<'de> for Rules {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RulesVisitor).map(Self)
    }
}

struct RulesVisitor;

impl<'de> Visitor<'de> for RulesVisitor {
    type Value = Vec<RuleEntry>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("keys such as {column: id}, or a list of such")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(vec![RuleEntry::default()])
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(vec![RuleEntry::default()])
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Self::Value, E> {
        match text {
            "" => self.visit_unit(),
            _ => Err(E::invalid_type(serde::de::Unexpected::Other("text"), &self)),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        RuleEntry::deserialize(MapAccessDeserializer::new(map)).map(|rule| vec![rule])
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items))
    }
}

/// A level, a description, and any other key as a check.
#[derive(Default)]
pub struct CheckEntry {
    pub level: Option<Text>,
    pub description: Option<Text>,
    pub rules: Vec<(String, SpannedRules)>,
}

impl<'de> Deserialize<'de> for CheckEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for CheckEntry {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a level, a description and checks")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "level" => self.level = map.next_value()?,
                "description" => self.description = map.next_value()?,
                _ => self.rules.push((key, map.next_value()?)),
            }
        }
        Ok(self)
    }
}

impl JsonSchema for CheckEntry {
    fn schema_name() -> Cow<'static, str> {
        "CheckEntry".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let level = json_schema!({"type": "string", "examples": super::LEVELS});
        let own = [
            ("level", level),
            ("description", Text::json_schema(generator)),
        ];
        rules(&CHECKS, own, generator)
    }
}

pub fn analyzers(generator: &mut SchemaGenerator) -> Schema {
    rules(&ANALYZERS, [], generator)
}

fn rules<const N: usize>(
    known: &[(&str, &[&str])],
    others: [(&str, Schema); N],
    generator: &mut SchemaGenerator,
) -> Schema {
    let rule = generator.subschema_for::<RuleEntry>();
    let rules = known.iter().map(|(name, keys)| {
        let one = json_schema!({"allOf": [rule], "required": keys});
        let mut choices = vec![json_schema!({"type": "array", "items": one}), one];
        choices.extend(keys.is_empty().then(|| json_schema!({"type": "null"})));
        (*name, json_schema!({"anyOf": choices}))
    });
    let properties = others.into_iter().chain(rules);
    let properties: serde_json::Map<_, _> = properties
        .map(|(name, it)| (name.into(), it.into()))
        .collect();
    json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
}
