//! The facets that we write. OpenLineage defines those whose names lack the prefix `tributary_`.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::Facet;

macro_rules! standard_facets {
    ($($facet:ty: $name:literal, $version:literal, $schema:literal;)*) => {$(
        impl Facet for $facet {
            const NAME: &str = $name;
            const SCHEMA_URL: &str = concat!(
                "https://openlineage.io/spec/facets/", $version, "/", $schema, ".json#/$defs/", $schema
            );
        }
    )*};
}

standard_facets! {
    ProcessingEngine: "processing_engine", "1-1-1", "ProcessingEngineRunFacet";
    ErrorMessage: "errorMessage", "1-0-1", "ErrorMessageRunFacet";
    JobType: "jobType", "2-0-4", "JobTypeJobFacet";
    Sql: "sql", "1-1-0", "SQLJobFacet";
    Schema: "schema", "1-2-0", "SchemaDatasetFacet";
    ColumnLineage: "columnLineage", "1-2-0", "ColumnLineageDatasetFacet";
    LifecycleStateChange: "lifecycleStateChange", "1-0-1", "LifecycleStateChangeDatasetFacet";
    InputStatistics: "inputStatistics", "1-0-0", "InputStatisticsInputDatasetFacet";
    OutputStatistics: "outputStatistics", "1-0-2", "OutputStatisticsOutputDatasetFacet";
}

impl Facet for NestedFields {
    const NAME: &str = "tributary_nestedFields";
    const SCHEMA_URL: &str = "urn:tributary:facets:1:nestedFields";
}

impl Facet for Files {
    const NAME: &str = "tributary_files";
    const SCHEMA_URL: &str = "urn:tributary:facets:1:files";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessingEngine {
    #[serde(default)]
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ErrorMessage {
    pub message: String,
    pub programming_language: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobType {
    pub processing_type: String,
    pub integration: String,
    #[serde(default)]
    pub job_type: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sql {
    pub query: String,
    #[serde(default)]
    pub dialect: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    #[serde(default)]
    pub fields: Vec<SchemaField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SchemaField {
    pub name: String,
    #[serde(default, rename = "type")]
    pub data_type: String,
    /// A struct's own fields.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<SchemaField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ColumnLineage {
    /// What each column is made of.
    pub fields: IndexMap<String, ColumnSources>,
    /// What decides which rows there are.
    #[serde(default)]
    pub dataset: Vec<InputField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnSources {
    pub input_fields: Vec<InputField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputField {
    pub namespace: String,
    pub name: String,
    pub field: String,
    #[serde(default)]
    pub transformations: Vec<Transformation>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transformation {
    /// `DIRECT` or `INDIRECT`.
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub subtype: String,
    #[serde(default)]
    pub masking: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LifecycleStateChange {
    pub lifecycle_state_change: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputStatistics(pub Statistics);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputStatistics(pub Statistics);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Statistics {
    pub row_count: u64,
    /// In bytes.
    pub size: u64,
    pub file_count: u64,
}

/// Edges end at top-level columns. This says which fields inside them are read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NestedFields {
    pub reads: Vec<NestedField>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NestedField {
    /// The output column; `None` where the field decides which rows there are.
    pub column: Option<String>,
    pub namespace: String,
    pub name: String,
    /// The input column, then the fields inside it.
    pub path: Vec<String>,
}

/// The files that were read or written, so that a later reader can tell whether they changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Files {
    pub files: Vec<File>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    pub path: String,
    pub size: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}
