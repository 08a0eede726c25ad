//! A job, whichever kind of file it came from. Variables are already replaced, and each part knows
//! its place in the file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tributary::plan::{Origin, SourceText};
use tributary::stream::{OutputMode, Trigger};
use tributary::{Error, Result, SaveMode, Schema};

use crate::{DeclaredSchema, Quality};

#[derive(Default)]
pub struct Job {
    pub name: String,
    /// The file that the job was loaded from. No output may overwrite it.
    pub file: Option<PathBuf>,
    /// The text of the job's file, its included files and its schemas. A replay compares a digest
    /// of this, and of `variables`, to see whether the job has changed.
    pub text: String,
    pub variables: BTreeMap<String, String>,
    pub settings: Vec<Setting>,
    pub inputs: Vec<Input>,
    /// The steps in order. A step may redefine the view of an input or of an earlier step.
    pub steps: Vec<Step>,
    pub outputs: Vec<Output>,
    /// The statements of a SQL job, which stand in place of inputs, steps and outputs.
    pub script: Option<Arc<SourceText>>,
    /// Whether the first stream to end ends the others too.
    pub fails_fast: bool,
}

impl Job {
    pub fn has_streams(&self) -> bool {
        let mut outputs = self.outputs.iter();
        self.inputs.iter().any(|it| it.is_stream) || outputs.any(|it| it.stream.is_some())
    }

    pub(crate) fn batch_outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().filter(|output| output.stream.is_none())
    }
}

/// One of Spark's configuration keys.
pub struct Setting {
    pub key: String,
    pub value: String,
    pub origin: Origin,
}

/// A format and its options, the `path` among them.
#[derive(Default)]
pub struct Files {
    pub format: SourceText,
    pub options: Vec<(String, String)>,
}

/// Defines the view `id`.
pub struct Input {
    pub id: String,
    pub kind: InputKind,
    pub schema: Option<Schema>,
    pub is_stream: bool,
    pub watermark: Option<Watermark>,
    pub origin: Origin,
}

pub struct Watermark {
    pub event_time: String,
    /// Such as `10 minutes`.
    pub delay: String,
}

pub enum InputKind {
    Files(Files),
    /// A table of the warehouse.
    Table(String),
    Mock(Mock),
    /// A JSON array of objects.
    Inline(String),
}

/// Random rows.
pub struct Mock {
    pub rows: usize,
    pub seed: Option<u64>,
    /// Pairs of a column and the name of its faker, such as `Name.fullName`.
    pub fakers: Vec<(String, String)>,
}

pub struct Step {
    pub id: String,
    pub kind: StepKind,
    pub quality: Option<Quality>,
    pub origin: Origin,
}

pub enum StepKind {
    /// Defines the view `id` as one query, which may be a template.
    Sql(Arc<SourceText>),
    /// A hint to cache the view `id`. It does nothing, since the optimizer decides that itself.
    Cache,
    /// Prints the view `id`, with cells of at most `width` characters.
    Show {
        rows: usize,
        width: usize,
    },
    Convert(Conversion),
}

impl StepKind {
    /// A `show` step with Spark's defaults: 20 rows, and cells cut to 20 characters.
    pub(crate) fn show(rows: Option<usize>, truncate: bool) -> Self {
        let width = if truncate { 20 } else { usize::MAX };
        Self::Show {
            rows: rows.unwrap_or(20),
            width,
        }
    }
}

/// A step that applies `function` to some columns of `view`, adds the results as columns, and then
/// keeps the columns in `select`.
pub struct Conversion {
    /// One of `from_json`, `from_avro` and `to_avro`.
    pub function: &'static str,
    pub view: String,
    /// Pairs of a column to convert and the name of the result.
    pub columns: Vec<(String, String)>,
    pub schema: Option<DeclaredSchema>,
    pub framing: crate::Framing,
    pub select: Vec<String>,
}

/// Writes the view `id`.
#[derive(Default)]
pub struct Output {
    pub id: String,
    pub files: Files,
    /// The warehouse's table to write, in place of a `path`.
    pub table: Option<String>,
    pub mode: SaveMode,
    pub partition_by: Vec<String>,
    /// The largest number of files to write.
    pub coalesce: Option<usize>,
    /// The columns that Spark would repartition by. We only check that they exist.
    pub distribute_by: Vec<String>,
    pub schema: Option<DeclaredSchema>,
    pub quality: Option<Quality>,
    /// `None` for a batch output, which has a `mode` instead.
    pub stream: Option<Streaming>,
    pub origin: Origin,
}

/// How a stream output runs.
#[derive(Default)]
pub struct Streaming {
    pub mode: OutputMode,
    pub trigger: Trigger,
    pub checkpoint: Option<String>,
    pub query_name: Option<String>,
    /// Whether a new checkpoint may add to an output that has this stream's earlier rows.
    pub allows_new_checkpoint: bool,
    /// A folder for the file whose deletion ends the stream, and how often to look for it.
    pub shutdown: Option<(String, Duration)>,
}

impl Streaming {
    /// Builds the stream's settings, and removes their options from `files`, so that only the
    /// format's options stay there.
    pub(crate) fn new(mode: OutputMode, trigger: Trigger, files: &mut Files) -> Result<Self> {
        const SHUTDOWN_DELAY: Duration = Duration::from_secs(10);
        let mut take = |name: &str| {
            let own = files
                .options
                .extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name));
            own.last().map(|(_, value)| value)
        };
        let delay = take("gracefulShutdownDelay").map(|seconds| {
            let seconds = seconds.trim().parse().ok().filter(|it: &f64| *it > 0.0);
            let delay = seconds.and_then(|it| Duration::try_from_secs_f64(it).ok());
            delay.ok_or_else(|| Error::plain("`gracefulShutdownDelay` must be some seconds"))
        });
        let delay = delay.transpose()?.unwrap_or(SHUTDOWN_DELAY);
        let allows_new_checkpoint = take("allowNewCheckpoint").map_or(Ok(false), |text| {
            let flag = text.trim().to_lowercase().parse();
            flag.map_err(|_| Error::plain("`allowNewCheckpoint` must be true or false"))
        })?;
        Ok(Self {
            mode,
            trigger,
            allows_new_checkpoint,
            checkpoint: take("checkpointLocation"),
            query_name: take("queryName"),
            shutdown: take("gracefulShutdownPath").map(|path| (path, delay)),
        })
    }
}
