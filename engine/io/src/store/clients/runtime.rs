//! Runs the requests of the stores' clients on the shared runtime.
//!
//! A caller waits on a plain channel, so it may itself be inside any runtime, or none.

use std::io;

use tokio::task::AbortHandle;

use crate::runtime::runtime;
use crate::store::InFlight;

struct Cancel(AbortHandle);

impl Drop for Cancel {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub(super) fn start<T: Send + 'static>(
    request: impl Future<Output = io::Result<T>> + Send + 'static,
) -> InFlight<T> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    let answer = async move { drop(sender.send(request.await)) };
    let task = runtime().map(|runtime| Cancel(runtime.spawn(answer).abort_handle()));
    Box::new(move || {
        let _task = task?;
        let broke_off = |_| Err(io::Error::other("the client broke off the request"));
        receiver.recv().unwrap_or_else(broke_off)
    })
}

pub(super) fn run<T: Send + 'static>(
    request: impl Future<Output = io::Result<T>> + Send + 'static,
) -> io::Result<T> {
    start(request)()
}

/// An error with its causes, which the clients leave out of their own text.
pub(super) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(error.source(), |cause| cause.source());
    if let Some(root) = causes.last().map(ToString::to_string)
        && !text.contains(&root)
    {
        text = format!("{text}: {root}");
    }
    text
}

pub(super) fn has_changed() -> io::Error {
    io::Error::other("it has changed since it was opened; run the job or create the view again")
}
