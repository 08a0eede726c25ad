//! What a table is, and the `_table.json` that stores it.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tributary_io::{Capabilities, Location, Options, file_capabilities};
use tributary_plan::{
    DataType, Error, Field, Result, Schema, parse_data_type, parse_schema_json, type_json,
};

use crate::paths::stored_location;

/// Version 1 has `columns`, as names and types in DDL, where version 2 has `schema` and `kind`,
/// and may have the fields from `properties` on.
const FORMAT_VERSION: u64 = 2;

/// A table has one list of options for both reading and writing. Our readers and writers refuse
/// options that they do not know, so each is given the list without the other's options.
const ONLY_FOR_WRITING: [&str; 9] = [
    "codec",
    "compression",
    "escapeQuotes",
    "ignoreNullFields",
    "maxRecordsPerFile",
    "partitionOverwriteMode",
    "quoteAll",
    "recordName",
    "recordNamespace",
];
const ONLY_FOR_READING: [&str; 9] = [
    "allowMissingColumns",
    "basePath",
    "enforceSchema",
    "inferSchema",
    "mergeSchema",
    "mode",
    "multiLine",
    "pathGlobFilter",
    "recursiveFileLookup",
];

/// The starts of the names of properties that protect data, and that we would not act on.
const REFUSED_PROPERTIES: [&str; 5] = [
    "orc.encrypt",
    "orc.mask",
    "parquet.crypto.",
    "parquet.encryption.",
    "transactional",
];

/// Spark's two kinds of table, which differ in what `INSERT OVERWRITE` replaces.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum TableKind {
    /// Made with `USING`, or by a DataFrame. It follows `partitionOverwriteMode`.
    DataSource,
    /// Made with `STORED AS`. An overwrite replaces only the partitions that get new rows.
    Hive,
}

/// The definition of a view or a function.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredSql {
    /// A view's query, or the whole statement that made a function.
    pub text: String,
    /// The database that was current then, and the settings that bear on what the text means.
    pub database: String,
    pub settings: Vec<(String, String)>,
    /// What followed `WITH SCHEMA`.
    pub binding: String,
    /// For each column of a view, the name that it has in the query.
    pub query_columns: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Buckets {
    pub count: u32,
    pub columns: Vec<String>,
    pub sorted_by: Vec<String>,
}

/// A partition that `ALTER TABLE` has added. The others are known by their folders.
#[derive(Clone, Serialize, Deserialize)]
pub struct Partition {
    /// The text of each key's value.
    pub values: Vec<Option<String>>,
    /// Set if its rows are not in the folder that its values name.
    pub location: Option<String>,
}

#[derive(Clone)]
pub struct TableDefinition {
    pub format: String,
    /// `None` for a definition of version 1, which did not store the kind.
    pub kind: Option<TableKind>,
    /// As in Spark, partition columns come last, unless the table has a log.
    pub schema: Schema,
    pub partition_by: Vec<String>,
    pub options: Vec<(String, String)>,
    /// The `LOCATION` of an external table. `None` for a managed table, whose rows are in the
    /// warehouse.
    pub location: Option<String>,
    /// From `TBLPROPERTIES`.
    pub properties: Vec<(String, String)>,
    pub comment: Option<String>,
    pub buckets: Option<Buckets>,
    pub partitions: Vec<Partition>,
    /// Set for a view or a function, which has no rows.
    pub sql: Option<StoredSql>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    version: u64,
    format: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kind: Option<TableKind>,
    /// The schema, in the JSON that Spark has for types.
    #[serde(default)]
    schema: Json,
    #[serde(default, skip_serializing)]
    columns: Vec<(String, String)>,
    partition_by: Vec<String>,
    options: Vec<(String, String)>,
    location: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    properties: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    comment: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    buckets: Option<Buckets>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    partitions: Vec<Partition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sql: Option<StoredSql>,
}

impl TableDefinition {
    /// Defines a view with these columns, or a function with none.
    pub fn of_sql(sql: StoredSql, schema: Schema) -> Self {
        Self {
            format: "sql".into(),
            kind: Some(TableKind::DataSource),
            schema,
            partition_by: Vec::new(),
            options: Vec::new(),
            location: None,
            properties: Vec::new(),
            comment: None,
            buckets: None,
            partitions: Vec::new(),
            sql: Some(sql),
        }
    }

    /// Refuses a view. `name` is for the error.
    pub fn check_is_table(&self, name: &str) -> Result<()> {
        match self.sql {
            Some(_) => Err(Error::new(
                "EXPECT_TABLE_NOT_VIEW",
                format!("`{name}` is a view, and not a table"),
            )),
            None => Ok(()),
        }
    }

    /// The partitions that have locations of their own, each with its location.
    pub fn relocated_partitions(&self) -> impl Iterator<Item = (&Partition, &str)> {
        (self.partitions.iter()).filter_map(|it| Some((it, it.location.as_deref()?)))
    }

    /// The columns of the partition keys, in their order.
    pub fn key_fields(&self) -> Vec<Field> {
        let field = |key: &String| {
            self.schema
                .iter()
                .find(|it| it.name.eq_ignore_ascii_case(key))
        };
        self.partition_by
            .iter()
            .filter_map(field)
            .cloned()
            .collect()
    }

    /// The rows at one partition's location, as a table without partition keys.
    pub fn partition_at(&self, location: &str) -> Self {
        let keys = self.key_fields();
        Self {
            schema: self
                .schema
                .iter()
                .filter(|it| !keys.contains(it))
                .cloned()
                .collect(),
            partition_by: Vec::new(),
            partitions: Vec::new(),
            location: Some(location.to_owned()),
            ..self.clone()
        }
    }

    /// Defines a table. The option `path`, if it is given, becomes the table's location.
    pub fn new(
        (format, capabilities): (&str, Capabilities),
        schema: &[Field],
        partition_by: &[String],
        options: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let is_key = |field: &Field, key: &String| field.name.eq_ignore_ascii_case(key);
        let is_stored = |field: &&Field| !partition_by.iter().any(|key| is_key(field, key));
        let mut fields: Vec<_> = schema.iter().filter(is_stored).collect();
        for key in partition_by {
            let field = schema.iter().find(|field| is_key(field, key));
            fields.push(field.ok_or_else(|| {
                let message = format!("the table has no column `{key}` to partition by");
                Error::new("COLUMN_NOT_DEFINED_IN_TABLE", message)
                    .suggesting(key, schema.iter().map(|it| &it.name))
            })?);
        }
        let is = |key: &str, name: &str| key.eq_ignore_ascii_case(name);
        let (paths, mut options): (Vec<_>, Vec<_>) =
            options.into_iter().partition(|(key, _)| is(key, "path"));
        // A table with a log stores no options here: each applies to one write, or is kept in the
        // log.
        options.retain(|(key, _)| !is(key, "partitionOverwriteMode") && !capabilities.has_log);
        Ok(Self {
            format: format.to_lowercase(),
            kind: Some(TableKind::DataSource),
            schema: match capabilities.has_log {
                true => schema.into(),
                false => fields.into_iter().cloned().collect(),
            },
            partition_by: partition_by.to_vec(),
            options,
            properties: Vec::new(),
            location: paths.last().map(|(_, path)| stored_location(path)),
            comment: None,
            buckets: None,
            partitions: Vec::new(),
            sql: None,
        })
    }

    /// Adds `TBLPROPERTIES`. Most are stored and have no effect. The one that names the compression
    /// codec also becomes a write option.
    pub fn with_properties(mut self, properties: &[(String, String)]) -> Result<Self> {
        for (key, value) in properties {
            let is_refused = |start: &&str| key.to_lowercase().starts_with(start);
            if REFUSED_PROPERTIES.iter().any(is_refused) && !value.eq_ignore_ascii_case("false") {
                return Err(Error::unsupported(format!("the table property `{key}`")));
            }
        }
        let in_hive = file_capabilities(&self.format).in_hive;
        let serde_prefixes = in_hive.map_or(&[][..], |it| it.property_prefixes);
        for (key, value) in properties {
            let setting = key.to_lowercase();
            if matches!(
                setting.strip_prefix(&self.format),
                Some(".compression" | ".compress")
            ) {
                self.options
                    .retain(|(key, _)| !key.eq_ignore_ascii_case("compression"));
                self.options.push(("compression".into(), value.clone()));
            }
            if serde_prefixes.iter().any(|it| key.starts_with(it)) {
                self.options.retain(|(known, _)| known != key);
                self.options.push((key.clone(), value.clone()));
            }
            self.properties.retain(|(known, _)| known != key);
            self.properties.push((key.clone(), value.clone()));
        }
        Ok(self)
    }

    pub fn unset_properties(&mut self, keys: &[String]) {
        self.properties.retain(|(key, _)| !keys.contains(key));
        self.options.retain(|(key, _)| !keys.contains(key));
    }

    /// Gives the table more columns than its files may have.
    pub fn set_columns(&mut self, fields: Vec<Field>) {
        self.schema = fields.into();
        if let Some(option) = file_capabilities(&self.format).lacks_columns_with
            && !self.options.iter().any(|(key, _)| key == option)
        {
            self.options.push((option.into(), "true".into()));
        }
    }

    pub(crate) fn read_options(&self) -> Options {
        self.options_without(&ONLY_FOR_WRITING)
    }

    pub(crate) fn write_options(&self) -> Options {
        self.options_without(&ONLY_FOR_READING)
    }

    fn options_without(&self, names: &[&str]) -> Options {
        let is_named = |key: &str| names.iter().any(|name| name.eq_ignore_ascii_case(key));
        let options = self.options.iter().cloned();
        options.filter(|(key, _)| !is_named(key)).collect()
    }

    pub(crate) fn from_json(text: &[u8], file: &Location) -> Result<Self> {
        let damaged = |error| Error::plain(format!("{file} is damaged: {error}"));
        let json: Json = serde_json::from_slice(text).map_err(damaged)?;
        let version = &json["version"];
        if !version
            .as_u64()
            .is_some_and(|it| (1..=FORMAT_VERSION).contains(&it))
        {
            return Err(Error::plain(format!(
                "{file} has format version {version}, and this release reads up to {FORMAT_VERSION}"
            )));
        }
        let stored: Stored = serde_json::from_value(json).map_err(damaged)?;
        let column =
            |(name, ddl): &(String, String)| Ok(Field::new(&**name, parse_data_type(ddl)?));
        let schema = match stored.version {
            1 => stored.columns.iter().map(column).collect(),
            _ => parse_schema_json(&stored.schema),
        };
        Ok(Self {
            format: stored.format,
            kind: stored.kind,
            schema: schema.map_err(|error| error.context(file))?,
            partition_by: stored.partition_by,
            options: stored.options,
            location: stored.location,
            properties: stored.properties,
            comment: stored.comment,
            buckets: stored.buckets,
            partitions: stored.partitions,
            sql: stored.sql,
        })
    }

    pub(crate) fn to_json(&self) -> Result<String> {
        let table = self.clone();
        let stored = Stored {
            version: FORMAT_VERSION,
            format: table.format,
            kind: table.kind,
            schema: type_json(&DataType::Struct(table.schema)),
            columns: Vec::new(),
            partition_by: table.partition_by,
            options: table.options,
            location: table.location,
            properties: table.properties,
            comment: table.comment,
            buckets: table.buckets,
            partitions: table.partitions,
            sql: table.sql,
        };
        serde_json::to_string_pretty(&stored).map_err(Error::internal)
    }
}
