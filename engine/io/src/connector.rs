//! What a format implements to be read, written and streamed by its name.

use std::sync::Arc;

use tributary_plan::{DatasetName, Error, Result, Schema, Settings, Sink, Source};

use crate::{Capabilities, Location, Options, SinkRequest};

/// A format, such as `jdbc` or `delta`. What it leaves out is refused by name.
///
/// Opening may ask a server for a schema, but changes nothing. An option that the format does not
/// know is an error, which [`crate::OptionReader`] gives.
pub trait Connector: Send + Sync {
    /// What its datasets can do beyond being read and written.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Opens a dataset for reading.
    fn source(&self, request: &SourceRequest, _settings: &Settings) -> Result<Arc<dyn Source>> {
        Err(Error::unsupported(format!("reading {}", request.format)))
    }

    /// The columns that a dataset has now, for a write to it. A format that can tell them without
    /// listing its files should.
    fn schema(&self, request: &SourceRequest, settings: &Settings) -> Result<Schema> {
        Ok(self.source(request, settings)?.schema().clone())
    }

    /// Opens a dataset for writing. Nothing is written until the sink is staged.
    fn sink(&self, request: SinkRequest, _settings: &Settings) -> Result<Arc<dyn Sink>> {
        Err(Error::unsupported(format!("writing {}", request.format)))
    }

    /// Opens a dataset whose rows keep arriving.
    fn stream(
        &self,
        request: &SourceRequest,
        _settings: &Settings,
    ) -> Result<Box<dyn StreamSource>> {
        let what = format!("reading {} as a stream", request.format);
        Err(Error::unsupported(what))
    }
}

/// What a job, a view or a DataFrame reader asks to read.
#[derive(Clone, Debug, Default)]
pub struct SourceRequest {
    /// The format's name.
    pub format: String,
    /// Besides the option `path`.
    pub paths: Vec<String>,
    /// All that the user set.
    pub options: Options,
    /// The columns, if the user declared them.
    pub schema: Option<Schema>,
}

impl SourceRequest {
    /// The paths, with the option `path` among them.
    pub fn all_paths(&self) -> Vec<String> {
        let option = self.options.get("path").map(String::from);
        self.paths.iter().cloned().chain(option).collect()
    }
}

/// A place in a stream, in a form of the source's own. It is stored in checkpoints and shown in
/// lineage, so it is small, holds no secret, and must mean the same to every later release.
pub type Offset = serde_json::Value;

/// Rows that keep arriving. A batch is what lies between two offsets. One that was not committed is
/// not asked for again: the next run cuts its own, from the last committed offset.
pub trait StreamSource: Send {
    /// The columns of every batch.
    fn schema(&self) -> &Schema;

    /// Its name in lineage.
    fn dataset(&self) -> Option<DatasetName>;

    /// Called once, before all else that follows. `folder` is this source's own part of the
    /// checkpoint, and `done` is the end of the last batch that an earlier run committed.
    fn resume(&mut self, _folder: &std::path::Path, _done: Option<&Offset>) -> Result<()> {
        Ok(())
    }

    /// Where a new stream begins. It is asked once and stored, so `latest` keeps its meaning.
    fn start(&mut self) -> Result<Offset>;

    /// From now on, [`StreamSource::next_end`] goes no further than what has arrived so far.
    fn freeze(&mut self, from: &Offset) -> Result<()>;

    /// The end of the batch that begins at `from`, within the options' limits on a batch's size.
    /// It equals `from` if nothing has arrived.
    fn next_end(&mut self, from: &Offset) -> Result<Offset>;

    /// The rows between two offsets, which differ. To have lost any of them is an error.
    fn batch(&mut self, from: &Offset, to: &Offset) -> Result<Arc<dyn Source>>;

    /// The rows of the batch that the last run began and did not commit, for an output that must get
    /// the same batch again. It is called right after [`StreamSource::resume`].
    fn repeat_batch(&mut self, from: &Offset, to: &Offset) -> Result<Arc<dyn Source>> {
        self.batch(from, to)
    }

    /// In place of [`StreamSource::start`]: where to go on from a stream of Spark's. `offset` is the
    /// end of its last batch, and `log` the folder in which Spark's source kept its own records.
    fn start_after_spark(&mut self, _offset: &Offset, _log: &Location) -> Result<Offset> {
        Err(Error::unsupported(
            "going on from Spark's offsets in an input that is neither files nor Kafka",
        ))
    }

    /// Returns once all that it has written to its own folder is on the disk. No offset is stored
    /// before that.
    fn persist(&mut self) -> Result<()> {
        Ok(())
    }

    /// No run will ask again for what lies before `done`.
    fn release(&mut self, _done: &Offset) -> Result<()> {
        Ok(())
    }

    /// Whether [`StreamSource::release`] takes data away from the dataset's other readers.
    fn removes_what_it_reads(&self) -> bool {
        false
    }

    /// How many records, files or versions were last seen waiting beyond `end`.
    fn lag(&self, end: &Offset) -> u64;
}
