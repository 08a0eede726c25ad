//! A stream output as one of Spark's streaming queries.

use std::sync::Arc;

use prost::Message;
use serde::Deserialize;
use serde_json::Value;
use tributary::backend::{StreamQuery, StreamWrite};
use tributary::lineage::facets::{StreamProgress, StreamedInput};
use tributary::plan::{Plan, Source};
use tributary::stream::{OutputMode, Trigger};
use tributary::{Error, Result};
use tributary_connect_proto::commands::CommandKind;
use tributary_connect_proto::common::Text;
use tributary_connect_proto::execution::ResponseKind;
use tributary_connect_proto::expressions::{Expression, ExpressionKind};
use tributary_connect_proto::relations::{
    CollectMetrics, NamedTable, Read, RelationKind, WithWatermark,
};
use tributary_connect_proto::streams::{
    AwaitTerminationCommand, StreamAnswer, StreamCall, StreamingQueryCommand,
    StreamingQueryInstanceId, WriteStreamOperationStart,
};

use super::connection::{SparkConnection, column, encoded, sql, unanswered};
use super::errors::cannot_run;
use super::paths;
use super::read::{FILE_FORMATS, RemoteSource};
use super::write::RemoteSink;

/// A file sink does not count its rows, so they are counted on their way to it, under this name.
const WRITTEN: &str = "written";

pub(super) struct SparkStream {
    connection: SparkConnection,
    start: WriteStreamOperationStart,
    id: StreamingQueryInstanceId,
}

impl SparkConnection {
    pub fn with_watermark(
        &self,
        source: &Arc<dyn Source>,
        position: usize,
        delay: &str,
    ) -> Result<Arc<dyn Source>> {
        let rows = sql(self.query(&Plan::scan(source.clone()))?);
        let marked = encoded(RelationKind::WithWatermark(WithWatermark {
            input: rows,
            event_time: column(position),
            delay_threshold: delay.into(),
        }));
        let view = self.create_internal_view(marked, source.schema().len())?;
        Ok(self.source(view, RemoteSource::like(&**source)))
    }

    pub fn stream_table(&self, name: &[Arc<str>]) -> Result<Arc<dyn Source>> {
        let table = NamedTable {
            unparsed_identifier: self.qualified(name)?,
            ..NamedTable::default()
        };
        let read = encoded(RelationKind::Read(Read {
            named_table: Some(table),
            data_source: None,
            is_streaming: true,
        }));
        let source = self.table_read_by(name, read)?;
        source.ok_or_else(|| {
            Error::new(
                "TABLE_OR_VIEW_NOT_FOUND",
                format!("there is no table `{}`", name.join(".")),
            )
        })
    }
}

impl SparkStream {
    pub fn new(connection: SparkConnection, setup: StreamWrite) -> Result<Self> {
        if connection
            .session
            .capabilities(&setup.write.request.format)
            .only_prints
        {
            return Err(cannot_run("a stream to the console")
                .with_help("its rows would be printed on the cluster"));
        }
        let mut sink = RemoteSink::new(connection.clone(), setup.write)?;
        sink.check_writable(&sink.write.plan.schema())?;
        if setup.mode == OutputMode::Complete && FILE_FORMATS.contains(&&*sink.format) {
            return Err(cannot_run("a stream to files in the mode `complete`"));
        }
        if !setup.required.is_empty() {
            return Err(cannot_run("a stream whose schema has required columns"));
        }
        sink.refuse_lone_csv_column(|_| true)?;
        if let Some(folder) = &setup.checkpoint {
            let url = paths::url(&folder.to_string_lossy())?;
            if connection.exists(&format!("{url}/{}", tributary::stream::CHECKPOINT_FILE))? {
                return Err(cannot_run(format!("a stream with our own checkpoint, {},", folder.display()))
                    .with_help("Spark would start from the beginning; give it a new checkpoint and a new output"));
            }
            sink.options.insert("checkpointlocation".into(), url);
        }
        let count = Expression {
            common: None,
            kind: Some(ExpressionKind::ExpressionString(Text {
                text: "count(1) AS rows".into(),
            })),
        };
        let observed = CollectMetrics {
            input: sink.coalesced(connection.relation(&sink.write.plan)?),
            name: WRITTEN.into(),
            metrics: vec![count.encode_to_vec().into()],
        };
        let start = WriteStreamOperationStart {
            input: encoded(RelationKind::CollectMetrics(observed)),
            table_name: sink
                .write
                .table
                .map(|it| connection.qualified(&it.name))
                .transpose()?,
            format: sink.format,
            options: sink.options,
            partitioning_column_names: sink.write.request.partition_by,
            path: sink.url,
            output_mode: format!("{:?}", setup.mode).to_lowercase(),
            processing_time_interval: match setup.trigger {
                Trigger::Every(interval) => Some(format!("{} milliseconds", interval.as_millis())),
                Trigger::AvailableNow | Trigger::Once => None,
            },
            available_now: (setup.trigger == Trigger::AvailableNow).then_some(true),
            once: (setup.trigger == Trigger::Once).then_some(true),
            ..WriteStreamOperationStart::default()
        };
        Ok(Self {
            connection,
            start,
            id: StreamingQueryInstanceId::default(),
        })
    }

    fn call(&self, call: StreamCall) -> Result<Option<StreamAnswer>> {
        let command = CommandKind::StreamingQueryCommand(StreamingQueryCommand {
            query_id: Some(self.id.clone()),
            kind: Some(call),
        });
        self.connection.command(command, |response| match response {
            ResponseKind::StreamingQueryCommandResult(result) => result.kind,
            _ => None,
        })
    }
}

impl StreamQuery for SparkStream {
    fn start(&mut self) -> Result<()> {
        let command = CommandKind::WriteStreamOperationStart(self.start.clone());
        let id = self
            .connection
            .command(command, |response| match response {
                ResponseKind::WriteStreamOperationStartResult(result) => result.query_id,
                _ => None,
            })?;
        self.id = id.ok_or_else(|| unanswered("the stream's id"))?;
        Ok(())
    }

    fn poll(&mut self, progress: &mut StreamProgress) -> Result<bool> {
        let ended = self.call(StreamCall::AwaitTermination(AwaitTerminationCommand {
            timeout_ms: Some(1),
        }))?;
        let has_ended = matches!(ended, Some(StreamAnswer::AwaitTermination(it)) if it.value);
        let recent = match self.call(StreamCall::RecentProgress(true))? {
            Some(StreamAnswer::RecentProgress(recent)) => recent.recent_progress_json,
            _ => Vec::new(),
        };
        progress.id.clone_from(&self.id.id);
        for json in recent {
            let batch: BatchProgress = serde_json::from_str(&json).map_err(|error| {
                Error::plain(format!(
                    "Spark's report of the stream is unreadable: {error}"
                ))
            })?;
            batch.add_to(progress);
        }
        Ok(has_ended)
    }

    fn is_busy(&mut self) -> Result<bool> {
        Ok(match self.call(StreamCall::Status(true))? {
            Some(StreamAnswer::Status(status)) => {
                status.is_trigger_active && status.is_data_available
            }
            _ => false,
        })
    }

    fn stop(&mut self) -> Result<()> {
        self.call(StreamCall::Stop(true)).map(drop)
    }
}

/// Spark's `StreamingQueryProgress`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct BatchProgress {
    batch_id: u64,
    duration_ms: Value,
    event_time: Value,
    observed_metrics: Value,
    state_operators: Vec<Value>,
    sources: Vec<Value>,
}

impl BatchProgress {
    /// A report of an idle time, or of a batch that has been counted, adds nothing.
    fn add_to(self, progress: &mut StreamProgress) {
        if self.duration_ms["addBatch"].is_null() || progress.epoch >= Some(self.batch_id) {
            return;
        }
        let number = |value: &Value| {
            value
                .as_u64()
                .or_else(|| value.as_str()?.parse().ok())
                .unwrap_or(0)
        };
        let total = |name: &str| {
            self.state_operators
                .iter()
                .map(|it| number(&it[name]))
                .sum::<u64>()
        };
        progress.epoch = Some(self.batch_id);
        progress.batches += 1;
        progress.watermark = self.event_time["watermark"].as_str().map(String::from);
        progress.state_rows = total("numRowsTotal");
        progress.late_rows += total("numRowsDroppedByWatermark");
        progress.rows_written += number(&self.observed_metrics[WRITTEN]["values"][0]);
        progress
            .inputs
            .resize_with(self.sources.len(), StreamedInput::default);
        for (input, source) in progress.inputs.iter_mut().zip(&self.sources) {
            let description = source["description"].as_str().unwrap_or_default();
            input.name = tributary::lineage::Redactor::default().redact(description);
            let offset = &source["endOffset"];
            let parsed = offset
                .as_str()
                .and_then(|json| serde_json::from_str(json).ok());
            input.offset = parsed.unwrap_or_else(|| offset.clone());
            input.lag = number(&source["metrics"]["maxOffsetsBehindLatest"]);
            input.rows += number(&source["numInputRows"]);
        }
    }
}
