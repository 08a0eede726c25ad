//! What a running stream tells a program that watches it.

use std::time::Duration;

use tributary_io::Offset;
use tributary_lineage::facets::StreamProgress;
use tributary_plan::DatasetName;

use super::Stream;

/// A step of a stream's loop.
pub enum StreamEvent {
    /// The trigger has fired, and the inputs are being asked what has arrived.
    LookingForData,
    /// Nothing has arrived, and the watermark has not advanced.
    NoData,
    /// A batch is being computed.
    BatchStarted,
    /// The output has the batch.
    BatchCommitted(BatchReport),
}

/// What one batch did.
pub struct BatchReport {
    /// The batch's number.
    pub epoch: u64,
    /// The time from the trigger to the commit.
    pub elapsed: Duration,
    /// The part of that which it took to find the batch's rows.
    pub looking: Duration,
    /// The watermark that it ran with, in microseconds since 1970. As in Spark, the first is 0.
    pub watermark: Option<i64>,
    /// Its inputs, in the order in which the query reads them.
    pub inputs: Vec<InputReport>,
    /// The query's stateful operators, each before those that read it.
    pub operators: Vec<OperatorReport>,
    /// What it wrote to.
    pub output: DatasetName,
    /// How many rows it wrote, unless it went to a function.
    pub rows_written: Option<u64>,
}

/// What a batch read from one input.
pub struct InputReport {
    /// The format, and the name of the dataset.
    pub name: String,
    /// Where the batch began.
    pub start: Offset,
    /// Where it ended.
    pub end: Offset,
    /// How many rows it read.
    pub rows: u64,
}

/// A stateful operator after a batch.
pub struct OperatorReport {
    /// Spark's name for it, such as `stateStoreSave`.
    pub name: &'static str,
    /// How many rows its state has stored. Some may be duplicates, or evicted and not yet removed.
    pub rows: u64,
    /// How many of the batch's rows it dropped as late.
    pub late_rows: u64,
}

impl Stream {
    /// Reports the batch that has just been committed. `before` is the progress without it.
    pub(super) fn report(
        &self,
        before: StreamProgress,
        looking: Duration,
        elapsed: Duration,
    ) -> BatchReport {
        let inputs = before.inputs.into_iter().zip(&self.progress.inputs);
        let inputs = inputs.map(|(before, after)| InputReport {
            name: before.name,
            start: before.offset,
            end: after.offset.clone(),
            rows: after.rows - before.rows,
        });
        let mut operators = Vec::new();
        for (&(name, late_rows), state) in self.operators.iter().zip(&self.states) {
            operators.extend(name.map(|name| OperatorReport {
                name,
                rows: 0,
                late_rows: 0,
            }));
            if let Some(operator) = operators.last_mut() {
                operator.rows += state.rows();
                operator.late_rows += late_rows;
            }
        }
        BatchReport {
            epoch: self.record.done.batches - 1,
            elapsed,
            looking,
            watermark: self
                .has_timed_state
                .then(|| self.record.done.closed.unwrap_or(0)),
            inputs: inputs.collect(),
            operators,
            output: self.sink.dataset(),
            rows_written: Some(self.progress.rows_written - before.rows_written),
        }
    }
}
