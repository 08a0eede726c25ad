//! The commands that start and watch streaming queries.
//!
//! `start` opens a query, with `function` for `foreachBatch` and `foreach`. It then runs on a thread of
//! its own in `run`, which keeps the session's stream manager up to date, with `progress` for Spark's
//! JSON. `watch` answers the client from there.

mod function;
mod progress;
mod run;
mod start;
mod watch;

use tributary::Result;
use tributary_connect_proto::commands::CommandKind;
use tributary_connect_proto::execution::ResponseKind;

use super::errors::malformed;
use super::operation::Operation;
use super::planner::Planner;

pub(super) fn is_stream_command(command: &CommandKind) -> bool {
    matches!(
        command,
        CommandKind::WriteStreamOperationStart(_)
            | CommandKind::StreamingQueryCommand(_)
            | CommandKind::StreamingQueryManagerCommand(_)
            | CommandKind::StreamingQueryListenerBusCommand(_)
    )
}

pub(super) fn run(
    planner: &mut Planner,
    operation: &Operation,
    command: CommandKind,
) -> Result<Option<ResponseKind>> {
    let client = planner.client.clone();
    let watcher = watch::Watcher {
        streams: &client.streams,
        operation,
    };
    Ok(Some(match command {
        CommandKind::WriteStreamOperationStart(request) => {
            ResponseKind::WriteStreamOperationStartResult(start::start(planner, request)?)
        }
        CommandKind::StreamingQueryCommand(command) => {
            ResponseKind::StreamingQueryCommandResult(watcher.query(command)?)
        }
        CommandKind::StreamingQueryManagerCommand(command) => {
            ResponseKind::StreamingQueryManagerCommandResult(watcher.manager(command)?)
        }
        CommandKind::StreamingQueryListenerBusCommand(command) => {
            return watcher.listener_bus(&command).map(|()| None);
        }
        _ => return Err(malformed("it is no command about streams")),
    }))
}
