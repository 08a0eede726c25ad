//! Threads for work that blocks, which must stay off those that serve the connections.

use tokio::sync::oneshot;
use tributary::{Error, Result};

/// Dropping a long chain of frames recurses once for each step. A stack takes memory only as far
/// as it is used.
const STACK_BYTES: usize = 64 << 20;

pub(super) fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new().name("connect".into());
    match thread.stack_size(STACK_BYTES).spawn(work) {
        Ok(_) => Ok(()),
        Err(error) => Err(Error::plain(format!("cannot start a thread: {error}"))),
    }
}

/// Does `work` on a new thread, and waits for it without blocking this one.
pub(super) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, result) = oneshot::channel();
    spawn(move || drop(sender.send(work())))?;
    let lost = |_| Error::internal("a request's thread ended without an answer");
    result.await.map_err(lost)?
}
