//! A table's `_table.json`, and the reads and writes that it stands for.

use serde::{Deserialize, Serialize};
use tributary_io::{Location, SinkRequest, SourceRequest};
use tributary_plan::{Error, Field, Result, SaveMode, Schema, parse_data_type};

use super::{TablePlace, is_delta, local};
use crate::names::ddl;

const FORMAT_VERSION: u32 = 1;

/// A table has one list of options for its readers and its writers.
const ONLY_FOR_WRITING: [&str; 8] = [
    "codec",
    "compression",
    "escapeQuotes",
    "ignoreNullFields",
    "maxRecordsPerFile",
    "quoteAll",
    "recordName",
    "recordNamespace",
];
const ONLY_FOR_READING: [&str; 8] = [
    "basePath",
    "enforceSchema",
    "inferSchema",
    "mergeSchema",
    "mode",
    "multiLine",
    "pathGlobFilter",
    "recursiveFileLookup",
];

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TableDefinition {
    version: u32,
    pub format: String,
    /// Names and types in DDL. Partition columns come last.
    columns: Vec<(String, String)>,
    pub partition_by: Vec<String>,
    pub options: Vec<(String, String)>,
    /// Where the rows are, if they are not the warehouse's own.
    pub location: Option<String>,
    /// From `TBLPROPERTIES`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    properties: Vec<(String, String)>,
}

impl TableDefinition {
    /// The option `path` is the location.
    pub fn new(
        format: &str,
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
        options.retain(|(key, _)| !is(key, "partitionOverwriteMode"));
        // Those of a Delta table are of one write, or are kept in its log.
        options.retain(|_| !is_delta(format));
        let column = |field: &Field| (field.name.to_string(), ddl(&field.data_type));
        Ok(Self {
            version: FORMAT_VERSION,
            format: format.to_lowercase(),
            columns: fields.into_iter().map(column).collect(),
            partition_by: partition_by.to_vec(),
            options,
            properties: Vec::new(),
            location: paths.last().map(|(_, path)| match path.contains("://") {
                true => path.clone(),
                false => local(path).display().to_string(),
            }),
        })
    }

    pub fn schema(&self) -> Result<Schema> {
        let field = |(name, ddl): &(String, String)| Ok(Field::new(&**name, parse_data_type(ddl)?));
        self.columns.iter().map(field).collect()
    }

    pub fn path(&self, place: &TablePlace) -> String {
        let own = || place.folder.to_string();
        self.location.clone().unwrap_or_else(own)
    }

    pub fn files(&self, place: &TablePlace) -> Result<SourceRequest> {
        let location = || Location::parse(&self.path(place), &place.settings);
        let has_log = is_delta(&self.format) && tributary_io::is_delta_table(&location()?)?;
        Ok(SourceRequest {
            format: self.format.clone(),
            paths: vec![self.path(place)],
            options: self.options_without(&ONLY_FOR_WRITING),
            schema: (!has_log).then(|| self.schema()).transpose()?,
        })
    }

    pub fn request(&self, place: &TablePlace, mode: SaveMode) -> SinkRequest {
        let mut options = self.options_without(&ONLY_FOR_READING);
        options.set("path", self.path(place));
        SinkRequest {
            format: self.format.clone(),
            path: self.path(place),
            options,
            mode,
            partition_by: self.partition_by.clone(),
            ..SinkRequest::default()
        }
    }

    /// Most are only kept. Those that say how to write become options.
    pub fn with_properties(mut self, properties: &[(String, String)]) -> Self {
        let is_compression = |(key, _): &&(String, String)| {
            key.eq_ignore_ascii_case("parquet.compression") && self.format == "parquet"
        };
        let compression = properties.iter().find(is_compression);
        (self.options).extend(compression.map(|(_, codec)| ("compression".into(), codec.clone())));
        self.properties = properties.to_vec();
        self
    }

    /// The options that give a new Delta table its properties.
    pub fn delta_options(&self, properties: &[(String, String)]) -> Vec<(String, String)> {
        let is_deltas = |key: &str| is_delta(&self.format) && key.starts_with("delta.");
        Vec::from_iter(properties.iter().filter(|it| is_deltas(&it.0)).cloned())
    }

    fn options_without(&self, names: &[&str]) -> tributary_io::Options {
        let is_named = |key: &str| names.iter().any(|name| name.eq_ignore_ascii_case(key));
        let options = self.options.iter().cloned();
        options.filter(|(key, _)| !is_named(key)).collect()
    }

    pub fn from_json(text: &[u8], file: &Location) -> Result<Self> {
        let damaged = |error| Error::plain(format!("{file} is damaged: {error}"));
        let json: serde_json::Value = serde_json::from_slice(text).map_err(damaged)?;
        if json["version"] != FORMAT_VERSION {
            let version = &json["version"];
            return Err(Error::plain(format!(
                "{file} has format version {version}, and this release reads {FORMAT_VERSION}"
            )));
        }
        serde_json::from_value(json).map_err(damaged)
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string_pretty(self).map_err(Error::internal)
    }
}
