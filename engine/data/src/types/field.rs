//! A named part of a struct or of a dataset, with what its declaration says beyond its type.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde_json::{Map, Value as Json};

use crate::DataType;

/// Spark's key for the declared type of a field that has `CHAR(n)` or `VARCHAR(n)` in it. The
/// field's own type has `STRING` there.
pub(super) const DECLARED_TYPE: &str = "__CHAR_VARCHAR_TYPE_STRING";
const COMMENT: &str = "comment";
/// Spark's key for the text of a column's default.
const DEFAULT: &str = "CURRENT_DEFAULT";

/// Two fields are equal if their names and types are. As for Spark's `sameType`, nullability and
/// metadata do not count, so they never call for a cast.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: Arc<str>,
    pub data_type: DataType,
    /// False where a table declares `NOT NULL`, or where a query cannot give a null.
    pub nullable: bool,
    /// For an array or a map, the levels whose items cannot be null. Bit 0 stands for its own
    /// elements or values, bit 1 for those of an array or a map directly inside, and so on. It is
    /// `None` where nothing is known of the items, or of the fields of structs among them.
    pub required_items: Option<u32>,
    pub metadata: Metadata,
}

pub type Schema = Arc<[Field]>;

/// A field's metadata, as in Spark's JSON for a schema. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Metadata(Option<Arc<Map<String, Json>>>);

impl Field {
    /// One that may hold nulls, and has no metadata.
    pub fn new(name: impl Into<Arc<str>>, data_type: DataType) -> Self {
        Self {
            name: name.into(),
            data_type,
            nullable: true,
            required_items: None,
            metadata: Metadata::default(),
        }
    }

    /// Its type as it was declared, such as `varchar(3)` for what is otherwise a `string`.
    pub fn declared_type(&self) -> String {
        let declared = self.metadata.text(DECLARED_TYPE);
        declared.map_or_else(|| self.value_type().to_string(), String::from)
    }

    /// The paths, from its own name on, of all in it that is `NOT NULL`. They go into an array by
    /// `element`, and into a map by `key` or `value`.
    pub fn required_paths(&self) -> Vec<Vec<String>> {
        let mut paths = required_within(&self.data_type);
        paths.extend((!self.nullable).then(Vec::new));
        prefixed(&self.name, paths)
    }
}

fn required_within(data_type: &DataType) -> Vec<Vec<String>> {
    match data_type {
        DataType::Array(element) => prefixed("element", required_within(element)),
        DataType::Map(key, value) => [("key", key), ("value", value)]
            .map(|(name, part)| prefixed(name, required_within(part)))
            .concat(),
        DataType::Struct(fields) => fields.iter().flat_map(Field::required_paths).collect(),
        _ => Vec::new(),
    }
}

fn prefixed(name: &str, mut paths: Vec<Vec<String>>) -> Vec<Vec<String>> {
    for path in &mut paths {
        path.insert(0, name.to_owned());
    }
    paths
}

impl PartialEq for Field {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.data_type == other.data_type
    }
}

impl Eq for Field {}

impl Hash for Field {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.data_type).hash(state);
    }
}

impl Metadata {
    pub fn new(entries: Map<String, Json>) -> Self {
        Self((!entries.is_empty()).then(|| Arc::new(entries)))
    }

    pub fn to_map(&self) -> Map<String, Json> {
        self.0.as_deref().cloned().unwrap_or_default()
    }

    pub(super) fn get(&self, key: &str) -> Option<&Json> {
        self.0.as_ref()?.get(key)
    }

    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn comment(&self) -> Option<&str> {
        self.text(COMMENT)
    }

    pub fn with_comment(&self, comment: &str) -> Self {
        self.with(COMMENT, Some(comment))
    }

    /// The SQL of the value that an `INSERT` gives the column if it names none.
    pub fn default_value(&self) -> Option<&str> {
        self.text(DEFAULT)
    }

    pub fn with_default(&self, sql: Option<&str>) -> Self {
        self.with(DEFAULT, sql)
    }

    fn with(&self, key: &str, text: Option<&str>) -> Self {
        let mut entries = self.to_map();
        match text {
            Some(text) => entries.insert(key.into(), text.into()),
            None => entries.remove(key),
        };
        Self::new(entries)
    }

    pub(crate) fn of_declaration(declared_type: Option<String>, comment: Option<String>) -> Self {
        let entries = [(DECLARED_TYPE, declared_type), (COMMENT, comment)].into_iter();
        let given = entries.filter_map(|(key, text)| Some((key.to_owned(), text?.into())));
        Self::new(given.collect())
    }

    /// That of a `CHAR(n)` column. A scan must give its values padded with spaces to that length.
    pub fn of_char(length: usize) -> Self {
        Self::of_declaration(Some(format!("char({length})")), None)
    }

    /// Only what `CREATE TABLE` can declare, without the keys that a table's format keeps for itself.
    pub fn declared_part(&self) -> Self {
        let [declared_type, comment] = [DECLARED_TYPE, COMMENT].map(|key| self.text(key));
        Self::of_declaration(declared_type.map(String::from), comment.map(String::from))
            .with_collations_of(&self.to_map().into())
    }
}
