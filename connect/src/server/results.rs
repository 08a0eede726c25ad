//! Sends a frame's rows to the client as Arrow batches.

use tributary::arrow_schema::SchemaRef;
use tributary::plan::{Batch, FlatBuilder, Flow};
use tributary::{DataFrame, Field, Output, Result, Schema};
use tributary_connect_proto::execution::{ArrowBatch, ExecutePlanResponse, ResponseKind};

use super::operation::Operation;
use super::planner::Planner;
use crate::types::{ipc_stream, plain_arrow_schema, schema_to_proto};

/// Batches are put together until they have this size, since a client makes one more call for each
/// response that it gets. Most responses then stay below the 4 MiB that gRPC takes by default.
const RESPONSE_BYTES: usize = 3 << 20;

pub(super) fn send(planner: &mut Planner, frame: &DataFrame, operation: &Operation) -> Result<()> {
    let schema = frame.schema();
    let mut sender = Sender {
        operation,
        arrow_schema: plain_arrow_schema(&schema),
        waiting: builders(&schema),
        schema,
        waiting_rows: 0,
        waiting_bytes: 0,
        rows_sent: None,
    };
    planner.run(frame, || {
        Ok(Output::to_rows(frame, |batch| sender.add(batch)))
    })?;
    // A client expects one batch even of no rows.
    match sender.rows_sent.is_none() || sender.waiting_rows > 0 {
        true => sender.flush(),
        false => Ok(()),
    }
}

struct Sender<'a> {
    operation: &'a Operation,
    schema: Schema,
    arrow_schema: SchemaRef,
    waiting: Vec<FlatBuilder>,
    waiting_rows: usize,
    waiting_bytes: usize,
    /// `None` before the first response.
    rows_sent: Option<usize>,
}

impl Sender<'_> {
    fn add(&mut self, batch: Batch) -> Result<Flow> {
        // The rows are copied at once, since a batch of picked rows keeps all of its input in memory.
        for (builder, column) in self.waiting.iter_mut().zip(&batch.columns) {
            builder.extend(column);
        }
        self.waiting_rows += batch.rows;
        self.waiting_bytes += batch.expanded_bytes().max(batch.rows);
        if self.waiting_bytes >= RESPONSE_BYTES {
            self.flush()?;
        }
        Ok(Flow::Continue)
    }

    fn flush(&mut self) -> Result<()> {
        let columns = std::mem::replace(&mut self.waiting, builders(&self.schema)).into_iter();
        let rows = std::mem::take(&mut self.waiting_rows);
        let batch = Batch::new(columns.map(|it| it.finish().into()).collect(), rows);
        let schema = self
            .rows_sent
            .is_none()
            .then(|| schema_to_proto(&self.schema));
        let start = self.rows_sent.unwrap_or(0);
        (self.rows_sent, self.waiting_bytes) = (Some(start + batch.rows), 0);
        let arrow = ArrowBatch {
            row_count: batch.rows as i64,
            data: ipc_stream(&batch, &self.arrow_schema)?.into(),
            start_offset: Some(start as i64),
            ..ArrowBatch::default()
        };
        self.operation.respond(ExecutePlanResponse {
            kind: Some(ResponseKind::ArrowBatch(arrow)),
            schema,
            ..ExecutePlanResponse::default()
        })
    }
}

fn builders(schema: &[Field]) -> Vec<FlatBuilder> {
    schema
        .iter()
        .map(|it| FlatBuilder::new(&it.data_type))
        .collect()
}
