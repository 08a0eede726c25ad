//! The thread of a streaming query, which tells the session's stream manager what the query does.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tributary::stream::{StreamEvent, StreamingQuery};
use tributary::{DataFrame, Error, Result};
use tributary_connect_proto::streams::StreamingQueryEventType as EventType;

use super::progress::Run;
use crate::server::session::ClientSession;
use crate::server::stream_manager::{Activity, Queries, Query};
use crate::server::threads;

/// Spark's default for `spark.sql.streaming.numRecentProgressUpdates`.
const PROGRESS_KEPT: usize = 100;
/// Listeners hear at most this often that a query is idle.
const IDLE_EVENT_INTERVAL: Duration = Duration::from_secs(10);

pub(super) fn spawn(
    client: &Arc<ClientSession>,
    mut run: Run,
    query: StreamingQuery,
    frame: DataFrame,
) -> Result<()> {
    let state = Query {
        id: run.id.clone(),
        name: run.name.clone(),
        frame,
        stop: query.stop_signal(),
        handle: query.handle(),
        is_cancelled: false,
        activity: Activity::Starting,
        looks: 0,
        last_empty_look: 0,
        progress: VecDeque::new(),
        failure: None,
    };
    let (own, run_id) = (client.clone(), run.run_id.clone());
    // The lock keeps the thread from reporting on a query that is not yet known.
    let mut queries = client.streams.queries();
    queries.check_can_add(run.name.as_deref())?;
    threads::spawn(move || {
        let mut last_event = Instant::now();
        let mut watch = |event: StreamEvent| {
            if let StreamEvent::BatchCommitted(batch) = &event {
                own.frames().note_write(&batch.output);
                own.note_change();
            }
            own.streams
                .update(|queries| note(queries, &mut run, event, &mut last_event));
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| query.run(&mut watch)));
        let outcome =
            outcome.unwrap_or_else(|_| Err(Error::internal("a stream met a fault of its own")));
        own.streams
            .update(|queries| end(queries, &run, outcome.err()));
    })?;
    queries.runs.insert(run_id, state);
    Ok(())
}

fn note(queries: &mut Queries, run: &mut Run, event: StreamEvent, last_event: &mut Instant) {
    let Some(query) = queries.runs.get_mut(&run.run_id) else {
        return;
    };
    match event {
        StreamEvent::LookingForData => {
            (query.activity, query.looks) = (Activity::LookingForData, query.looks + 1)
        }
        StreamEvent::BatchStarted => query.activity = Activity::RunningBatch,
        StreamEvent::NoData => {
            (query.activity, query.last_empty_look) = (Activity::WaitingForData, query.looks);
            if last_event.elapsed() >= IDLE_EVENT_INTERVAL {
                *last_event = Instant::now();
                queries.post(EventType::IdleEvent, &run.event());
            }
        }
        StreamEvent::BatchCommitted(batch) => {
            let progress = run.progress(&batch);
            if query.progress.len() == PROGRESS_KEPT {
                query.progress.pop_front();
            }
            query.progress.push_back(progress.to_string());
            (query.activity, *last_event) = (Activity::WaitingForTrigger, Instant::now());
            queries.post(EventType::ProgressEvent, &json!({"progress": progress}));
        }
    }
}

fn end(queries: &mut Queries, run: &Run, cause: Option<Error>) {
    let is_cancelled = queries
        .runs
        .get(&run.run_id)
        .is_some_and(|it| it.is_cancelled);
    let failure = cause.filter(|_| !is_cancelled).map(|cause| {
        let Run { id, run_id, .. } = run;
        // A program that never waits for the query would not hear of its end otherwise.
        log::warn!(
            "the streaming query {} has failed: {}",
            run.name.as_ref().unwrap_or(id),
            cause.summary()
        );
        let message =
            format!("Query [id = {id}, runId = {run_id}] terminated with exception: {cause}");
        Error::new("STREAM_FAILED", message)
    });
    queries.post(
        EventType::TerminatedEvent,
        &run.terminated(failure.as_ref()),
    );
    queries.end(&run.run_id, failure);
}
