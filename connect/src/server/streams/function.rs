//! The Python function of `foreachBatch` or `foreach`.

use std::sync::Arc;

use tributary::stream::BatchFunction;
use tributary::{Error, Result};
use tributary_connect_proto::streams::WriteStreamOperationStart;

use crate::server::session::ClientSession;

/// It gives `None` if the query has no function.
pub(super) fn start(
    _: &Arc<ClientSession>,
    request: &WriteStreamOperationStart,
) -> Result<Option<BatchFunction>> {
    match request.foreach_batch.is_some() || request.foreach_writer.is_some() {
        true => Err(Error::unsupported("a stream to a function")),
        false => Ok(None),
    }
}
