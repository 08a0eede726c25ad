//! The shape of a YAML job. Every scalar is read as text, so `007` stays as it was typed and a
//! `${VARIABLE}` may stand for a number.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_saphyr::Spanned;

pub type Text = Spanned<String>;
/// YAML reads an unquoted `NULL` as no value, though it is a common one of `nullValue`.
pub type Options = IndexMap<String, Spanned<Option<String>>>;
/// A key that we know of and refuse.
pub type Refused = Option<Spanned<IgnoredAny>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobFile {
    pub app: Option<App>,
    pub schemas: Option<Vec<SchemaEntry>>,
    pub inputs: Option<Vec<InputEntry>>,
    pub steps: Option<Vec<StepEntry>>,
    pub outputs: Option<Vec<OutputEntry>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct App {
    pub name: Option<Text>,
    pub spark_conf: Option<Options>,
    /// These mean nothing to a batch job on local files.
    #[serde(rename = "enableHiveSupport")]
    pub _enable_hive_support: Option<Text>,
    #[serde(rename = "streamingPolicy")]
    pub _streaming_policy: Option<Text>,
    pub spark_context: Refused,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SchemaEntry {
    pub id: Text,
    pub kind: Option<Text>,
    pub format: Option<Text>,
    pub options: Option<Options>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputEntry {
    pub id: Text,
    pub kind: Option<Text>,
    pub subtype: Option<Text>,
    pub format: Text,
    pub schema: Option<Text>,
    pub options: Option<Options>,
    pub coalesce: Option<Text>,
    pub repartition: Refused,
    pub watermark: Refused,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepEntry {
    pub id: Text,
    pub kind: Option<Text>,
    pub options: Option<Options>,
    pub dq: Refused,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct OutputEntry {
    pub id: Text,
    pub kind: Option<Text>,
    pub subtype: Option<Text>,
    pub format: Text,
    pub mode: Option<Text>,
    pub options: Option<Options>,
    pub partition_by: Option<Vec<Text>>,
    pub coalesce: Option<Text>,
    pub schema: Refused,
    pub repartition: Refused,
    pub watermark: Refused,
    pub trigger: Refused,
    pub dq: Refused,
}
