//! The Python process of a stream's `foreachBatch` or `foreach`.
//!
//! It is a [`Worker`] that is sent `Load` and `Code` once, and then answers each `Run` with `Done` or
//! `Error`. No rows pass here, since it fetches them as a client of the server.

use std::collections::BTreeMap;
use std::os::fd::AsRawFd;
use std::path::Path;

use serde_json::json;
use tributary::{Error, Result, Session};
use tributary_connect_proto::expressions::PythonUdf;

use super::sources;
use super::worker::{Kind, PYTHON_EXCEPTION, Worker};

/// A function, and the session that it works in.
pub(crate) struct Callback<'a> {
    pub function: &'a PythonUdf,
    /// Whether it is the function of `foreach`.
    pub takes_rows: bool,
    /// The server's address, with its token. It goes through the socket, where no one else sees it.
    pub url: String,
    pub session: &'a str,
    pub user: &'a str,
    /// The tag of the operations that the function starts.
    pub tag: &'a str,
    pub artifacts: &'a Path,
}

/// Dropping it kills the process.
pub(crate) struct StreamWorker(Worker);

impl StreamWorker {
    /// It does not wait for the function to be loaded, so a failure to do that is the first batch's.
    pub fn start(callback: &Callback, session: &Session) -> Result<Self> {
        // The worker's own standard output is the socket. It inherits this copy of ours beside that.
        let stdout =
            rustix::io::dup(std::io::stdout()).map_err(|it| sources::cannot_start(&it.into()))?;
        let mut worker = Worker::running(sources::STREAM_WORKER)?;
        let settings = session.configuration();
        let variables = settings
            .iter()
            .filter_map(|(key, value)| Some((key.strip_prefix("spark.executorEnv.")?, value)));
        let call = json!({
            "python_version": callback.function.python_ver,
            "takes_rows": callback.takes_rows,
            "url": callback.url,
            "session": callback.session,
            "user": callback.user,
            "tag": callback.tag,
            "artifacts": callback.artifacts.to_string_lossy(),
            "environment": BTreeMap::from_iter(variables),
            "application": session.get("spark.app.name").unwrap_or_default(),
            "stdout": stdout.as_raw_fd(),
        });
        worker.send(&[
            (Kind::Load, call.to_string().as_bytes()),
            (Kind::Code, &callback.function.command),
        ])?;
        Ok(Self(worker))
    }

    /// Calls the function on the frame that the session keeps under this id, and waits for it.
    pub fn call(&mut self, frame: &str, number: u64) -> Result<()> {
        let batch = json!({"frame": frame, "number": number}).to_string();
        self.0.send(&[(Kind::Run, batch.as_bytes())])?;
        let report = match self.0.receive()? {
            (Kind::Done, _) => return Ok(()),
            (_, report) => String::from_utf8_lossy(&report).into_owned(),
        };
        // The traceback may quote the user's data, so it is a detail, which lineage leaves out.
        let (exception, traceback) = report.split_once('\n').unwrap_or((&report, ""));
        let error = Error::new(
            PYTHON_EXCEPTION,
            format!("the stream's Python function raised {exception}"),
        );
        Err(error.with_detail(format!("\n{}", traceback.trim_end())))
    }
}
