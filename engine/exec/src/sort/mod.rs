//! A stable sample sort. Splitters drawn from a sample divide the rows into ranges, and one thread
//! sorts each range in its cache and emits it. So no merge is needed, in memory or from disk.

mod bound;
mod order;
mod top;

use std::sync::Arc;

use tributary_plan::{Batch, DataType, Result};

pub(crate) use bound::TopKBound;
pub(crate) use order::{KeyColumn, Order};

use crate::compact::{compact, concat};
use crate::context::Context;
use crate::physical::{Operation, Physical};
use crate::pipeline::{Pipeline, emit_in_chunks};
use crate::rows::{RowBuffer, Rows, partition_count};

const SAMPLES_PER_RANGE: usize = 64;

/// This many chunks are sampled for each range, so that input that is already sorted is split
/// evenly too.
const CHUNKS_SAMPLED_PER_RANGE: usize = 4;

pub(crate) struct Sort {
    pub keys: Vec<KeyColumn>,
    pub limit: Option<usize>,
    pub bound: Arc<TopKBound>,
}

impl Operation for Sort {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        self.bound.clear();
        let input = node.inputs[0].open(context)?;
        let types = node.types();
        let buffer = RowBuffer::new(context, &node.metrics);
        let limit = self.limit.unwrap_or(usize::MAX);
        if limit <= context.morsel_rows() * 2 {
            let first = top::first_rows(input, self, limit, &types, &buffer)?;
            return Ok(Pipeline::of_parts([first], &node.metrics, |first, emit| {
                emit_in_chunks(&first, context.batch_rows(), emit)
            }));
        }
        let ranges = cut_into_ranges(buffer.collect(input)?, &self.keys, true, &types, &buffer)?;
        let mut wanted = limit;
        let with_share = |range: Rows| {
            let share = range.count().min(wanted);
            wanted -= share;
            (share > 0).then_some((range, share))
        };
        let ranges = ranges.into_iter().filter_map(with_share);
        Ok(Pipeline::of_parts(
            ranges,
            &node.metrics,
            move |(range, share), emit| {
                let sorted = sorted(&range.into_batch(&types)?, &self.keys, share);
                emit_in_chunks(&sorted, context.batch_rows(), emit)
            },
        ))
    }
}

/// The first `limit` rows in order.
fn sorted(batch: &Batch, keys: &[KeyColumn], limit: usize) -> Batch {
    let mut rows = Order::new(batch, keys).sorted(batch.rows);
    rows.truncate(limit);
    batch.select(&rows.into())
}

/// Divides the rows into ranges that follow each other in the sort order. Within a range, the rows
/// keep their input order.
pub(crate) fn cut_into_ranges(
    rows: Rows,
    keys: &[KeyColumn],
    may_split_ties: bool,
    types: &[DataType],
    buffer: &RowBuffer,
) -> Result<Vec<Rows>> {
    let count = partition_count(rows.count(), rows.bytes(), buffer.context);
    if count == 1 || keys.is_empty() && !may_split_ties {
        return Ok(vec![rows]);
    }
    if keys.is_empty() {
        let each = rows.count().div_ceil(count);
        return Ok(rows.into_runs(each, usize::MAX));
    }
    let mut splitters = buffer
        .metrics
        .timed(|| Splitters::sample(&rows, keys, types, count))?;
    if !may_split_ties {
        splitters.chunks.fill(0);
    }
    buffer.partition(rows, types, count, |first_chunk, batches| {
        splitters.assign(first_chunk, batches)
    })
}

/// The keys at which one range ends and the next starts.
struct Splitters {
    keys: Batch,
    /// The chunk that each splitter was drawn from. A row that ties with a splitter goes before it
    /// if the row comes before that chunk. That splits even one very common key evenly, and keeps
    /// the sort stable.
    chunks: Vec<usize>,
    /// Where the keys are among the rows' columns.
    positions: Vec<usize>,
    types: Vec<DataType>,
    order: Vec<KeyColumn>,
}

impl Splitters {
    fn sample(rows: &Rows, keys: &[KeyColumn], types: &[DataType], ranges: usize) -> Result<Self> {
        let positions: Vec<usize> = keys.iter().map(|key| key.at).collect();
        let types: Vec<DataType> = keys.iter().map(|key| types[key.at].clone()).collect();
        let order = keys
            .iter()
            .enumerate()
            .map(|(at, key)| KeyColumn { at, ..*key });
        let order: Vec<KeyColumn> = order.collect();

        let chunk_step = (rows.chunks.len() / (ranges * CHUNKS_SAMPLED_PER_RANGE)).max(1);
        let row_step = (rows.count() / chunk_step / (ranges * SAMPLES_PER_RANGE)).max(1);
        let (mut samples, mut chunks) = (Vec::new(), Vec::new());
        for (number, chunk) in rows.chunks.iter().enumerate().step_by(chunk_step) {
            let drawn = (0..chunk.rows as u32).step_by(row_step).collect();
            let sample = compact(chunk.load()?.project(&positions).select(&drawn));
            chunks.resize(chunks.len() + sample.rows, number);
            samples.push(sample);
        }
        let sample = concat(&samples, &types);
        let sorted = Order::new(&sample, &order).sorted(sample.rows);
        let splitters: Vec<u32> = (1..ranges)
            .map(|splitter| sorted[splitter * sample.rows / ranges])
            .collect();
        Ok(Self {
            chunks: splitters
                .iter()
                .map(|splitter| chunks[*splitter as usize])
                .collect(),
            keys: sample.select(&splitters.into()),
            positions,
            types,
            order,
        })
    }

    /// The range of each row. The splitters are sorted together with the rows, and a row's range is
    /// the number of splitters before it.
    fn assign(&self, first_chunk: usize, batches: &[Batch]) -> Vec<u32> {
        let (earlier, later): (Vec<u32>, Vec<u32>) = (0..self.keys.rows as u32)
            .partition(|splitter| self.chunks[*splitter as usize] <= first_chunk);
        let first_row = earlier.len();
        let mut parts = vec![self.keys.select(&earlier.into())];
        parts.extend(batches.iter().map(|batch| batch.project(&self.positions)));
        parts.push(self.keys.select(&later.into()));
        let keys = concat(&parts, &self.types);

        let mut ranges = vec![0; keys.rows - self.keys.rows];
        let mut splitters_before = 0;
        for row in Order::new(&keys, &self.order).sorted(keys.rows) {
            match ranges.get_mut((row as usize).wrapping_sub(first_row)) {
                Some(range) => *range = splitters_before,
                None => splitters_before += 1,
            }
        }
        ranges
    }
}
