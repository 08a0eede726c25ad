//! A query's progress and events, in the JSON that PySpark's `StreamingQueryProgress` and listeners read.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tributary::Error;
use tributary::stream::{BatchReport, InputReport, OperatorReport, StreamingQuery};

/// Clients need every one of Spark's numbers, and get this for those that we do not measure.
const UNKNOWN: i64 = -1;

/// What tells one run of a query from the others.
pub(super) struct Run {
    pub id: String,
    pub run_id: String,
    pub name: Option<String>,
    sink: String,
    /// When the trigger fired that began the last batch.
    last_batch: Option<Instant>,
}

fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

fn per_second(rows: u64, time: Option<Duration>) -> f64 {
    time.filter(|it| !it.is_zero())
        .map_or(0.0, |it| rows as f64 / it.as_secs_f64())
}

impl Run {
    pub fn new(query: &StreamingQuery, name: Option<String>) -> Self {
        Self {
            id: query.id().to_owned(),
            run_id: uuid::Uuid::new_v4().to_string(),
            name,
            sink: query.describe(),
            last_batch: None,
        }
    }

    /// The event that says that the query has started, or that it is idle.
    pub fn event(&self) -> Value {
        json!({"id": self.id, "runId": self.run_id, "name": self.name, "timestamp": time(Timestamp::now())})
    }

    pub fn terminated(&self, failure: Option<&Error>) -> Value {
        json!({
            "id": self.id,
            "runId": self.run_id,
            "exception": failure.map(Error::to_string),
            "errorClassOnException": failure.and_then(Error::class),
        })
    }

    /// The progress of the batch that has just been committed.
    pub fn progress(&mut self, batch: &BatchReport) -> Value {
        let began = Instant::now() - batch.elapsed;
        let interval = self.last_batch.replace(began).map(|last| began - last);
        let rows = batch.inputs.iter().map(|it| it.rows).sum();
        let source = |input: &InputReport| {
            json!({
                "description": input.name,
                "startOffset": input.start,
                "endOffset": input.end,
                "latestOffset": null,
                "numInputRows": input.rows,
                "inputRowsPerSecond": per_second(input.rows, interval),
                "processedRowsPerSecond": per_second(input.rows, Some(batch.elapsed)),
            })
        };
        let watermark = batch
            .watermark
            .and_then(|it| Timestamp::from_microsecond(it).ok());
        json!({
            "id": self.id,
            "runId": self.run_id,
            "name": self.name,
            "timestamp": time(Timestamp::now() - batch.elapsed),
            "batchId": batch.epoch,
            "batchDuration": batch.elapsed.as_millis(),
            "numInputRows": rows,
            "inputRowsPerSecond": per_second(rows, interval),
            "processedRowsPerSecond": per_second(rows, Some(batch.elapsed)),
            "durationMs": {
                "addBatch": (batch.elapsed - batch.looking).as_millis(),
                "latestOffset": batch.looking.as_millis(),
                "triggerExecution": batch.elapsed.as_millis(),
            },
            "eventTime": watermark.map_or(json!({}), |it| json!({"watermark": time(it)})),
            "stateOperators": Vec::from_iter(batch.operators.iter().map(operator)),
            "sources": Vec::from_iter(batch.inputs.iter().map(source)),
            "sink": {"description": self.sink, "numOutputRows": batch.rows_written.map_or(json!(UNKNOWN), |it| json!(it))},
        })
    }
}

fn operator(operator: &OperatorReport) -> Value {
    json!({
        "operatorName": operator.name,
        "numRowsTotal": operator.rows,
        "numRowsDroppedByWatermark": operator.late_rows,
        "numShufflePartitions": 1,
        "numStateStoreInstances": 1,
        "numRowsUpdated": UNKNOWN,
        "numRowsRemoved": UNKNOWN,
        "allUpdatesTimeMs": UNKNOWN,
        "allRemovalsTimeMs": UNKNOWN,
        "commitTimeMs": UNKNOWN,
        "memoryUsedBytes": UNKNOWN,
    })
}
