//! Runs a streaming DataFrame, to a writer's output or to a function.

use std::sync::Arc;

use tributary_catalog::path_of;
use tributary_exec::QueryHandle;
use tributary_io::{Connector, SinkRequest};
use tributary_lineage::facets::StreamProgress;
use tributary_plan::{DatasetName, Error, Plan, Result, SaveMode, Schema, Settings, Sink, Staged};

use super::Stream;
use super::batch::MicroBatch;
use super::binding::{bind, streams_of};
use super::input::StreamInput;
use super::report::StreamEvent;
use super::setup::StreamSetup;
use crate::frame::{DataFrame, DataFrameWriter};
use crate::session::Session;
use crate::session::catalog::{self, OpenedStream};
use crate::session::streaming::{DeclaredStream, StopSignal};

const FUNCTION_FORMAT: &str = "foreachBatch";

/// Takes a batch's rows and its number. The frame is valid until the function returns.
pub type BatchFunction = Box<dyn FnMut(&DataFrame, u64) -> Result<()> + Send>;

/// A [`Stream`] over a frame that [`crate::DataFrameReader::load_stream`] began.
///
/// ```
/// use tributary::stream::{MemoryTable, StreamSetup, StreamingQuery, Trigger};
///
/// let session = tributary::Session::new()?;
/// let numbers = session.read().format("rate-micro-batch").option("rowsPerBatch", 10).load_stream()?;
/// let digits = numbers.select_expr(["value % 3 AS digit"])?.distinct()?;
/// let table = MemoryTable::new("digits", &digits);
/// let setup = StreamSetup { trigger: Trigger::AvailableNow, ..StreamSetup::default() };
/// StreamingQuery::open(setup, table.writer())?.run(&mut |_| ())?;
/// assert_eq!(table.rows()?.count()?, 3);
/// # Ok::<(), tributary::Error>(())
/// ```
pub struct StreamingQuery {
    stream: Stream,
    /// The session that the frame was made in. The stream has a copy.
    session: Session,
    plan: Plan,
    /// The scan that stands for each of the stream's inputs in `plan`.
    inputs: Vec<Plan>,
    function: Option<BatchFunction>,
    handle: QueryHandle,
}

impl StreamingQuery {
    /// Opens a query that writes to the writer's output. The inputs are those of the writer's frame,
    /// so `setup` needs none.
    pub fn open(setup: StreamSetup, writer: DataFrameWriter) -> Result<Self> {
        Self::new(setup, writer, None)
    }

    /// Opens a query that passes each batch to `function`, and commits it once that has returned. After
    /// a failure or a crash, the function gets the same rows under the same number again.
    pub fn for_each_batch(
        setup: StreamSetup,
        frame: &DataFrame,
        function: BatchFunction,
    ) -> Result<Self> {
        let session = frame.session().fork();
        session.register_format(FUNCTION_FORMAT, FunctionSink);
        let writer = session.adopt(frame).write().format(FUNCTION_FORMAT);
        Self::new(setup, writer, Some(function))
    }

    fn new(
        mut setup: StreamSetup,
        mut writer: DataFrameWriter,
        function: Option<BatchFunction>,
    ) -> Result<Self> {
        // Later changes to the settings do not reach a query that is running.
        let original = writer.frame().session().clone();
        let (session, plan) = (original.fork(), writer.frame().plan());
        let inputs = session.install(|| Ok(streams_of(&plan)))?;
        if inputs.is_empty() {
            return Err(Error::new(
                "WRITE_STREAM_NOT_ALLOWED",
                "`writeStream` needs a frame that reads a stream",
            ));
        }
        let open = |declared: &DeclaredStream| {
            let opened = OpenedStream {
                written: declared.written.clone(),
                ..catalog::of(&session).stream(&declared.request)?
            };
            match StreamInput::opened(&session, opened) {
                input if *input.source.schema() == declared.schema => Ok(input),
                input => Err(Error::plain(format!(
                    "the columns of {} have changed since it was loaded",
                    input.name
                ))),
            }
        };
        setup.inputs = inputs
            .iter()
            .filter_map(DeclaredStream::scanned_by)
            .map(open)
            .collect::<Result<_>>()?;
        if setup.action.name.is_empty() {
            setup.action = writer.frame().action();
        }
        let empty = Vec::from_iter(setup.inputs.iter().map(StreamInput::frame));
        writer.frame = bound(&session, &plan, &inputs, &empty)?;
        Ok(Self {
            stream: Stream::open_with(setup, writer, function.is_some())?,
            session: original,
            plan,
            inputs,
            function,
            handle: QueryHandle::default(),
        })
    }

    /// The query's id, which stays the same for as long as its checkpoint exists.
    pub fn id(&self) -> &str {
        &self.stream.progress.id
    }

    /// Describes the query's output, such as `parquet out/totals`.
    pub fn describe(&self) -> String {
        self.stream.describe()
    }

    /// Gives a signal that ends the query once the batch in hand is committed.
    pub fn stop_signal(&self) -> StopSignal {
        self.stream.stop_signal()
    }

    /// Gives a handle whose [`QueryHandle::cancel`] makes the batch in hand fail.
    pub fn handle(&self) -> QueryHandle {
        self.handle.clone()
    }

    /// Runs batches until the trigger or a signal ends the query, or a batch fails.
    pub fn run(self, watch: &mut dyn FnMut(StreamEvent)) -> Result<StreamProgress> {
        let Self {
            stream,
            session,
            plan,
            inputs,
            mut function,
            handle,
        } = self;
        let has_function = function.is_some();
        let mut run_batch = |batch: MicroBatch| {
            let (session, epoch) = (batch.session().clone(), batch.epoch());
            session.with_handle(&handle, || {
                let rows = Vec::from_iter((0..inputs.len()).map(|at| batch.input(at)));
                let mut batch = batch.plan(&bound(&session, &plan, &inputs, &rows)?)?;
                match &mut function {
                    Some(function) => batch.hand_over(|rows| function(rows, epoch)),
                    None => batch.commit(Vec::new()),
                }
            })
        };
        stream.run_watched(&mut run_batch, &mut |mut event| {
            if let StreamEvent::BatchCommitted(batch) = &mut event {
                batch.rows_written.take_if(|_| has_function);
                session.refresh_at(&path_of(&batch.output));
            }
            watch(event);
        })
    }
}

fn bound(session: &Session, plan: &Plan, inputs: &[Plan], rows: &[DataFrame]) -> Result<DataFrame> {
    DataFrame::resolved(session, |_| {
        Ok(bind(session, plan, inputs, &|at| rows[at].plan().fresh_copy())?.into())
    })
}

/// Stands for a [`BatchFunction`] in lineage and in the checks of an output. It takes no rows.
struct FunctionSink;

impl Connector for FunctionSink {
    fn sink(&self, _: SinkRequest, _: &Settings) -> Result<Arc<dyn Sink>> {
        Ok(Arc::new(Self))
    }
}

impl Sink for FunctionSink {
    fn describe(&self) -> String {
        FUNCTION_FORMAT.into()
    }

    fn dataset(&self) -> DatasetName {
        let (namespace, name) = ("function".into(), FUNCTION_FORMAT.into());
        DatasetName { namespace, name }
    }

    fn mode(&self) -> SaveMode {
        SaveMode::Append
    }

    fn stage(&self, _: &Schema, _: &Arc<Settings>) -> Result<Option<Box<dyn Staged>>> {
        Ok(None)
    }
}
