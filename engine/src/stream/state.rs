//! The state of one aggregation: a few immutable segments, in memory and as Arrow files.
//!
//! Each batch adds one segment, so it writes only the groups that it changed. As in a
//! log-structured merge tree, the new segment absorbs the latest ones that are not much larger than
//! it, which keeps their number logarithmic.

use std::path::Path;

use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use tributary_plan::{Batch, Field, FlatBuilder, Result, Schema, Values, Vector};

use super::aggregation::Aggregation;
use super::segment::SegmentFile;
use crate::run::Computation;
use crate::session::Session;

/// A segment with at most this many rows is always merged into the next new one.
const SMALL_SEGMENT_ROWS: usize = 4096;

#[derive(Clone)]
struct Segment {
    file: SegmentFile,
    batches: Vec<Batch>,
    rows: usize,
    /// The latest closing time of the segment's groups. Once the watermark passes it, the segment
    /// is dropped.
    closes: i64,
}

/// An aggregation's segments, oldest first.
#[derive(Clone, Default)]
pub(super) struct State(Vec<Segment>);

pub(super) struct StateUpdate {
    state: State,
    /// How many rows the batch gave the aggregation. `late_rows` counts those whose groups were
    /// closed already.
    pub rows: i64,
    pub late_rows: u64,
    /// The rows of a new segment, which `state` lacks until they are stored.
    added: Vec<Batch>,
}

impl StateUpdate {
    pub fn store(mut self, path: &Path, aggregation: &Aggregation) -> Result<State> {
        if !self.added.is_empty() {
            let schema = aggregation.state_schema();
            let added = self.added.drain(..).map(|it| compact(it, &schema));
            let added: Vec<_> = added.collect();
            let file = SegmentFile::write(path, &aggregation.stored_schema(), &added)?;
            self.state.0.push(Segment::new(file, added));
        }
        Ok(self.state)
    }
}

/// Copies a batch for keeping. Its strings may point into the large buffers of the input, which
/// would otherwise stay in memory as long as the state does.
fn compact(batch: Batch, schema: &Schema) -> Batch {
    let own = |(column, field): (Vector, &Field)| match column.base().values {
        Values::Bytes(_) | Values::List(_) | Values::Struct { .. } => {
            let mut builder = FlatBuilder::new(&field.data_type);
            builder.extend(&column);
            builder.finish().into()
        }
        _ => column.into_flat().into(),
    };
    let columns = batch.columns.into_iter().zip(schema.iter()).map(own);
    Batch::new(columns.collect(), batch.rows)
}

/// The last column of rows of state. It holds the closing times, or the row counts if the batch has
/// those too.
fn last_column(batch: &Batch) -> ScalarBuffer<i64> {
    match &batch.columns[batch.columns.len() - 1].flat().values {
        Values::I64(numbers) => numbers.clone(),
        _ => unreachable!("closing times and counts are bigints"),
    }
}

fn still_open(batch: Batch, watermark: i64) -> Batch {
    let closes = last_column(&batch);
    batch.filter(&BooleanBuffer::collect_bool(closes.len(), |row| {
        closes[row] > watermark
    }))
}

fn count_rows(batches: &[Batch]) -> usize {
    batches.iter().map(|batch| batch.rows).sum()
}

impl Segment {
    fn new(file: SegmentFile, batches: Vec<Batch>) -> Self {
        let latest = |batch| last_column(batch).iter().copied().max();
        Self {
            file,
            rows: count_rows(&batches),
            closes: batches.iter().filter_map(latest).max().unwrap_or(i64::MIN),
            batches,
        }
    }
}

impl State {
    pub fn load(
        session: &Session,
        aggregation: &Aggregation,
        folder: &Path,
        files: &[SegmentFile],
    ) -> Result<Self> {
        let load = |file: &SegmentFile| {
            let stored = file.read(folder)?;
            let rows = Computation::new(session, &[aggregation.restored(stored)?])?.batches(0)?;
            Ok(Segment::new(file.clone(), rows))
        };
        files.iter().map(load).collect::<Result<_>>().map(Self)
    }

    pub fn files(&self) -> Vec<SegmentFile> {
        self.0.iter().map(|segment| segment.file.clone()).collect()
    }

    pub fn batches(&self) -> Vec<Batch> {
        self.0.iter().flat_map(|it| it.batches.clone()).collect()
    }

    /// The latest closing time of any group in the state.
    pub fn closes(&self) -> i64 {
        self.0.iter().map(|it| it.closes).max().unwrap_or(i64::MIN)
    }

    /// How many rows the segments hold. A group counts once for each segment that has it, and a
    /// closed group counts until its segment is rewritten.
    pub fn rows(&self) -> u64 {
        self.0.iter().map(|segment| segment.rows as u64).sum()
    }

    /// Computes the state after a batch. `new_state` holds the rows of [`Aggregation::new_state`].
    pub fn after(
        &self,
        session: &Session,
        aggregation: &Aggregation,
        new_state: Vec<Batch>,
    ) -> Result<StateUpdate> {
        let (context, mut added) = (aggregation.context, Vec::new());
        let mut next = StateUpdate {
            state: self.clone(),
            rows: 0,
            late_rows: 0,
            added: Vec::new(),
        };
        for mut batch in new_state {
            let counts = last_column(&batch);
            batch.columns.pop();
            let closes = last_column(&batch);
            let late = closes.iter().zip(&counts);
            let late = late.map(|(at, rows)| if *at <= context.closed { *rows } else { 0 });
            next.late_rows += late.sum::<i64>() as u64;
            let rows = counts.iter().sum::<i64>();
            next.rows += rows;
            // An aggregate without keys gives a row even for an empty batch, and that row need not
            // be stored.
            if rows > 0 {
                added.push(still_open(batch, context.watermark));
            }
        }
        added.retain(|batch| batch.rows > 0);
        let segments = &mut next.state.0;
        segments.retain(|segment| segment.closes > context.watermark);
        if added.is_empty() {
            return Ok(next);
        }
        let (own_rows, mut rows) = (count_rows(&added), count_rows(&added));
        while let Some(last) = segments.pop_if(|last| last.rows <= SMALL_SEGMENT_ROWS.max(2 * rows))
        {
            for batch in last.batches {
                rows += added.push_mut(still_open(batch, context.watermark)).rows;
            }
        }
        added.retain(|batch| batch.rows > 0);
        // Groups are merged only if the absorbed segments add many rows, since keeping a few groups
        // twice costs less.
        if rows > own_rows + own_rows / 2 {
            added = Computation::new(session, &[aggregation.merged(added)])?.batches(0)?;
        }
        Ok(StateUpdate { added, ..next })
    }
}
