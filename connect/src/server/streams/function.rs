//! Hands each batch to the Python function of `foreachBatch` or `foreach`.
//!
//! The function runs in a process of its own, which joins the client's session as a second client. It
//! gets the batch as a frame that the session keeps under an id until the function returns.

use std::sync::Arc;

use tributary::stream::BatchFunction;
use tributary::{DataFrame, Error, Result};
use tributary_connect_proto::streams::WriteStreamOperationStart;

use crate::python::{Callback, StreamWorker};
use crate::server::session::ClientSession;

/// It gives `None` if the query has no function.
pub(super) fn start(
    client: &Arc<ClientSession>,
    request: &WriteStreamOperationStart,
) -> Result<Option<BatchFunction>> {
    let Some(function) = request
        .foreach_batch
        .as_ref()
        .or(request.foreach_writer.as_ref())
    else {
        return Ok(None);
    };
    let not_python = || Error::unsupported("a function that is written in Java or Scala");
    let (client, tag) = (client.clone(), uuid::Uuid::new_v4().to_string());
    let callback = Callback {
        function: function.python_function.as_ref().ok_or_else(not_python)?,
        takes_rows: request.foreach_batch.is_none(),
        // PySpark 3.5 would take `token` for a request to use TLS.
        url: format!("{};x-token={}", client.shared.address, client.shared.token),
        session: &client.id,
        user: &client.user,
        tag: &tag,
        artifacts: client.artifacts.folder(),
    };
    let mut worker = StreamWorker::start(&callback, &client.engine)?;
    Ok(Some(Box::new(move |rows: &DataFrame, epoch| {
        let id = format!("{tag}-{epoch}");
        client
            .frames()
            .stored
            .insert(id.clone(), client.engine.adopt(rows));
        let outcome = worker.call(&id, epoch);
        client.frames().stored.remove(&id);
        if outcome.is_err() {
            // The process is about to be killed, and a write that it has begun must not go on.
            for operation in client
                .operations()
                .iter()
                .filter(|it| it.tags.contains(&tag))
            {
                client.release_operation(operation.id());
            }
        }
        outcome
    })))
}
