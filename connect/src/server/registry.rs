//! The sessions of a server, by their users and ids.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tributary::{Error, Result};
use tributary_connect_proto::common::UserContext;

use super::limits::{MAX_SESSIONS, exceeded};
use super::session::{ClientSession, Shared, closed};
use super::threads;

/// How many ended sessions are remembered, so that their clients are told and do not silently go
/// on in a new session without their views.
const CLOSED_SESSIONS_KEPT: usize = 4096;

/// A user, and a session's id.
type Key = (String, String);

/// What each request says of its session.
pub(super) struct Caller {
    key: Key,
    /// The server's own id for the session, if the client has been told one.
    server_id: Option<String>,
}

impl Caller {
    pub fn new(id: &str, user: &Option<UserContext>, server_id: &Option<String>) -> Self {
        let user = user.as_ref().map(|it| it.user_id.clone());
        Self {
            key: (user.unwrap_or_default(), id.to_owned()),
            server_id: server_id.clone().filter(|it| !it.is_empty()),
        }
    }
}

pub(super) struct Registry {
    shared: Arc<Shared>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: BTreeMap<Key, Arc<ClientSession>>,
    closed: VecDeque<Key>,
    is_stopped: bool,
}

impl State {
    fn add(
        &mut self,
        key: Key,
        make: impl FnOnce() -> Result<ClientSession>,
    ) -> Result<Arc<ClientSession>> {
        if self.is_stopped || self.closed.contains(&key) {
            return Err(closed());
        }
        if uuid::Uuid::try_parse(&key.1).is_err() {
            return Err(Error::new(
                "INVALID_HANDLE.FORMAT",
                "a session's id must be a UUID",
            ));
        }
        if self.open.len() == MAX_SESSIONS {
            return Err(exceeded("the number of sessions", MAX_SESSIONS));
        }
        let session = Arc::new(make()?);
        self.open.insert(key, session.clone());
        Ok(session)
    }

    fn take(&mut self, key: &Key, may_return: bool) -> Option<Arc<ClientSession>> {
        let session = self.open.remove(key)?;
        if !may_return {
            if self.closed.len() == CLOSED_SESSIONS_KEPT {
                self.closed.pop_front();
            }
            self.closed.push_back(key.clone());
        }
        Some(session)
    }
}

impl Registry {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self {
            shared,
            state: Mutex::default(),
        }
    }

    /// Finds the caller's session. Its first request begins it.
    pub fn session(&self, caller: &Caller) -> Result<Arc<ClientSession>> {
        let (state, (user, id)) = (&mut *self.state.lock(), &caller.key);
        match (state.open.get(&caller.key), &caller.server_id) {
            (Some(session), known) if known.as_ref().is_none_or(|it| *it == session.server_id) => {
                session.note_use();
                Ok(session.clone())
            }
            (_, Some(_)) if !state.closed.contains(&caller.key) => {
                let message = "the server has been restarted since the session began";
                Err(Error::new("INVALID_HANDLE.SESSION_CHANGED", message))
            }
            _ => state.add(caller.key.clone(), || {
                ClientSession::new(&self.shared, user, id)
            }),
        }
    }

    pub fn clone_session(&self, original: &ClientSession, id: &str) -> Result<Arc<ClientSession>> {
        let (state, key) = (
            &mut *self.state.lock(),
            (original.user.clone(), id.to_owned()),
        );
        match state.open.contains_key(&key) {
            true => Err(Error::plain("there is a session with the new id already")),
            false => state.add(key, || Ok(original.cloned_as(id))),
        }
    }

    /// Takes the caller's session out, for the caller to close. Unless it `may_return`, its id
    /// cannot be used again.
    pub fn take(&self, caller: &Caller, may_return: bool) -> Option<Arc<ClientSession>> {
        self.state.lock().take(&caller.key, may_return)
    }

    fn sessions(&self) -> Vec<Arc<ClientSession>> {
        self.state.lock().open.values().cloned().collect()
    }

    /// Ends the operations and the sessions that their clients have left.
    pub fn expire(&self) {
        for session in self.sessions() {
            session.drop_abandoned_operations();
            if session.has_expired() {
                self.state
                    .lock()
                    .take(&(session.user.clone(), session.id.clone()), false);
                let _ = threads::spawn(move || session.close());
            }
        }
    }

    pub fn interrupt_all(&self) {
        for operation in self.sessions().iter().flat_map(|it| it.operations()) {
            operation.cancel();
        }
    }

    pub fn close_all(&self) {
        self.state.lock().is_stopped = true;
        self.interrupt_all();
        let sessions = std::mem::take(&mut self.state.lock().open);
        let close = move || {
            sessions.into_values().for_each(|it| it.close());
            Ok(())
        };
        let _ = futures::executor::block_on(threads::run(close));
    }
}
