//! Window functions.
//!
//! Rows are partitioned by hash. One thread sorts each hash partition, finds each row's `frames`,
//! and computes the `ranks`, `offsets` and `aggregates` a column at a time. A `large` partition is
//! shared among the threads. Where a filter on a rank follows, `group_limit` drops most rows before
//! they are buffered.

mod aggregates;
mod frames;
mod group_limit;
mod large;
mod offsets;
mod ranks;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tributary_plan::{Batch, Expr, Layout, Named, Result, Vector, WindowCall, true_rows};

pub(crate) use group_limit::GroupLimit;
use large::{Outside, RangedWindow};

use crate::context::Context;
use crate::metrics::Metrics;
use crate::physical::{Operation, Physical};
use crate::pipeline::{Pipeline, emit_in_chunks};
use crate::rows::{RowBuffer, Rows, partition_count};
use crate::sort::{KeyColumn, Order};

/// The memory that a row needs beside its columns: its place in the sort order, its frame, and
/// aggregate states.
const WORKING_BYTES_PER_ROW: usize = 24;

/// A hash partition is large if it has this many times the rows of an average partition, and of a
/// morsel.
const TIMES_LARGER: usize = 3;

pub(crate) struct Window {
    pub partition_by: Vec<usize>,
    pub order_by: Vec<KeyColumn>,
    /// Every expression in these is a column of the input.
    pub calls: Vec<Named<WindowCall>>,
    pub group_limit: Option<GroupLimit>,
    /// The metrics of the group limit. They are separate, since the node's own count the rows that
    /// it emits.
    pub group_limit_metrics: Metrics,
}

impl Operation for Window {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let input = &node.inputs[0];
        let buffer = RowBuffer::new(context, &node.metrics);
        let mut pipeline = input.open(context)?;
        let dropped = Arc::new(AtomicUsize::new(0));
        if let Some(group_limit) = self.group_limit {
            let dropped = dropped.clone();
            pipeline = pipeline.through(&self.group_limit_metrics, move || {
                Ok(group_limit.operator(self, dropped.clone()))
            });
        }
        let rows = buffer.collect(pipeline)?;
        let bytes = rows.bytes() + rows.count() * WORKING_BYTES_PER_ROW;
        let count = match self.partition_by.as_slice() {
            [] => 1,
            // The dropped rows count too. Their number depends on the threads, while the number of
            // partitions decides the order of the output, which must not.
            _ => partition_count(rows.count() + dropped.load(Relaxed), bytes, context),
        };
        let fair_share = if count == 1 { 0 } else { rows.count() / count };
        let most_rows = TIMES_LARGER * fair_share.max(context.morsel_rows());
        let is_large =
            |rows: &Rows| rows.count() > most_rows || rows.bytes() > context.worker_bytes() / 2;
        let shape = Arc::new((input.types(), input.layout()));
        let ranged = RangedWindow::of(self, context.morsel_rows()).map(Arc::new);
        let mut parts = Vec::new();
        for rows in buffer.partition_by_hash(rows, &shape.0, &self.partition_by, count)? {
            match &ranged {
                _ if rows.count() == 0 => {}
                Some(ranged) if is_large(&rows) => {
                    let ranges = ranged.cut(self, rows, &shape.0, &shape.1, &buffer)?;
                    parts.extend(
                        ranges
                            .into_iter()
                            .map(|range| Work::Range(ranged.clone(), Box::new(range))),
                    );
                }
                _ => parts.push(Work::Whole(rows)),
            }
        }
        Ok(Pipeline::of_parts(
            parts,
            &node.metrics,
            move |work, emit| {
                let (types, layout) = &*shape;
                let output = match work {
                    Work::Whole(rows) => self
                        .sort(rows.into_batch(types)?, layout)
                        .with_values(&self.calls)?,
                    Work::Range(ranged, range) => ranged.compute(self, *range, types, layout)?,
                };
                emit_in_chunks(&output, context.batch_rows(), emit)
            },
        ))
    }
}

enum Work {
    Whole(Rows),
    Range(Arc<RangedWindow>, Box<large::RangeInput>),
}

impl Window {
    /// The order by `PARTITION BY`, and the order by `ORDER BY`.
    fn orders(&self, batch: &Batch) -> [Order; 2] {
        let partition_by = self.partition_by.iter().copied().map(KeyColumn::ascending);
        [&partition_by.collect(), &self.order_by].map(|keys: &Vec<_>| Order::new(batch, keys))
    }

    fn sort<'a>(&self, batch: Batch, layout: &'a Layout) -> Sorted<'a> {
        let [partitions, order] = self.orders(&batch);
        let rows = partitions.sorted_then_by(&order, batch.rows);
        let mut starts = vec![false; batch.rows];
        starts[0] = true;
        partitions.mark_changes(&rows, &mut starts);
        let partitions = Runs::new(&starts);
        order.mark_changes(&rows, &mut starts);
        Sorted {
            own: 0..batch.rows,
            position: 0,
            outside: Default::default(),
            batch: batch.select(&rows.into()),
            layout,
            first_key: self.order_by.first().copied(),
            partitions,
            starts_peers: starts,
        }
    }
}

/// Rows sorted by their window partition, and within it by the window's order.
struct Sorted<'a> {
    batch: Batch,
    layout: &'a Layout,
    first_key: Option<KeyColumn>,
    partitions: Runs,
    /// For each row, whether it starts a group of peers, which are rows that tie in the window's
    /// order.
    starts_peers: Vec<bool>,
    /// The rows to compute values for. Any others were borrowed from the neighbouring ranges of a
    /// large partition, because frames reach them.
    own: Range<usize>,
    /// The position of the first row of `own` among the rows of all the ranges.
    position: usize,
    /// What lies outside this range: before it in its first window partition, and after it in its
    /// last.
    outside: [Outside; 2],
}

impl Sorted<'_> {
    fn position(&self, expr: &Expr) -> usize {
        self.layout[&expr.as_column().expect("the planner made it a column").id]
    }

    fn column(&self, expr: &Expr) -> &Vector {
        &self.batch.columns[self.position(expr)]
    }

    /// The runs of rows that tie, within one partition.
    fn peers(&self, partition: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut end = partition.start;
        self.starts_peers[partition]
            .chunk_by(|_, starts| !starts)
            .map(move |peers| {
                end += peers.len();
                end - peers.len()..end
            })
    }

    /// The rows of `own`, with one more column for each call.
    fn with_values(&self, calls: &[Named<WindowCall>]) -> Result<Batch> {
        let mut output = self.batch.slice(self.own.start, self.own.len());
        for (number, call) in calls.iter().enumerate() {
            output.columns.push(self.compute(number, call)?);
        }
        Ok(output)
    }

    fn compute(&self, number: usize, call: &Named<WindowCall>) -> Result<Vector> {
        let data_type = &call.column.data_type;
        Ok(match &call.value {
            WindowCall::RowNumber => self.row_numbers(),
            WindowCall::Rank => self.ranks(),
            WindowCall::DenseRank => self.dense_ranks(),
            WindowCall::PercentRank => self.percent_ranks(),
            WindowCall::CumeDist => self.cumulative_shares(),
            WindowCall::Ntile(tiles) => self.tiles(*tiles),
            WindowCall::Offset {
                value,
                offset,
                default,
                ignore_nulls,
            } => self
                .at_offset(
                    self.column(value),
                    *offset,
                    self.column(default),
                    *ignore_nulls,
                    data_type,
                )
                .slice(self.own.start, self.own.len()),
            WindowCall::Nth {
                value,
                nth,
                from_end,
                ignore_nulls,
                frame,
            } => {
                let frames = self.frames(frame);
                offsets::nth(
                    self.column(value),
                    &frames,
                    *nth,
                    *from_end,
                    *ignore_nulls,
                    data_type,
                )
            }
            WindowCall::Aggregate { call, frame } => self.aggregate(number, call, frame)?,
        })
    }
}

/// Consecutive ranges of rows.
struct Runs {
    /// Where each starts, and where the last ends.
    bounds: Vec<u32>,
}

impl Runs {
    fn new(starts: &[bool]) -> Self {
        let mut bounds = true_rows(&starts.into());
        bounds.push(starts.len() as u32);
        Self { bounds }
    }

    fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.bounds
            .windows(2)
            .map(|pair| pair[0] as usize..pair[1] as usize)
    }
}
