//! One running `ExecutePlan`, and its responses on their way to the client.
//!
//! The query's threads append responses, and wait while too many are unsent, so a client that
//! reads slowly holds up only its own query, in bounded memory. A response that was sent is kept
//! until the client releases it, so that the client can connect again and go on from there.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use prost::Message;
use tokio::sync::watch;
use tonic::Status;
use tributary::{Error, QueryHandle, Result};
use tributary_connect_proto::execution::{ExecutePlanResponse, OperationState};

/// The query waits while this many bytes of its responses are unsent.
const MAX_UNSENT_BYTES: usize = 8 << 20;

/// Responses that were sent and not released are kept up to this size, which is more than a
/// connection has in flight.
const MAX_SENT_BYTES: usize = 32 << 20;

pub(super) struct Operation {
    pub tags: Vec<String>,
    pub handle: QueryHandle,
    /// What every response starts with: the ids of the session and of the operation.
    blank: ExecutePlanResponse,
    is_reattachable: bool,
    state: Mutex<State>,
    /// Wakes the threads that wait for room, or for the end.
    changed: Condvar,
    /// Wakes the readers.
    appended: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    /// With their sizes. Responses are numbered from 0, and the first here has the number `dropped`.
    responses: VecDeque<(ExecutePlanResponse, usize)>,
    dropped: usize,
    /// How many responses have ever been handed to a connection.
    sent: usize,
    sent_bytes: usize,
    unsent_bytes: usize,
    outcome: Option<Result<(), Status>>,
    is_cancelled: bool,
    /// Counts the readers. Only the latest gets responses.
    reader: u64,
    detached_since: Option<Instant>,
}

impl State {
    /// Drops the sent responses that have numbers below `end`, and more while they take too much.
    fn drop_sent(&mut self, end: usize) {
        while self.dropped < self.sent
            && (self.dropped < end || self.sent_bytes > MAX_SENT_BYTES)
            && let Some((_, bytes)) = self.responses.pop_front()
        {
            self.dropped += 1;
            self.sent_bytes -= bytes;
        }
    }
}

impl Operation {
    pub fn new(blank: ExecutePlanResponse, tags: Vec<String>, is_reattachable: bool) -> Self {
        Self {
            tags,
            handle: QueryHandle::default(),
            blank,
            is_reattachable,
            state: Mutex::default(),
            changed: Condvar::new(),
            appended: watch::Sender::new(()),
        }
    }

    pub fn id(&self) -> &str {
        &self.blank.operation_id
    }

    pub fn is_reattachable(&self) -> bool {
        self.is_reattachable
    }

    /// Appends a response, once there is room for it. It fails if the operation is cancelled.
    pub fn respond(&self, response: ExecutePlanResponse) -> Result<()> {
        let mut state = self.state.lock();
        (self.changed).wait_while(&mut state, |it| {
            it.unsent_bytes > MAX_UNSENT_BYTES && !it.is_cancelled
        });
        if state.is_cancelled {
            return Err(cancelled());
        }
        self.append(&mut state, response);
        Ok(())
    }

    fn append(&self, state: &mut State, response: ExecutePlanResponse) {
        let response = ExecutePlanResponse {
            response_id: (state.dropped + state.responses.len()).to_string(),
            kind: response.kind,
            schema: response.schema,
            observed_metrics: response.observed_metrics,
            ..self.blank.clone()
        };
        let bytes = response.encoded_len();
        state.unsent_bytes += bytes;
        state.responses.push_back((response, bytes));
        self.appended.send_replace(());
    }

    /// Ends the operation with its last response or with an error. A write that has been committed
    /// ends well even if it was cancelled meanwhile.
    pub fn finish(&self, outcome: Result<Option<ExecutePlanResponse>, Status>) {
        let state = &mut *self.state.lock();
        state.outcome =
            Some(outcome.map(|last| last.into_iter().for_each(|it| self.append(state, it))));
        self.appended.send_replace(());
        self.changed.notify_all();
    }

    /// Says whether it was still running.
    pub fn cancel(&self) -> bool {
        let mut state = self.state.lock();
        let was_running = state.outcome.is_none() && !state.is_cancelled;
        state.is_cancelled |= was_running;
        self.handle.cancel();
        self.changed.notify_all();
        was_running
    }

    pub fn is_cancelled(&self) -> bool {
        self.state.lock().is_cancelled
    }

    pub fn wait_for_end(&self, deadline: Instant) {
        let mut state = self.state.lock();
        (self.changed).wait_while_until(&mut state, |it| it.outcome.is_none(), deadline);
    }

    pub fn state(&self) -> OperationState {
        let state = self.state.lock();
        match (&state.outcome, state.is_cancelled) {
            (None, false) => OperationState::Running,
            (None, true) => OperationState::Terminating,
            (Some(Ok(())), _) => OperationState::Succeeded,
            (Some(Err(_)), false) => OperationState::Failed,
            (Some(Err(_)), true) => OperationState::Cancelled,
        }
    }

    /// Whether no client can come for its responses any more, or none has for `patience`.
    pub fn is_abandoned(&self, patience: Duration) -> bool {
        let since = self.state.lock().detached_since;
        since.is_some_and(|it| !self.is_reattachable || it.elapsed() > patience)
    }

    /// Drops the responses up to this one, which the client has.
    pub fn release_until(&self, response_id: &str) {
        if let Ok(last) = response_id.parse::<usize>() {
            self.state.lock().drop_sent(last.saturating_add(1));
        }
    }

    /// Reads the responses after this one, or all of them. Any earlier reader gets no more.
    pub fn read_after(self: &Arc<Self>, response_id: Option<&str>) -> Result<Reader> {
        let mut state = self.state.lock();
        let next = response_id.map_or(Some(0), |id| id.parse::<usize>().ok()?.checked_add(1));
        let Some(next) = next.filter(|it| (state.dropped..=state.sent).contains(it)) else {
            let message = "the responses from there on are no longer kept";
            return Err(Error::new("INVALID_CURSOR.POSITION_NOT_AVAILABLE", message));
        };
        state.reader += 1;
        state.detached_since = None;
        self.appended.send_replace(());
        Ok(Reader {
            operation: self.clone(),
            number: state.reader,
            next,
            appended: self.appended.subscribe(),
        })
    }
}

pub(super) fn cancelled() -> Error {
    Error::new("OPERATION_CANCELED", "the operation has been cancelled")
}

/// One connection's place in the responses.
pub(super) struct Reader {
    operation: Arc<Operation>,
    number: u64,
    next: usize,
    appended: watch::Receiver<()>,
}

impl Reader {
    /// Gives `None` after the last response, and once another reader has taken over.
    pub async fn next(&mut self) -> Option<Result<ExecutePlanResponse, Status>> {
        loop {
            self.appended.mark_unchanged();
            if let Some(ready) = self.poll() {
                return ready;
            }
            self.appended.changed().await.ok()?;
        }
    }

    /// Gives `None` if it must wait.
    fn poll(&mut self) -> Option<Option<Result<ExecutePlanResponse, Status>>> {
        let state = &mut *self.operation.state.lock();
        let position = self.next.checked_sub(state.dropped);
        let Some(position) = position.filter(|_| state.reader == self.number) else {
            return Some(None);
        };
        let Some((response, bytes)) = state.responses.get(position).cloned() else {
            return state.outcome.clone().map(|outcome| outcome.err().map(Err));
        };
        self.next += 1;
        if self.next > state.sent {
            state.sent = self.next;
            state.unsent_bytes -= bytes;
            state.sent_bytes += bytes;
            state.drop_sent(if self.operation.is_reattachable {
                0
            } else {
                self.next
            });
            self.operation.changed.notify_all();
        }
        Some(Some(Ok(response)))
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let mut state = self.operation.state.lock();
        if state.reader == self.number {
            state.detached_since = Some(Instant::now());
            drop(state);
            if !self.operation.is_reattachable {
                self.operation.cancel();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    fn operation(responses: usize) -> Arc<Operation> {
        let operation = Operation::new(ExecutePlanResponse::default(), Vec::new(), true);
        (0..responses).for_each(|_| operation.respond(ExecutePlanResponse::default()).unwrap());
        Arc::new(operation)
    }

    fn next_id(reader: &mut Reader) -> Option<String> {
        block_on(reader.next()).map(|it| it.unwrap().response_id)
    }

    #[test]
    fn a_new_reader_goes_on_where_the_client_was() {
        let operation = operation(3);
        let mut first = operation.read_after(None).unwrap();
        assert_eq!([(); 2].map(|()| next_id(&mut first).unwrap()), ["0", "1"]);
        let mut second = operation.read_after(Some("0")).unwrap();
        assert_eq!(next_id(&mut first), None);
        operation.finish(Ok(None));
        assert_eq!([(); 2].map(|()| next_id(&mut second).unwrap()), ["1", "2"]);
        assert_eq!(next_id(&mut second), None);
    }

    #[test]
    fn what_was_released_or_never_sent_cannot_be_read_from() {
        let operation = operation(3);
        let mut reader = operation.read_after(None).unwrap();
        next_id(&mut reader);
        operation.release_until("2");
        assert!(operation.read_after(None).is_err() && operation.read_after(Some("1")).is_err());
        assert_eq!(next_id(&mut reader).unwrap(), "1");
    }
}
