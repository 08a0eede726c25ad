//! Window functions. Rows are partitioned by hash; one thread sorts a partition, finds each row's
//! `frames`, and computes the `ranks`, `offsets` and `aggregates` a column at a time.
//! A `large` one is shared among the threads, and `leaders` drops early what a filter would.

mod aggregates;
mod frames;
mod large;
mod leaders;
mod offsets;
mod ranks;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tributary_plan::{Batch, Expr, Layout, Named, Result, Vector, WindowCall, true_rows};

use large::{Beyond, InRanges};
pub(crate) use leaders::Leaders;

use crate::physical::{Context, Metrics, Operation, Physical};
use crate::pipeline::{Pipeline, emit_in_chunks};
use crate::rows::{Keeper, Rows, partition_count};
use crate::sort::{KeyColumn, Order};

/// What working on a row takes beside its columns: its place in the order, its frame, and states.
const WORKING_BYTES_A_ROW: usize = 24;

/// A hash partition is large if it has this many times its fair share, or the rows of as many morsels.
const TIMES_LARGER: usize = 3;

pub(crate) struct Window {
    pub partition_by: Vec<usize>,
    pub order_by: Vec<KeyColumn>,
    /// Every expression in these is a column of the input.
    pub calls: Vec<Named<WindowCall>>,
    pub leaders: Option<Leaders>,
    /// Apart from the node's, which count the rows that it gives.
    pub sieve_metrics: Metrics,
}

impl Operation for Window {
    fn open<'a>(&'a self, node: &'a Physical, context: &'a Context) -> Result<Pipeline<'a>> {
        let input = &node.inputs[0];
        let keeper = Keeper::new(context, &node.metrics);
        let mut pipeline = input.open(context)?;
        let dropped = Arc::new(AtomicUsize::new(0));
        if let Some(leaders) = self.leaders {
            let dropped = dropped.clone();
            pipeline = pipeline.through(&self.sieve_metrics, move || {
                Ok(leaders.sieve(self, dropped.clone()))
            });
        }
        let rows = keeper.collect(pipeline)?;
        let bytes = rows.bytes() + rows.count() * WORKING_BYTES_A_ROW;
        let count = match self.partition_by.as_slice() {
            [] => 1,
            // How many were dropped depends on the threads, which the order of rows must not.
            _ => partition_count(rows.count() + dropped.load(Relaxed), bytes, context),
        };
        let fair_share = if count == 1 { 0 } else { rows.count() / count };
        let most_rows = TIMES_LARGER * fair_share.max(context.morsel_rows());
        let is_large =
            |rows: &Rows| rows.count() > most_rows || rows.bytes() > context.worker_bytes() / 2;
        let shape = Arc::new((input.types(), input.layout()));
        let in_ranges = InRanges::of(self, context.morsel_rows()).map(Arc::new);
        let mut parts = Vec::new();
        for rows in keeper.partition_by_hash(rows, &shape.0, &self.partition_by, count)? {
            match &in_ranges {
                _ if rows.count() == 0 => {}
                Some(in_ranges) if is_large(&rows) => {
                    let ranges = in_ranges.cut(self, rows, &shape.0, &shape.1, &keeper)?;
                    parts.extend(
                        ranges
                            .into_iter()
                            .map(|range| Work::Range(in_ranges.clone(), Box::new(range))),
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
                    Work::Range(in_ranges, range) => {
                        in_ranges.compute(self, *range, types, layout)?
                    }
                };
                emit_in_chunks(&output, context.batch_rows(), emit)
            },
        ))
    }
}

enum Work {
    Whole(Rows),
    Range(Arc<InRanges>, Box<large::Part>),
}

impl Window {
    /// The order of the partitions, and the order within one.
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
            beyond: Default::default(),
            batch: batch.select(&rows.into()),
            layout,
            first_key: self.order_by.first().copied(),
            partitions,
            starts_peers: starts,
        }
    }
}

/// Window partitions, one after another, each in its order.
struct Sorted<'a> {
    batch: Batch,
    layout: &'a Layout,
    first_key: Option<KeyColumn>,
    partitions: Runs,
    /// By row: whether it does not tie with the one before.
    starts_peers: Vec<bool>,
    /// The rows that get values. Any others are neighbours from the ranges of a large partition.
    own: Range<usize>,
    /// Where the first own row stands among all of those ranges' rows.
    position: usize,
    /// What the first own row's partition has before it, and the last one's after.
    beyond: [Beyond; 2],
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

    /// The own rows, with a column for each call.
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
