//! Streams: one query, run on batch after batch of what has arrived, by the ordinary planner and
//! executor.
//!
//! - `open` holds a query against its `checkpoint`, and settles what a crash left open.
//! - `batch` cuts and plans one batch, at the times that the `trigger` sets, and `commit` runs it.
//! - `incremental` makes a batch's plan, with `event_time` for watermarks and `grouping` for
//!   aggregates, whose `partial` results are the `state`, and `meanings` its description. A
//!   `segment` is a piece of that state on disk.

mod batch;
mod checkpoint;
mod commit;
mod event_time;
mod fingerprint;
mod grouping;
mod identity;
mod incremental;
mod input;
mod meanings;
mod open;
mod partial;
mod segment;
mod state;
mod trigger;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tributary_lineage::facets::StreamProgress;
use tributary_plan::{Error, Origin, Plan, Result, SaveMode, Sink};

pub use batch::{MicroBatch, PlannedBatch};
#[doc(hidden)]
pub use checkpoint::RECORD as CHECKPOINT_FILE;
pub use input::StreamInput;
pub(crate) use trigger::Running;
pub use trigger::{StopSignal, Trigger};

use crate::events::StreamRecorder;
use crate::run::Target;
use crate::{Action, Output, Session};
use checkpoint::{Checkpoint, Record};
use state::State;

/// Which rows each batch writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OutputMode {
    /// Those that will never change: an aggregate's groups once the watermark has closed them.
    #[default]
    Append,
    /// Those that are new or have changed.
    Update,
    /// All of an aggregate's, in place of the last batch's.
    Complete,
}

/// How each batch is written.
impl From<OutputMode> for SaveMode {
    fn from(mode: OutputMode) -> Self {
        match mode {
            OutputMode::Append | OutputMode::Update => Self::Append,
            OutputMode::Complete => Self::Overwrite,
        }
    }
}

impl std::str::FromStr for OutputMode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "append" => Ok(Self::Append),
            "update" => Ok(Self::Update),
            "complete" => Ok(Self::Complete),
            _ => Err(Error::plain(format!("a stream has no mode `{name}`"))
                .with_help("its modes are append, update and complete")),
        }
    }
}

/// All that makes a stream, but for its query and its output.
#[derive(Default)]
pub struct StreamSetup {
    /// Its name in lineage, and the files that it may not overwrite.
    pub action: Action,
    /// [`MicroBatch::input`] knows them by position.
    pub inputs: Vec<StreamInput>,
    /// Which rows each batch writes.
    pub mode: OutputMode,
    /// When batches run.
    pub trigger: Trigger,
    /// Without one, each run starts from the beginning.
    pub checkpoint: Option<PathBuf>,
    /// With the inputs, it tells an output whether a stream with a new checkpoint has written to it
    /// before. A stream without a name is known by its query.
    pub name: Option<String>,
    /// Whether a new checkpoint may add to an output that has this stream's earlier rows.
    pub allows_new_checkpoint: bool,
    /// As [`Output::requiring`].
    pub required: Vec<String>,
    /// Where the output was asked for, which is where its errors point.
    pub origin: Origin,
}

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
    /// The query over inputs with no rows, which is what lineage describes.
    plan: Plan,
    sink: Arc<dyn Sink>,
    checkpoint: Checkpoint,
    record: Record,
    states: Vec<State>,
    /// Whether a rising watermark closes anything.
    has_timed_state: bool,
    progress: StreamProgress,
    stop: StopSignal,
}

impl Stream {
    /// Another thread can end the stream with it.
    pub fn stop_signal(&self) -> StopSignal {
        self.stop.clone()
    }

    /// Such as `parquet out/totals`.
    pub fn describe(&self) -> String {
        self.sink.describe()
    }

    /// Runs batches until the trigger or a signal ends the stream, or one fails. `each` makes the
    /// query of a batch's inputs, and commits it. In lineage, all of it is one run.
    pub fn run(mut self, mut each: impl FnMut(MicroBatch) -> Result<()>) -> Result<StreamProgress> {
        let mut recorder = StreamRecorder::start(&self.session, &self.setup.action, self.output());
        let outcome = self.run_batches(&mut each, &mut recorder);
        let outcome =
            outcome.map_err(|error| crate::events::hide_variables(error, &[self.output()]));
        recorder.finish(&self.progress, &outcome);
        outcome.map(|()| std::mem::take(&mut self.progress))
    }

    fn output(&self) -> Output<'static> {
        Output::new(self.plan.clone(), Target::Sink(self.sink.clone()))
    }

    fn run_batches(
        &mut self,
        each: &mut dyn FnMut(MicroBatch) -> Result<()>,
        recorder: &mut StreamRecorder,
    ) -> Result<()> {
        let trigger = self.setup.trigger;
        if matches!(trigger, Trigger::Once | Trigger::AvailableNow) {
            for (input, position) in self.setup.inputs.iter_mut().zip(&self.record.done.inputs) {
                input.source.freeze(&position.offset)?;
            }
        }
        let mut pause = Some(Duration::ZERO);
        while pause.is_some_and(|pause| !self.stop.wait(pause)) {
            let (began, epoch) = (Instant::now(), self.record.done.batches);
            let batch = self.next_batch()?;
            let found_data = batch.is_some();
            if let Some(batch) = batch {
                let session = batch.session().clone();
                recorder.note_quality(batch.quality());
                session.with_one_clock(|| each(batch))?;
                if self.record.done.batches == epoch {
                    return Err(Error::plain("a batch of the stream was not committed"));
                }
            }
            pause = trigger.pause(began, found_data);
            if pause != Some(Duration::ZERO) {
                self.settle()?;
            }
            recorder.tick(&self.progress, pause.unwrap_or_default());
        }
        self.settle()
    }

    /// Waits until the checkpoint has the last batch as done, and lets the inputs forget it.
    fn settle(&mut self) -> Result<()> {
        self.checkpoint.finish_settling()?;
        let mut inputs = self.setup.inputs.iter_mut().zip(&self.record.done.inputs);
        inputs.try_for_each(|(input, done)| input.source.release(&done.offset))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.session.streams().remove(&self.stop);
    }
}
