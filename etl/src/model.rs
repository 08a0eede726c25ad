//! A job, whichever kind of file it came from. Variables are already replaced, and each part knows
//! its place in the file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use tributary::plan::{Origin, SourceText};
use tributary::{SaveMode, Schema};

pub struct Job {
    pub name: String,
    /// No output may overwrite it.
    pub file: Option<PathBuf>,
    /// The job as it was written, and the variables that it read: all that makes it what it is.
    pub text: String,
    pub variables: BTreeMap<String, String>,
    pub settings: Vec<Setting>,
    pub inputs: Vec<Input>,
    /// In order: a later one may redefine the name of an input or of an earlier one.
    pub steps: Vec<Step>,
    pub outputs: Vec<Output>,
}

/// One of Spark's configuration keys.
pub struct Setting {
    pub key: String,
    pub value: String,
    pub origin: Origin,
}

/// A format and its options, the `path` among them.
pub struct Files {
    pub format: String,
    pub options: Vec<(String, String)>,
}

/// Defines the view `id`.
pub struct Input {
    pub id: String,
    pub files: Files,
    pub schema: Option<Schema>,
    pub origin: Origin,
}

pub struct Step {
    pub id: String,
    pub kind: StepKind,
    pub origin: Origin,
}

pub enum StepKind {
    /// Defines the view `id` as one query.
    Sql(Arc<SourceText>),
    /// Says when to keep the view `id` in memory, which the optimizer decides by itself.
    Cache,
}

/// Writes the view `id`.
pub struct Output {
    pub id: String,
    pub files: Files,
    pub mode: SaveMode,
    pub partition_by: Vec<String>,
    /// At most this many files.
    pub coalesce: Option<usize>,
    pub origin: Origin,
}
