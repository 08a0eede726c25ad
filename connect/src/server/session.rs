//! What the server keeps for one client's session.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tonic::Status;
use tributary::{Error, Result, Session};
use tributary_connect_proto::errors::Exception;
use tributary_connect_proto::execution::OperationState;

use super::artifacts::Artifacts;
use super::errors;
use super::frames::{ByRelation, Frames};
use super::limits::{MAX_OPERATIONS, OPERATION_DETACHED_TIME, SESSION_IDLE_TIME, exceeded};
use super::operation::Operation;
use super::program::Program;
use super::record::Step;
use super::stream_manager::StreamManager;
use crate::python::Interpreter;

/// How many errors wait for the client to fetch their details.
const ERRORS_KEPT: usize = 32;

/// How many operations are remembered after they have ended. A client sends a request again if we
/// do not know its operation, which must not repeat a write.
const ENDED_OPERATIONS_KEPT: usize = 4096;

/// How long cancelled work gets to remove what it has staged when its session ends.
const CLOSING_TIME: Duration = Duration::from_secs(5);

/// What all of a server's sessions have in common.
pub(super) struct Shared {
    /// The session that each client's begins as a sibling of.
    pub session: Session,
    /// Without the token.
    pub address: String,
    pub token: String,
    pub program: Option<Program>,
}

pub(super) struct ClientSession {
    /// The ids by which the client knows it.
    pub id: String,
    pub user: String,
    /// Our own id for it, by which a client notices that the server has been restarted.
    pub server_id: String,
    pub shared: Arc<Shared>,
    pub engine: Session,
    pub artifacts: Arc<Artifacts>,
    pub streams: StreamManager,
    pub python: Interpreter,
    frames: Mutex<Frames>,
    operations: Mutex<Operations>,
    errors: Mutex<VecDeque<(String, Exception)>>,
    last_used: Mutex<Instant>,
}

#[derive(Default)]
struct Operations {
    /// Those that are running, or have responses that the client may still come for.
    open: BTreeMap<String, Arc<Operation>>,
    ended: VecDeque<(String, OperationState)>,
    is_closed: bool,
}

impl ClientSession {
    pub fn new(shared: &Arc<Shared>, user: &str, id: &str) -> Result<Self> {
        let engine = shared.session.sibling();
        let artifacts = Artifacts::new(&engine.settings().spill_folder)?;
        let client = Self::of(shared, user, id, engine, Arc::new(artifacts));
        let settings = client.engine.configuration().into_iter();
        client.record_settings(settings.map(|(key, value)| (key, Some(value))));
        Ok(client)
    }

    /// A session that starts with copies of this one's settings, views and functions.
    pub fn cloned_as(&self, id: &str) -> Self {
        Self::of(
            &self.shared,
            &self.user,
            id,
            self.engine.fork(),
            self.artifacts.clone(),
        )
    }

    fn of(
        shared: &Arc<Shared>,
        user: &str,
        id: &str,
        engine: Session,
        artifacts: Arc<Artifacts>,
    ) -> Self {
        Self {
            id: id.to_owned(),
            user: user.to_owned(),
            server_id: uuid::Uuid::new_v4().to_string(),
            shared: shared.clone(),
            engine,
            python: Interpreter::new(artifacts.folder()),
            artifacts,
            streams: StreamManager::default(),
            frames: Mutex::default(),
            operations: Mutex::default(),
            errors: Mutex::default(),
            last_used: Mutex::new(Instant::now()),
        }
    }

    /// The lock must not be held while a frame is planned or computed.
    pub fn frames(&self) -> MutexGuard<'_, Frames> {
        self.frames.lock()
    }

    /// Says that a name or a setting may have another meaning now.
    pub fn note_change(&self) {
        self.frames().analyzed = ByRelation::default();
    }

    /// Says that a setting has changed, such as the time zone, which bears on what a file holds.
    pub fn note_setting(&self) {
        self.note_change();
        if self.shared.program.is_none() {
            self.frames().reads = ByRelation::default();
        }
    }

    /// Adds a step to the record of the program's run, if the server runs one.
    pub fn record(&self, step: impl FnOnce() -> Step) {
        if let Some(recorder) = self
            .shared
            .program
            .as_ref()
            .and_then(|it| it.recorder.as_ref())
        {
            let session = self.server_id.clone();
            recorder.add(&Step { session, ..step() });
        }
    }

    /// Records the keys that were set or unset, but for those that hold credentials.
    pub fn record_settings(&self, pairs: impl IntoIterator<Item = (String, Option<String>)>) {
        self.record(|| {
            let redactor = self.engine.redactor();
            let is_plain = |(key, value): &(String, Option<String>)| {
                !redactor.suggests_secret(key)
                    && value.as_ref().is_none_or(|it| redactor.redact(it) == *it)
            };
            Step {
                settings: pairs.into_iter().filter(is_plain).collect(),
                ..Step::default()
            }
        });
    }

    /// The status for an error, whose details the client can then fetch.
    pub fn status(&self, error: &Error) -> Status {
        let (id, mut errors) = (uuid::Uuid::new_v4().to_string(), self.errors.lock());
        if errors.len() == ERRORS_KEPT {
            errors.pop_front();
        }
        errors.push_back((id.clone(), errors::exception(error)));
        errors::status(error, Some(&id))
    }

    pub fn error_details(&self, id: &str) -> Option<Exception> {
        let errors = self.errors.lock();
        errors
            .iter()
            .find(|(known, _)| known == id)
            .map(|(_, it)| it.clone())
    }

    pub fn add_operation(&self, operation: &Arc<Operation>) -> Result<()> {
        self.drop_abandoned_operations();
        let (operations, id) = (&mut *self.operations.lock(), operation.id());
        if operations.is_closed {
            return Err(closed());
        }
        if operations.open.contains_key(id) || operations.ended.iter().any(|(known, _)| known == id)
        {
            let message = "an operation with this id has been run already";
            return Err(Error::new(
                "INVALID_HANDLE.OPERATION_ALREADY_EXISTS",
                message,
            ));
        }
        if operations.open.len() == MAX_OPERATIONS {
            return Err(exceeded(
                "the number of a session's open operations",
                MAX_OPERATIONS,
            ));
        }
        operations.open.insert(id.to_owned(), operation.clone());
        Ok(())
    }

    pub fn operation(&self, id: &str) -> Result<Arc<Operation>> {
        let operations = self.operations.lock();
        operations.open.get(id).cloned().ok_or_else(|| {
            match operations.ended.iter().any(|(known, _)| known == id) {
                true => Error::new(
                    "INVALID_HANDLE.OPERATION_ABANDONED",
                    "the operation's responses are no longer kept",
                ),
                false => Error::new(
                    "INVALID_HANDLE.OPERATION_NOT_FOUND",
                    "there is no such operation",
                ),
            }
        })
    }

    pub fn operations(&self) -> Vec<Arc<Operation>> {
        self.operations.lock().open.values().cloned().collect()
    }

    pub fn operation_states(&self) -> Vec<(String, OperationState)> {
        let operations = self.operations.lock();
        let open = operations
            .open
            .iter()
            .map(|(id, it)| (id.clone(), it.state()));
        operations.ended.iter().cloned().chain(open).collect()
    }

    /// Cancels the operation if it is running, and drops its responses.
    pub fn release_operation(&self, id: &str) {
        let operations = &mut *self.operations.lock();
        let Some(operation) = operations.open.remove(id) else {
            return;
        };
        operation.cancel();
        if operations.ended.len() == ENDED_OPERATIONS_KEPT {
            operations.ended.pop_front();
        }
        let state = match operation.state() {
            OperationState::Terminating => OperationState::Cancelled,
            ended => ended,
        };
        operations.ended.push_back((id.to_owned(), state));
    }

    pub fn drop_abandoned_operations(&self) {
        for operation in self.operations() {
            if operation.is_abandoned(OPERATION_DETACHED_TIME) {
                self.release_operation(operation.id());
            }
        }
    }

    pub fn note_use(&self) {
        *self.last_used.lock() = Instant::now();
    }

    /// A program's own sessions last as long as it does, and none expires while it runs a stream.
    pub fn has_expired(&self) -> bool {
        let has_streams = self.streams.queries().active().next().is_some();
        if self.shared.program.is_some() || has_streams || !self.operations.lock().open.is_empty() {
            self.note_use();
        }
        self.last_used.lock().elapsed() > SESSION_IDLE_TIME
    }

    /// Cancels all of the session's work, and waits a little for it to end.
    pub fn close(&self) {
        self.operations.lock().is_closed = true;
        let (operations, deadline) = (self.operations(), Instant::now() + CLOSING_TIME);
        for operation in &operations {
            operation.cancel();
        }
        self.streams.close(deadline);
        operations.iter().for_each(|it| it.wait_for_end(deadline));
        drop(std::mem::take(&mut *self.frames()));
    }
}

pub(super) fn closed() -> Error {
    let error = Error::new("INVALID_HANDLE.SESSION_CLOSED", "the session has ended");
    error.with_help("it was stopped, or was idle for an hour; make a new one")
}
