//! The facets that we write. OpenLineage defines those whose names lack the prefix `tributary_`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::quality::{DataQualityAssertions, DataQualityMetrics};
use crate::{DatasetId, Facet};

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
    Parent: "parent", "1-2-0", "ParentRunFacet";
    JobType: "jobType", "2-0-4", "JobTypeJobFacet";
    Sql: "sql", "1-1-0", "SQLJobFacet";
    Schema: "schema", "1-2-0", "SchemaDatasetFacet";
    ColumnLineage: "columnLineage", "1-2-0", "ColumnLineageDatasetFacet";
    LifecycleStateChange: "lifecycleStateChange", "1-0-1", "LifecycleStateChangeDatasetFacet";
    Version: "version", "1-0-1", "DatasetVersionDatasetFacet";
    DataQualityAssertions: "dataQualityAssertions", "1-1-0", "DataQualityAssertionsDatasetFacet";
    DataQualityMetrics: "dataQualityMetrics", "1-0-0", "DataQualityMetricsDatasetFacet";
    InputStatistics: "inputStatistics", "1-0-0", "InputStatisticsInputDatasetFacet";
    OutputStatistics: "outputStatistics", "1-0-2", "OutputStatisticsOutputDatasetFacet";
}

impl Facet for NestedFields {
    const NAME: &str = "tributary_nestedFields";
    const SCHEMA_URL: &str = "urn:tributary:facets:1:nestedFields";
}

impl Facet for Derivation {
    const NAME: &str = "tributary_derivation";
    const SCHEMA_URL: &str = "urn:tributary:facets:1:derivation";
}

impl Facet for StreamProgress {
    const NAME: &str = "tributary_stream";
    const SCHEMA_URL: &str = "urn:tributary:facets:1:stream";
}

impl Facet for Replay {
    const NAME: &str = "tributary_replay";
    const SCHEMA_URL: &str = "urn:tributary:facets:2:replay";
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
    #[serde(default)]
    pub programming_language: String,
}

/// The orchestrator's task that started a run, and the outermost run above that.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parent {
    #[serde(flatten)]
    pub parent: OtherRun,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<OtherRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherRun {
    pub run: crate::Run,
    pub job: crate::Job,
}

impl OtherRun {
    /// Returns `None` unless the run's id is a UUID, since a catalog would otherwise refuse the
    /// whole event.
    pub fn new(namespace: &str, job: &str, run_id: &str) -> Option<Self> {
        Some(Self {
            run: crate::Run {
                run_id: uuid::Uuid::parse_str(run_id).ok()?.to_string(),
                facets: crate::Facets::default(),
            },
            job: crate::Job {
                namespace: namespace.into(),
                name: job.into(),
                facets: crate::Facets::default(),
            },
        })
    }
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
    /// For each output column, the input columns that it is made from.
    pub fields: IndexMap<String, ColumnSources>,
    /// The input columns that decide which rows the output has, as those of filters and joins do.
    #[serde(default)]
    pub dataset: Vec<InputField>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ColumnSources {
    #[serde(default)]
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
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub dataset_version: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputStatistics(pub Statistics);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OutputStatistics(pub Statistics);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Statistics {
    pub row_count: u64,
    /// The size in bytes. It and the count of rows are left out if nothing counted them, as in a
    /// run on Spark.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file_count: Option<u64>,
}

/// How an output was made, in the words of its job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Derivation {
    /// Those of the run's inputs that this output reads.
    pub inputs: Vec<DatasetId>,
    pub fields: IndexMap<String, ColumnDerivation>,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ColumnDerivation {
    /// The SQL that last computed the value; for a union, that of each branch.
    pub expression: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The computed columns behind the expression, nearest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<Intermediate>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intermediate {
    pub name: String,
    pub expression: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    /// `FILTER` or `JOIN`.
    pub subtype: String,
    pub expression: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
}

/// OpenLineage's edges refer only to top-level columns. This facet says which fields inside those
/// are read.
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

/// What is needed to plan a job's run again, and to tell whether the job is still the same.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replay {
    /// The job's file.
    pub file: Option<String>,
    /// The run's clock, in microseconds since 1970.
    pub now: i64,
    /// The first seed for random functions. It is text, since JSON's numbers hold 53 bits.
    pub seed: String,
    /// Never written to an event. Version 1 of this facet held them, and is still read.
    #[serde(flatten, skip_serializing)]
    pub digests: Option<crate::Digests>,
    /// The settings that change results.
    pub settings: BTreeMap<String, String>,
}

/// A stream's progress. The counts are for this run alone, and the other fields carry on from
/// earlier runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StreamProgress {
    /// The stream's id, which stays the same for as long as its checkpoint exists.
    pub id: String,
    /// The number of the last batch that was committed.
    pub epoch: Option<u64>,
    /// The watermark, in the format of RFC 3339.
    pub watermark: Option<String>,
    pub state_rows: u64,
    pub batches: u64,
    /// Rows that were dropped because the watermark had closed their groups.
    pub late_rows: u64,
    pub rows_written: u64,
    pub bytes_written: u64,
    pub inputs: Vec<StreamedInput>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamedInput {
    /// The source's format, and the name of its dataset.
    pub name: String,
    pub offset: serde_json::Value,
    /// How many files, records or versions were waiting beyond the offset.
    pub lag: u64,
    pub rows: u64,
}
