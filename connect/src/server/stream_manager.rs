//! The streaming queries of one client's session, and what each is doing.
//!
//! A query's own thread changes its state, and the client's commands read that or wait for it.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use tributary::stream::StopSignal;
use tributary::{DataFrame, Error, QueryHandle, Result};
use tributary_connect_proto::streams::{StreamingQueryEventType, StreamingQueryListenerEvent};

use super::limits::exceeded;

/// Each has a thread, and perhaps a Python process.
const MAX_ACTIVE_QUERIES: usize = 256;
/// How many queries can still be asked about after they have ended.
const ENDED_QUERIES_KEPT: usize = 256;
/// How many events wait for a client's listeners. Beyond that, the oldest are dropped.
const EVENTS_KEPT: usize = 10_000;
/// How often a command that waits checks whether it has been cancelled.
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Activity {
    Starting,
    LookingForData,
    RunningBatch,
    WaitingForTrigger,
    WaitingForData,
    Ended,
}

/// One run of a query.
pub(super) struct Query {
    /// The id of its checkpoint.
    pub id: String,
    pub name: Option<String>,
    pub frame: DataFrame,
    pub stop: StopSignal,
    pub handle: QueryHandle,
    /// Whether the batch in hand was given up on purpose, so that its failure is none of the query's.
    pub is_cancelled: bool,
    pub activity: Activity,
    /// How often it has begun to look for data, and the number of the last look that found none.
    pub looks: u64,
    pub last_empty_look: u64,
    /// The latest batches, in Spark's JSON.
    pub progress: VecDeque<String>,
    pub failure: Option<Error>,
}

impl Query {
    pub fn is_active(&self) -> bool {
        self.activity != Activity::Ended
    }

    /// Gives up the batch in hand, which the next run does again.
    pub fn cancel(&mut self) {
        self.is_cancelled = true;
        self.stop.stop();
        self.handle.cancel();
    }
}

#[derive(Default)]
pub(super) struct Queries {
    /// By the ids of their runs.
    pub runs: BTreeMap<String, Query>,
    /// The runs that have ended, oldest first.
    ended: VecDeque<String>,
    /// How a query has ended since `resetTerminated`. A failure is never replaced by a good end.
    pub termination: Option<Result<()>>,
    /// The events that the client has yet to get, if it has listeners.
    pub events: Option<VecDeque<StreamingQueryListenerEvent>>,
    is_closed: bool,
}

impl Queries {
    pub fn active(&self) -> impl Iterator<Item = (&String, &Query)> {
        self.runs.iter().filter(|(_, query)| query.is_active())
    }

    /// Refuses one more query of this name.
    pub fn check_can_add(&self, name: Option<&str>) -> Result<()> {
        if self.is_closed {
            return Err(Error::new(
                "INVALID_HANDLE.SESSION_CLOSED",
                "the session has ended",
            ));
        }
        if let Some(name) = name.filter(|_| self.active().any(|(_, it)| it.name.as_deref() == name))
        {
            return Err(Error::plain(format!(
                "a query with the name `{name}` is already active"
            )));
        }
        match self.active().count() < MAX_ACTIVE_QUERIES {
            true => Ok(()),
            false => Err(exceeded(
                "the number of a session's streaming queries",
                MAX_ACTIVE_QUERIES,
            )),
        }
    }

    pub fn post(&mut self, event_type: StreamingQueryEventType, event: &serde_json::Value) {
        if let Some(events) = &mut self.events {
            if events.len() == EVENTS_KEPT {
                events.pop_front();
            }
            events.push_back(StreamingQueryListenerEvent {
                event_json: event.to_string(),
                event_type: event_type.into(),
            });
        }
    }

    pub fn end(&mut self, run: &str, failure: Option<Error>) {
        if failure.is_some() || self.termination.is_none() {
            self.termination = Some(failure.clone().map_or(Ok(()), Err));
        }
        if let Some(query) = self.runs.get_mut(run) {
            (query.activity, query.failure) = (Activity::Ended, failure);
        }
        self.ended.push_back(run.to_owned());
        if self.ended.len() > ENDED_QUERIES_KEPT
            && let Some(oldest) = self.ended.pop_front()
        {
            self.runs.remove(&oldest);
        }
    }
}

#[derive(Default)]
pub(super) struct StreamManager {
    queries: Mutex<Queries>,
    changed: Condvar,
}

impl StreamManager {
    pub fn queries(&self) -> MutexGuard<'_, Queries> {
        self.queries.lock()
    }

    pub fn query(&self, run: &str) -> Result<MappedMutexGuard<'_, Query>> {
        let query = MutexGuard::try_map(self.queries(), |it| it.runs.get_mut(run));
        query.map_err(|_| Error::plain("this session has no such streaming query"))
    }

    /// Makes a change that a command may be waiting for.
    pub fn update<T>(&self, change: impl FnOnce(&mut Queries) -> T) -> T {
        let outcome = change(&mut self.queries());
        self.changed.notify_all();
        outcome
    }

    /// Waits until `is_done`, and says whether that came within `timeout`. It fails once `check` does.
    pub fn wait(
        &self,
        timeout: Option<Duration>,
        check: impl Fn() -> Result<()>,
        is_done: impl Fn(&Queries) -> bool,
    ) -> Result<bool> {
        let (began, mut queries) = (Instant::now(), self.queries());
        while !is_done(&queries) {
            check()?;
            let Some(left) =
                timeout.map_or(Some(POLL_INTERVAL), |it| it.checked_sub(began.elapsed()))
            else {
                return Ok(false);
            };
            self.changed.wait_for(&mut queries, left.min(POLL_INTERVAL));
        }
        Ok(true)
    }

    /// Cancels all the queries, and waits at most until `deadline` for them to end.
    pub fn close(&self, deadline: Instant) {
        let mut queries = self.queries();
        queries.is_closed = true;
        queries.runs.values_mut().for_each(Query::cancel);
        (self.changed).wait_while_until(&mut queries, |it| it.active().next().is_some(), deadline);
    }
}
