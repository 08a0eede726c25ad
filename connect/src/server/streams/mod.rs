//! The commands that start and watch streaming queries.

use tributary::{Error, Result};
use tributary_connect_proto::commands::CommandKind;
use tributary_connect_proto::execution::ResponseKind;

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
    _planner: &mut Planner,
    _operation: &Operation,
    _command: CommandKind,
) -> Result<Option<ResponseKind>> {
    Err(Error::unsupported("a streaming query from PySpark"))
}
