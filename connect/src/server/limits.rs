//! How much one client may ask of the server. `docs/pyspark.md` lists these.

use std::time::Duration;

use tributary::Error;

/// The largest request, which is also the most that PySpark sends.
pub(super) const MAX_MESSAGE_BYTES: usize = 128 << 20;

/// How much of a request may be on its way at once. HTTP/2's default is small for a client's rows.
pub(super) const RECEIVE_WINDOW_BYTES: u32 = 8 << 20;

/// How many steps and expressions may lie inside each other.
pub(super) const MAX_DEPTH: usize = 2_500;

/// All that one session has uploaded, which is kept on the disk until it ends.
pub(super) const MAX_ARTIFACT_BYTES: u64 = 16 << 30;

pub(super) const MAX_SESSIONS: usize = 1_000;

/// The operations of one session that are running, or whose responses are not all fetched.
pub(super) const MAX_OPERATIONS: usize = 256;

/// A session ends after this long without a request, unless something of it is running.
pub(super) const SESSION_IDLE_TIME: Duration = Duration::from_secs(60 * 60);

/// An operation is cancelled if no client has been connected to it for this long.
pub(super) const OPERATION_DETACHED_TIME: Duration = Duration::from_secs(5 * 60);

pub(super) fn exceeded(what: &str, limit: impl std::fmt::Display) -> Error {
    Error::plain(format!("{what} exceeds the limit of {limit}"))
}
