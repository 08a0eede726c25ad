//! The commands that ask about streaming queries, wait for them and stop them.

use std::time::Duration;

use tributary::{Error, ExplainMode, Result};
use tributary_connect_proto::common::{Flag, Text};
use tributary_connect_proto::execution::{ExecutePlanResponse, ResponseKind};
use tributary_connect_proto::streams::{
    ActiveResult, ExceptionResult, RecentProgressResult, StatusResult, StreamAnswer, StreamCall,
    StreamManagerAnswer, StreamManagerCall, StreamingQueryCommand, StreamingQueryCommandResult,
    StreamingQueryInstance, StreamingQueryInstanceId, StreamingQueryListenerBusCommand,
    StreamingQueryListenerEventsResult, StreamingQueryManagerCommand,
    StreamingQueryManagerCommandResult,
};

use crate::server::errors::malformed;
use crate::server::operation::{Operation, cancelled};
use crate::server::stream_manager::{Activity, Queries, Query, StreamManager};

/// How long `stop` lets the batch in hand go on before it gives that up.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
const EXCEPTION_CLASS: &str = "org.apache.spark.sql.streaming.StreamingQueryException";

pub(super) struct Watcher<'a> {
    pub streams: &'a StreamManager,
    pub operation: &'a Operation,
}

fn timeout(millis: Option<i64>) -> Option<Duration> {
    millis.map(|it| Duration::from_millis(it.max(0).cast_unsigned()))
}

impl Watcher<'_> {
    fn wait(&self, timeout: Option<Duration>, is_done: impl Fn(&Queries) -> bool) -> Result<bool> {
        let check = || match self.operation.is_cancelled() {
            true => Err(cancelled()),
            false => Ok(()),
        };
        self.streams.wait(timeout, check, is_done)
    }

    /// Waits until the query has ended or `is_done`.
    fn wait_for(
        &self,
        run: &str,
        timeout: Option<Duration>,
        is_done: impl Fn(&Query) -> bool,
    ) -> Result<bool> {
        self.wait(timeout, |queries| {
            queries
                .runs
                .get(run)
                .is_none_or(|it| !it.is_active() || is_done(it))
        })
    }

    pub fn query(&self, command: StreamingQueryCommand) -> Result<StreamingQueryCommandResult> {
        let (Some(id), Some(call)) = (command.query_id, command.kind) else {
            return Err(malformed(
                "a command names no streaming query, or asks nothing of it",
            ));
        };
        let (run, query) = (&id.run_id, || self.streams.query(&id.run_id));
        let check_has_not_failed = || query()?.failure.clone().map_or(Ok(()), Err);
        let progress = |recent_progress_json| {
            Some(StreamAnswer::RecentProgress(RecentProgressResult {
                recent_progress_json,
            }))
        };
        let kind = match call {
            StreamCall::Status(_) => Some(StreamAnswer::Status(status(&*query()?))),
            StreamCall::LastProgress(_) => {
                progress(Vec::from_iter(query()?.progress.back().cloned()))
            }
            StreamCall::RecentProgress(_) => progress(query()?.progress.clone().into()),
            StreamCall::Exception(_) => Some(StreamAnswer::Exception(exception(
                query()?.failure.as_ref(),
            ))),
            StreamCall::Explain(is_extended) => {
                let frame = query()?.frame.clone();
                let mode = ExplainMode {
                    extended: is_extended.value,
                    ..ExplainMode::default()
                };
                Some(StreamAnswer::Explain(Text {
                    text: frame.explain(mode)?,
                }))
            }
            StreamCall::Stop(_) => {
                query()?.stop.stop();
                if !self.wait_for(run, Some(STOP_PATIENCE), |_| false)? {
                    query()?.cancel();
                    self.wait_for(run, None, |_| false)?;
                }
                None
            }
            StreamCall::ProcessAllAvailable(_) => {
                // A look that is under way may have begun before the program's last file arrived.
                let looks = query()?.looks;
                self.wait_for(run, None, |it| it.last_empty_look > looks)?;
                check_has_not_failed().map(|()| None)?
            }
            StreamCall::AwaitTermination(limit) => {
                let value = self.wait_for(run, timeout(limit.timeout_ms), |_| false)?;
                check_has_not_failed()
                    .map(|()| Some(StreamAnswer::AwaitTermination(Flag { value })))?
            }
        };
        Ok(StreamingQueryCommandResult {
            query_id: Some(id),
            kind,
        })
    }

    pub fn manager(
        &self,
        command: StreamingQueryManagerCommand,
    ) -> Result<StreamingQueryManagerCommandResult> {
        let kind = match command
            .kind
            .ok_or_else(|| malformed("a command asks nothing of the streaming queries"))?
        {
            StreamManagerCall::Active(_) => {
                let active_queries = self.streams.queries().active().map(instance).collect();
                Some(StreamManagerAnswer::Active(ActiveResult { active_queries }))
            }
            StreamManagerCall::GetQuery(id) => {
                let queries = self.streams.queries();
                queries
                    .active()
                    .find(|(_, it)| it.id == id)
                    .map(instance)
                    .map(StreamManagerAnswer::Query)
            }
            StreamManagerCall::AwaitAnyTermination(limit) => {
                let value = self.wait(timeout(limit.timeout_ms), |it| it.termination.is_some())?;
                self.streams.queries().termination.clone().transpose()?;
                Some(StreamManagerAnswer::AwaitAnyTermination(Flag { value }))
            }
            StreamManagerCall::ResetTerminated(_) => {
                self.streams.queries().termination = None;
                Some(StreamManagerAnswer::ResetTerminated(true))
            }
            StreamManagerCall::AddListener(())
            | StreamManagerCall::RemoveListener(())
            | StreamManagerCall::ListListeners(_) => {
                return Err(
                    Error::unsupported("a streaming listener that runs on the server")
                        .with_help("PySpark 4.0 and later run their listeners in the client"),
                );
            }
        };
        Ok(StreamingQueryManagerCommandResult { kind })
    }

    /// The command that adds the client's listeners gets the events as its responses, until another
    /// command removes them.
    pub fn listener_bus(&self, command: &StreamingQueryListenerBusCommand) -> Result<()> {
        if command.add_listener_bus_listener != Some(true) {
            // The events that have happened by now are still delivered.
            self.wait(Some(STOP_PATIENCE), |it| {
                it.events.as_ref().is_none_or(|it| it.is_empty())
            })?;
            self.streams.update(|it| it.events = None);
            return Ok(());
        }
        if self.streams.queries().events.is_some() {
            return Err(Error::plain(
                "another client of this session has streaming listeners already",
            ));
        }
        self.streams
            .update(|it| it.events = Some(Default::default()));
        self.send_events()
            .inspect_err(|_| self.streams.update(|it| it.events = None))
    }

    fn send_events(&self) -> Result<()> {
        let mut result = StreamingQueryListenerEventsResult {
            events: Vec::new(),
            listener_bus_listener_added: Some(true),
        };
        loop {
            self.operation.respond(ExecutePlanResponse {
                kind: Some(ResponseKind::StreamingQueryListenerEventsResult(result)),
                ..ExecutePlanResponse::default()
            })?;
            self.wait(None, |it| {
                it.events.as_ref().is_none_or(|it| !it.is_empty())
            })?;
            let Some(events) = self
                .streams
                .update(|it| it.events.as_mut().map(std::mem::take))
            else {
                return Ok(());
            };
            result = StreamingQueryListenerEventsResult {
                events: events.into(),
                listener_bus_listener_added: None,
            };
        }
    }
}

fn instance((run_id, query): (&String, &Query)) -> StreamingQueryInstance {
    StreamingQueryInstance {
        id: Some(StreamingQueryInstanceId {
            id: query.id.clone(),
            run_id: run_id.clone(),
        }),
        name: query.name.clone(),
    }
}

/// The messages are Spark's, since programs compare them.
fn status(query: &Query) -> StatusResult {
    let message = match (query.activity, &query.failure) {
        (Activity::Starting, _) => "Initializing sources".into(),
        (Activity::LookingForData, _) => "Getting offsets".into(),
        (Activity::RunningBatch, _) => "Processing new data".into(),
        (Activity::WaitingForTrigger, _) => "Waiting for next trigger".into(),
        (Activity::WaitingForData, _) => "Waiting for data to arrive".into(),
        (Activity::Ended, None) => "Stopped".into(),
        (Activity::Ended, Some(failure)) => format!("Terminated with exception: {failure}"),
    };
    StatusResult {
        status_message: message,
        is_data_available: matches!(
            query.activity,
            Activity::RunningBatch | Activity::WaitingForTrigger
        ),
        is_trigger_active: matches!(
            query.activity,
            Activity::LookingForData | Activity::RunningBatch
        ),
        is_active: query.is_active(),
    }
}

fn exception(failure: Option<&Error>) -> ExceptionResult {
    ExceptionResult {
        // The client cuts the name of the class off again.
        exception_message: failure.map(|it| format!("{EXCEPTION_CLASS}: {it}")),
        error_class: failure.and_then(Error::class).map(String::from),
        stack_trace: None,
    }
}
