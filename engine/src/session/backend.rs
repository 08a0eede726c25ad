//! The seam behind which another engine computes a session's rows.
//!
//! Everything but the computing stays on this side: jobs, the order of checks and commits, and
//! lineage, which comes from our planner over the schemas that the backend reports.

use std::path::PathBuf;
use std::sync::Arc;

use tributary_io::{SinkRequest, SourceRequest};
use tributary_lineage::facets::{ProcessingEngine, StreamProgress};
use tributary_plan::{DatasetName, Emit, Origin, Plan, Result, Sink, Source};

pub use tributary_connectors::dataset_of;

use super::Session;
use super::streaming::{OutputMode, Trigger};

/// An engine that speaks Spark SQL and has a session of its own, whose views mirror ours.
///
/// It recognises the sources and the plans that it has given out, wherever they turn up inside a
/// later plan.
pub trait Backend: Send + Sync {
    /// Its name and version in lineage.
    fn engine(&self) -> ProcessingEngine;

    /// Whether queries go through our planner too. If they do not, they may use all of the
    /// backend's SQL, and have no lineage.
    fn is_planned(&self) -> bool;

    /// Its side of one session: the names that it resolves there, and the work that it does.
    fn connect(&self, session: &Session) -> Box<dyn Connection>;

    /// Whether a plan reads anything that the backend has given out.
    fn holds(&self, plan: &Plan) -> bool;

    /// Frees what the session holds on the other side.
    fn close(&self);
}

/// The requests that a session makes of its [`Backend`].
pub trait Connection: Send + Sync {
    /// Opens an input. It gives `None` for a table that is not there, or a format that is none.
    fn open(&self, input: Input) -> Result<Option<Arc<dyn Source>>>;

    /// Where a table's rows are, or would be.
    fn table_dataset(&self, name: &[Arc<str>]) -> Result<DatasetName>;

    /// Gives the rows of the query that is written at `text`, over the views as they are now.
    /// `plan` is our own plan for it, if [`Backend::is_planned`].
    fn query(&self, text: &Origin, plan: Option<Plan>) -> Result<Plan>;

    /// Runs the statement that is written at `text`, and gives its result if it has one.
    fn command(&self, text: &Origin) -> Result<Option<Plan>>;

    /// Makes the backend's view of this name give the rows of `plan`. If a `statement` has defined
    /// it there already, that only takes work where the view must keep its random values.
    fn mirror_view(&self, name: &str, plan: &Plan, statement: Option<&Origin>) -> Result<()>;

    /// Computes a plan, and hands over its rows in order.
    fn rows(&self, plan: &Plan, emit: Emit) -> Result<()>;

    /// Computes a plan, keeps its rows, and gives a plan that reads them.
    fn checkpoint(&self, plan: &Plan) -> Result<Plan>;

    /// Gives a sink that computes `write.plan` when it is staged. No rows are encoded for it here.
    fn sink(&self, write: Write) -> Result<Arc<dyn Sink>>;

    /// Refuses a stream that the backend cannot run, and starts nothing.
    fn stream_query(&self, write: StreamWrite) -> Result<Box<dyn StreamQuery>>;
}

/// Something that a backend can read.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    /// What a reader or a view asks for, with its format and options.
    Source(&'a SourceRequest),
    /// A path whose format is to be guessed from its files.
    Path(&'a str),
    /// What ``format.`path` `` reads in a query.
    Files {
        /// The word before the dot, which need not be a format.
        format: &'a str,
        /// The text between the backticks.
        path: &'a str,
    },
    /// A table of the backend's catalog.
    Table(&'a [Arc<str>]),
    /// The rows that keep arriving at a source.
    Stream(&'a SourceRequest),
    /// The rows that keep arriving in a table.
    TableStream(&'a [Arc<str>]),
    /// A stream that the backend has opened, with a watermark.
    Watermarked {
        /// The stream.
        source: &'a Arc<dyn Source>,
        /// The position of its event time.
        column: usize,
        /// How far the watermark stays behind, such as `10 minutes`.
        delay: &'a str,
    },
}

/// Rows, and where they are to be written.
#[derive(Clone, Debug)]
pub struct Write {
    /// The rows.
    pub plan: Plan,
    /// The format, path, mode and options.
    pub request: SinkRequest,
    /// A table of the backend's catalog, in place of a path.
    pub table: Option<TableWrite>,
}

/// A write to a table of the backend's catalog.
#[derive(Clone, Debug)]
pub struct TableWrite {
    /// The parts of the table's name.
    pub name: Vec<Arc<str>>,
    /// An `INSERT` as it was written, up to its query.
    pub insert: Option<String>,
}

/// A write that goes on, batch after batch.
#[derive(Clone, Debug)]
pub struct StreamWrite {
    /// The query and its output.
    pub write: Write,
    /// Which rows each batch writes.
    pub mode: OutputMode,
    /// When batches run.
    pub trigger: Trigger,
    /// The checkpoint's folder.
    pub checkpoint: Option<PathBuf>,
    /// The columns that may hold no null.
    pub required: Vec<String>,
}

/// A streaming query on a backend.
pub trait StreamQuery: Send {
    /// Starts the query, and returns without waiting for a batch.
    fn start(&mut self) -> Result<()>;

    /// Brings `progress` up to date, and says whether the query has ended. If the query has
    /// failed, so does this call.
    fn poll(&mut self, progress: &mut StreamProgress) -> Result<bool>;

    /// Whether a batch is under way.
    fn is_busy(&mut self) -> Result<bool>;

    /// Stops the query, and gives up any batch that is under way.
    fn stop(&mut self) -> Result<()>;
}
