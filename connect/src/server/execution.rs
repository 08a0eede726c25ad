//! `ExecutePlan`: computes a relation's rows, or runs a command.

use std::sync::Arc;

use tributary::{Error, Result};
use tributary_connect_proto::commands::PlanKind;
use tributary_connect_proto::execution::{ExecutePlanRequest, ExecutePlanResponse, ResponseKind};
use tributary_connect_proto::relations::{Relation, RelationKind};

use super::errors::{decode, malformed};
use super::operation::{Operation, Reader, cancelled};
use super::planner::Planner;
use super::session::ClientSession;
use super::{commands, results, streams, threads};

/// Starts the operation on a thread of its own, and gives the reader of its responses.
pub(super) fn start(client: &Arc<ClientSession>, request: ExecutePlanRequest) -> Result<Reader> {
    let plan = request
        .plan
        .and_then(|it| it.kind)
        .ok_or_else(|| malformed("it has no plan"))?;
    let blank = ExecutePlanResponse {
        session_id: client.id.clone(),
        server_side_session_id: client.server_id.clone(),
        operation_id: request
            .operation_id
            .unwrap_or_else(|| uuid::Uuid::new_v4().to_string()),
        ..ExecutePlanResponse::default()
    };
    let mut options = request
        .request_options
        .iter()
        .filter_map(|it| it.reattach_options.as_ref());
    let operation = Arc::new(Operation::new(
        blank,
        request.tags,
        options.any(|it| it.value),
    ));
    client.add_operation(&operation)?;
    let (client, reader) = (client.clone(), operation.read_after(None)?);
    threads::spawn(move || {
        let engine = &client.engine;
        let work = || engine.with_handle(&operation.handle, || run(&client, &operation, plan));
        operation.finish(match engine.with_one_clock(work) {
            Ok(()) => Ok(operation
                .is_reattachable()
                .then(|| response(ResponseKind::ResultComplete(())))),
            Err(_) if operation.is_cancelled() => Err(client.status(&cancelled())),
            Err(error) => Err(client.status(&error)),
        });
    })?;
    Ok(reader)
}

fn response(kind: ResponseKind) -> ExecutePlanResponse {
    ExecutePlanResponse {
        kind: Some(kind),
        ..ExecutePlanResponse::default()
    }
}

fn run(client: &Arc<ClientSession>, operation: &Operation, plan: PlanKind) -> Result<()> {
    let mut planner = Planner::new(client);
    let kind = match plan {
        PlanKind::Root(root) => {
            let frame = match decode::<Relation>(&root)?.kind {
                Some(RelationKind::Catalog(call)) => commands::catalog::call(&mut planner, call)?,
                _ => planner.frame(&root)?,
            };
            results::send(&mut planner, &frame, operation)?;
            None
        }
        PlanKind::Command(command) => {
            let command = command
                .kind
                .ok_or_else(|| Error::unsupported("a command of a later version of Spark"))?;
            match streams::is_stream_command(&command) {
                true => streams::run(&mut planner, operation, command)?,
                false => commands::run(&mut planner, command)?,
            }
        }
        PlanKind::CompressedOperation(_) => return Err(Error::unsupported("a compressed plan")),
    };
    let observed_metrics = planner.take_observed_metrics();
    if kind.is_some() || !observed_metrics.is_empty() {
        // The work is done, so that an interrupt which comes now must not report it as failed.
        let _ = operation.respond(ExecutePlanResponse {
            kind,
            observed_metrics,
            ..ExecutePlanResponse::default()
        });
    }
    Ok(())
}
