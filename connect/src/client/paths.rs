//! Converts paths to the form that Spark needs, and has Spark list the files there.

use std::collections::BTreeMap;

use tributary::plan::DatasetName;
use tributary::{Field, Options, Result};
use tributary_connect_proto::common::EncodedRelation;
use tributary_connect_proto::relations::{DataSource, Read, RelationKind};
use tributary_io::{Location, dataset_at};

use super::connection::{SparkConnection, encoded};

const GLOB_CHARACTERS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];

/// The columns that the format `binaryFile` has before those of partition folders.
const FILE_COLUMNS: usize = 4;

/// The options that choose among a folder's files.
const LISTING_OPTIONS: [&str; 5] = [
    "basepath",
    "modifiedafter",
    "modifiedbefore",
    "pathglobfilter",
    "recursivefilelookup",
];

/// Options with their names in lower case. Spark ignores the case of these names.
pub(super) type SparkOptions = BTreeMap<String, String>;

/// Converts options for Spark. `path` is left out, since it is sent separately.
pub(super) fn spark_options(options: &Options) -> Result<SparkOptions> {
    let lowered = options
        .iter()
        .map(|(key, value)| (key.to_lowercase(), value.to_owned()));
    let mut options = SparkOptions::from_iter(lowered);
    options.remove("path");
    if let Some(path) = options.get_mut("basepath") {
        *path = url(path)?;
    }
    Ok(options)
}

/// Converts a path to a URL. One without a scheme is local and relative to our working directory,
/// whatever the cluster's default file system is.
pub(super) fn url(path: &str) -> Result<String> {
    match path.contains("://") && !path.starts_with("file:") {
        true => Ok(path.to_owned()),
        false => Ok(Location::parse(path, &Default::default())?.url()),
    }
}

/// As [`url`], for reading, where Spark takes a path for a glob. A local path that exists is
/// escaped, so that it matches only itself.
pub(super) fn pattern(path: &str) -> Result<String> {
    let url = url(path)?;
    match url
        .strip_prefix("file://")
        .is_some_and(|local| std::path::Path::new(local).exists())
    {
        true => Ok(escaped(&url)),
        false => Ok(url),
    }
}

pub(super) fn escaped(url: &str) -> String {
    let mut escaped = String::new();
    for character in url.chars() {
        escaped.extend(GLOB_CHARACTERS.contains(&character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}

pub(super) fn read(source: DataSource, is_streaming: bool) -> EncodedRelation {
    encoded(RelationKind::Read(Read {
        named_table: None,
        data_source: Some(source),
        is_streaming,
    }))
}

/// The same files as `source` reads, in another format.
pub(super) fn listed_as(format: &str, source: &DataSource) -> DataSource {
    let mut options = source.options.clone();
    options.retain(|key, _| LISTING_OPTIONS.contains(&key.as_str()));
    DataSource {
        format: Some(format.into()),
        schema: None,
        options,
        paths: source.paths.clone(),
        predicates: Vec::new(),
    }
}

pub(super) fn at(pattern: String) -> DataSource {
    DataSource {
        paths: vec![pattern],
        ..DataSource::default()
    }
}

impl SparkConnection {
    pub fn dataset(
        &self,
        format: &str,
        paths: &[String],
        options: &Options,
    ) -> Result<DatasetName> {
        if let Some(dataset) = tributary::backend::dataset_of(&format.to_lowercase(), options) {
            return Ok(dataset);
        }
        match paths {
            [] => Ok(DatasetName {
                namespace: self.shared.address.to_string(),
                name: format.to_owned(),
            }),
            paths => dataset_at(paths),
        }
    }

    /// Lists the files that `source` reads, without opening any.
    pub fn files_of(&self, source: &DataSource) -> Result<Vec<String>> {
        self.input_files(&read(listed_as("binaryFile", source), false))
    }

    /// Gives the partition columns that folders named `name=value` define.
    pub fn partitions_of(&self, source: &DataSource) -> Result<Vec<Field>> {
        let schema = self.schema(&read(listed_as("binaryFile", source), false))?;
        Ok(schema.iter().skip(FILE_COLUMNS).cloned().collect())
    }

    pub fn exists(&self, url: &str) -> Result<bool> {
        let mut source = at(escaped(url));
        source
            .options
            .insert("recursivefilelookup".into(), "true".into());
        match self.partitions_of(&source) {
            Err(error) if error.class() == Some("PATH_NOT_FOUND") => Ok(false),
            listed => listed.map(|_| true),
        }
    }
}
