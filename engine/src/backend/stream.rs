//! A stream that a backend runs by itself. We start it, tell lineage of its progress, and stop it.

use std::sync::Arc;
use std::time::Duration;

use tributary_io::{Offset, StreamSource};
use tributary_lineage::facets::StreamProgress;
use tributary_plan::{DatasetName, Error, Result, Schema, Source};

use crate::events::StreamRecorder;
use crate::stream::{StopSignal, StreamSetup};
use crate::{DataFrameWriter, Output, Session};

const POLL: Duration = Duration::from_millis(250);

/// A streaming query on a backend.
pub trait StreamQuery: Send {
    fn start(&mut self) -> Result<()>;

    /// Brings `progress` up to date, and says whether the query has ended. Its failure is this call's.
    fn poll(&mut self, progress: &mut StreamProgress) -> Result<bool>;

    /// Whether a batch is under way.
    fn is_busy(&mut self) -> Result<bool>;

    fn stop(&mut self) -> Result<()>;
}

/// As [`crate::stream::Stream`], for a session with a backend.
pub struct BackendStream {
    session: Session,
    setup: StreamSetup,
    output: Output<'static>,
    description: String,
    query: Box<dyn StreamQuery>,
    stop: StopSignal,
}

impl BackendStream {
    /// Refuses what our own engine would, and what the backend cannot do. Nothing is started.
    pub fn open(setup: StreamSetup, writer: DataFrameWriter) -> Result<Self> {
        let session = writer.frame().session().clone();
        let output = setup.dry_run(writer.clone())?;
        let (setup, query) = session.runtime().install(|| {
            let query =
                session
                    .needed_backend()?
                    .stream_query(&session, writer.into_write(), &setup)?;
            Ok((setup, query))
        })?;
        let stop = StopSignal::default();
        session.streams().add(&stop);
        let description = output
            .sink()
            .map(|sink| sink.describe())
            .unwrap_or_default();
        Ok(Self {
            session,
            setup,
            output,
            description,
            query,
            stop,
        })
    }

    pub fn stop_signal(&self) -> StopSignal {
        self.stop.clone()
    }

    pub fn describe(&self) -> String {
        self.description.clone()
    }

    /// Returns when the trigger or a signal has ended the stream, or it has failed.
    pub fn run(self) -> Result<StreamProgress> {
        let Self {
            session,
            setup,
            output,
            mut query,
            stop,
            ..
        } = self;
        let mut recorder = StreamRecorder::start(&session, &setup.action, output);
        let mut progress = StreamProgress::default();
        let outcome = query
            .start()
            .and_then(|()| watch(&mut *query, &stop, &mut progress, &mut recorder));
        let outcome = outcome.map_err(|error| error.at(&setup.origin));
        session.streams().remove(&stop);
        recorder.finish(&progress, &outcome);
        outcome.map(|()| progress)
    }
}

fn watch(
    query: &mut dyn StreamQuery,
    stop: &StopSignal,
    progress: &mut StreamProgress,
    recorder: &mut StreamRecorder,
) -> Result<()> {
    while !stop.wait(POLL) {
        if query.poll(progress)? {
            return Ok(());
        }
        recorder.tick(progress, Duration::ZERO);
    }
    // The batch in hand is let finish. One that begins after it is given up, and done again by the next run.
    query.poll(progress)?;
    let batches = progress.batches;
    while query.is_busy()? && !query.poll(progress)? && progress.batches == batches {
        std::thread::sleep(POLL);
    }
    query.stop()?;
    query.poll(progress).map(drop)
}

/// A backend's stream input. Here it is planned on, and has no offsets.
pub(crate) struct ReadElsewhere(pub Arc<dyn Source>);

impl ReadElsewhere {
    fn refusal<T>(&self) -> Result<T> {
        Err(Error::plain(format!(
            "only a `BackendStream` can read {}",
            self.0.describe()
        )))
    }
}

impl StreamSource for ReadElsewhere {
    fn schema(&self) -> &Schema {
        self.0.schema()
    }

    fn dataset(&self) -> Option<DatasetName> {
        self.0.dataset()
    }

    fn start(&mut self) -> Result<Offset> {
        self.refusal()
    }

    fn freeze(&mut self, _: &Offset) -> Result<()> {
        self.refusal()
    }

    fn next_end(&mut self, _: &Offset) -> Result<Offset> {
        self.refusal()
    }

    fn batch(&mut self, _: &Offset, _: &Offset) -> Result<Arc<dyn Source>> {
        self.refusal()
    }

    fn lag(&self, _: &Offset) -> u64 {
        0
    }
}
