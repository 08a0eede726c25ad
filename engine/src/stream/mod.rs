//! Streams: one query, run on batch after batch of what has arrived, by the ordinary planner and
//! executor.
//!
//! A stream starts from a `setup`. `open` checks the query against its `checkpoint`, by its
//! `signature`, `fingerprint` and `identity`, and recovers from a crash. `run` then loops at the
//! times that the trigger sets: `batch` asks the inputs for new rows, and `commit` computes the
//! output and commits it together with the checkpoint.
//!
//! `incremental` rewrites the query's plan for one batch, with `event_time` for watermarks. The
//! operators that need earlier batches are `aggregation`, `session_window`, `deduplication` and `join`.
//! Each says in a `state_store` what the batch adds to its `state`, which is stored in `segment` files.
//! Each `chunk` of that is read from there unless it fits in memory, and an `index` finds a batch's
//! keys in a large segment.
//!
//! `query` runs a streaming DataFrame in this way, with `binding` to put each batch's rows into its
//! plan. A checkpoint in a store has a local `mirror`, and `spark` reads one that Spark has left.

mod aggregation;
mod batch;
mod binding;
mod checkpoint;
mod chunk;
mod commit;
mod deduplication;
mod disk;
mod event_time;
mod fingerprint;
mod identity;
mod incremental;
mod index;
mod input;
mod join;
mod memory_table;
mod mirror;
mod open;
mod partial;
mod plans;
mod query;
mod remote;
mod report;
mod run;
mod segment;
mod session_window;
mod setup;
mod signature;
mod spark;
mod state;
mod state_store;
mod time_bound;

use std::sync::Arc;

use tributary_io::Offset;
use tributary_lineage::facets::StreamProgress;
use tributary_plan::{Plan, Sink, Source};

pub use crate::session::streaming::{OutputMode, StopSignal, Trigger};
pub use batch::{MicroBatch, PlannedBatch};
pub use checkpoint::RECORD as CHECKPOINT_FILE;
pub use input::StreamInput;
pub use memory_table::MemoryTable;
pub use query::{BatchFunction, StreamingQuery};
pub use remote::BackendStream;
pub use report::{BatchReport, InputReport, OperatorReport, StreamEvent};
pub use setup::StreamSetup;

use crate::session::Session;
use checkpoint::{Checkpoint, Record};
use chunk::StateLayout;
use state::State;

/// A query that holds its checkpoint and is ready to run.
///
/// The query is planned anew for each batch, so that `current_timestamp` and `rand` move on.
///
/// ```
/// use tributary::stream::{Stream, StreamSetup, Trigger};
///
/// let (session, folder) = (tributary::Session::new()?, tempfile::tempdir().unwrap());
/// let out = folder.path().join("out").display().to_string();
/// let numbers = session.read().format("rate-micro-batch").option("rowsPerBatch", 10).stream()?;
/// let query = |numbers: tributary::DataFrame| numbers.select_expr(["value * value AS square"]);
/// let writer = query(numbers.frame())?.write().option("path", &out);
/// let setup = StreamSetup {
///     inputs: vec![numbers],
///     trigger: Trigger::AvailableNow,
///     checkpoint: Some(folder.path().join("checkpoint")),
///     ..StreamSetup::default()
/// };
/// Stream::open(setup, writer)?.run(|batch| {
///     let frame = query(batch.input(0))?;
///     batch.plan(&frame)?.commit(Vec::new())
/// })?;
/// assert_eq!(session.read().parquet(&out)?.count()?, 10);
/// # Ok::<(), tributary::Error>(())
/// ```
pub struct Stream {
    session: Session,
    setup: StreamSetup,
    /// The query planned over empty inputs, which is what lineage describes.
    plan: Plan,
    sink: Arc<dyn Sink>,
    checkpoint: Checkpoint,
    record: Record,
    states: Vec<State>,
    /// The columns of each of the `states`.
    layouts: Vec<StateLayout>,
    /// For each of the `states`, the operator that it is the first of, and the last batch's late rows.
    operators: Vec<(Option<&'static str>, u64)>,
    /// The delay of each watermark that a step of the query sets, in microseconds.
    delays: Vec<i64>,
    /// The batch that the last run did not commit, if the output must get the same again.
    unfinished: Option<Arrivals>,
    /// Whether a watermark evicts any state or drops any rows.
    has_timed_state: bool,
    progress: StreamProgress,
    stop: StopSignal,
}

/// For each input, where a batch ends, and its rows unless it has none.
type Arrivals = Vec<(Offset, Option<Arc<dyn Source>>)>;
