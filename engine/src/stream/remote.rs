//! A stream that a backend runs by itself. We start it, tell lineage of its progress, and stop it.

use std::time::Duration;

use tributary_lineage::facets::StreamProgress;
use tributary_plan::Result;

use super::setup::StreamSetup;
use crate::events::StreamRecorder;
use crate::frame::DataFrameWriter;
use crate::output::Output;
use crate::session::Session;
use crate::session::backend::{StreamQuery, StreamWrite};
use crate::session::catalog::RemoteCatalog;
use crate::session::streaming::StopSignal;

const POLL: Duration = Duration::from_millis(250);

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
        let connection = RemoteCatalog::needed(&session)?.connection;
        let write = StreamWrite {
            write: writer.into_write(),
            mode: setup.mode,
            trigger: setup.trigger,
            checkpoint: setup.checkpoint.clone(),
            required: setup.required.clone(),
        };
        let query = session.install(|| connection.stream_query(write))?;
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

    /// The signal that ends the stream.
    pub fn stop_signal(&self) -> StopSignal {
        self.stop.clone()
    }

    /// Names the stream's output.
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
    // The current batch may finish. One that begins after it is given up, and the next run does it
    // again.
    query.poll(progress)?;
    let batches = progress.batches;
    while query.is_busy()? && !query.poll(progress)? && progress.batches == batches {
        std::thread::sleep(POLL);
    }
    query.stop()?;
    query.poll(progress).map(drop)
}
