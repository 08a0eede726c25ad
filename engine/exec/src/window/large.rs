//! Computes a window partition that is too large for one thread, as when there is no `PARTITION
//! BY`.
//!
//! Its rows are divided into ranges of the sort order, and each range is processed twice. The first
//! pass summarizes both ends of each range. From those summaries, each range learns what lies
//! [`Outside`] it: row counts, aggregate states, and the few rows that a bounded frame reaches. The
//! second pass computes the values.

use std::ops::Range;

use rayon::iter::{IndexedParallelIterator, IntoParallelRefIterator, ParallelIterator};
use tributary_functions::Registry;
use tributary_plan::{
    Batch, DataType, Expr, Frame, FrameBound, Groups, Layout, Named, Result, Settings, Value,
    Vector, WindowCall,
};

use super::{Sorted, Window};
use crate::compact::{compact, concat};
use crate::rows::{RowBuffer, Rows};
use crate::sort::{KeyColumn, cut_into_ranges};

/// What a window partition has on one side of a range.
#[derive(Clone, Default)]
pub(super) struct Outside {
    pub rows: usize,
    /// The number of groups of peers.
    pub peers: usize,
    /// For each call that is an aggregate with an unbounded frame, its state as one row.
    pub states: Vec<Option<Batch>>,
}

/// The rows of one range, and all else that their values depend on.
pub(super) struct RangeInput {
    rows: Rows,
    /// The position of its first row among the rows of all the ranges.
    position: usize,
    neighbours: [Vec<Batch>; 2],
    outside: [Outside; 2],
}

/// One end of a range: its first or last rows, and a summary of the range's part of the window
/// partition that they are in.
struct RangeEnd {
    rows: Batch,
    summary: Outside,
}

struct Summary {
    ends: [RangeEnd; 2],
    is_one_partition: bool,
}

/// The calls of a window that can be computed a range at a time.
pub(super) struct RangedWindow {
    calls: Vec<Named<WindowCall>>,
    /// How many rows away a bounded frame reaches.
    reach: usize,
    needs_whole_peers: bool,
}

impl RangedWindow {
    /// `None` if a call may need any row at all, or one further than `most_reach` away.
    pub fn of(window: &Window, most_reach: usize) -> Option<Self> {
        let calls: Vec<_> = window.calls.iter().map(as_aggregate).collect();
        let (mut reach, mut needs_whole_peers) = (1, false);
        for call in &calls {
            let frame = match &call.value {
                WindowCall::RowNumber | WindowCall::Ntile(_) => continue,
                WindowCall::Offset {
                    ignore_nulls: true, ..
                } => return None,
                WindowCall::Offset { offset, .. } => &Frame {
                    start: FrameBound::Rows(*offset),
                    end: FrameBound::Rows(*offset),
                },
                WindowCall::Nth { frame, .. } if is_unbounded(frame) => return None,
                WindowCall::Nth { frame, .. } | WindowCall::Aggregate { frame, .. } => frame,
                _ => &Frame {
                    start: FrameBound::Peers,
                    end: FrameBound::Peers,
                },
            };
            // Other ranges are known only as one state, so the frame must hold all their rows on
            // its unbounded side.
            if let (FrameBound::Unbounded, FrameBound::Rows(..-1))
            | (FrameBound::Rows(2..), FrameBound::Unbounded) = (&frame.start, &frame.end)
            {
                return None;
            }
            for bound in [&frame.start, &frame.end] {
                match bound {
                    FrameBound::Unbounded => {}
                    FrameBound::Rows(offset) => reach = reach.max(offset.unsigned_abs() as usize),
                    FrameBound::Peers => needs_whole_peers = true,
                    FrameBound::Value(_) => return None,
                }
            }
        }
        (reach <= most_reach).then_some(Self {
            calls,
            reach,
            needs_whole_peers,
        })
    }

    /// The first pass: divides the rows into ranges, and tells each what lies outside it.
    pub fn cut(
        &self,
        window: &Window,
        rows: Rows,
        types: &[DataType],
        layout: &Layout,
        buffer: &RowBuffer,
    ) -> Result<Vec<RangeInput>> {
        let keys = window
            .partition_by
            .iter()
            .copied()
            .map(KeyColumn::ascending);
        let keys: Vec<_> = keys.chain(window.order_by.iter().copied()).collect();
        let mut ranges = cut_into_ranges(rows, &keys, !self.needs_whole_peers, types, buffer)?;
        ranges.retain(|range| range.count() > 0);
        let mut parts = Vec::new();
        let mut position = 0;
        for rows in ranges {
            let count = rows.count();
            parts.push(RangeInput {
                rows,
                position,
                neighbours: Default::default(),
                outside: Default::default(),
            });
            position += count;
        }
        let summarize = |part: &RangeInput| {
            buffer.context.query.check_cancelled()?;
            let mut sorted = window.sort(part.rows.clone().into_batch(types)?, layout);
            sorted.position = part.position;
            self.summarize(&sorted)
        };
        let summaries = parts
            .par_iter()
            .with_max_len(1)
            .map(|part| buffer.metrics.timed(|| summarize(part)));
        let summaries = summaries.collect::<Result<Vec<_>>>()?;
        let key = |end: &RangeEnd, row| {
            window
                .partition_by
                .iter()
                .map(|at| end.rows.columns[*at].value(row, &types[*at]))
                .collect()
        };
        let goes_on = |pair: &[Summary]| {
            let (last, first) = (&pair[0].ends[1], &pair[1].ends[0]);
            Value::List(key(last, last.rows.rows - 1))
                .compare(&Value::List(key(first, 0)))
                .is_eq()
        };
        let goes_on: Vec<bool> = summaries.windows(2).map(goes_on).collect();
        self.propagate(&mut parts, &summaries, &goes_on)?;
        Ok(parts)
    }

    /// Passes the summaries from range to range, forward and then backward. `goes_on` says of each
    /// two neighbours whether a window partition continues from one into the other.
    fn propagate(
        &self,
        parts: &mut [RangeInput],
        summaries: &[Summary],
        goes_on: &[bool],
    ) -> Result<()> {
        let forward = (1..parts.len()).map(|at| (0, at, at - 1));
        let backward = (1..parts.len()).rev().map(|from| (1, from - 1, from));
        for (side, at, from) in forward.chain(backward) {
            let (summary, facing) = (&summaries[from], &summaries[from].ends[1 - side]);
            let mut neighbours = vec![facing.rows.clone()];
            if facing.rows.rows < self.reach {
                let mut rows = facing.rows.rows;
                let farther = parts[from].neighbours[side].iter().take_while(|batch| {
                    rows += batch.rows;
                    rows - batch.rows < self.reach
                });
                neighbours.extend(farther.cloned());
            }
            parts[at].neighbours[side] = neighbours;
            if goes_on[at.min(from)] {
                parts[at].outside[side] = match summary.is_one_partition {
                    true => self.add(&facing.summary, &parts[from].outside[side])?,
                    false => facing.summary.clone(),
                };
            }
        }
        Ok(())
    }

    fn summarize(&self, sorted: &Sorted) -> Result<Summary> {
        let (total, reach) = (sorted.batch.rows, self.reach.min(sorted.batch.rows));
        let end = |partition: Option<Range<usize>>, first_row| -> Result<RangeEnd> {
            let partition = partition.unwrap_or_default();
            let state = |call: &Named<WindowCall>| match &call.value {
                WindowCall::Aggregate { call, frame } if is_unbounded(frame) => {
                    sorted.state_of(call, partition.clone()).map(Some)
                }
                _ => Ok(None),
            };
            Ok(RangeEnd {
                rows: compact(sorted.batch.slice(first_row, reach)),
                summary: Outside {
                    rows: partition.len(),
                    peers: sorted.peers(partition.clone()).count(),
                    states: self.calls.iter().map(state).collect::<Result<_>>()?,
                },
            })
        };
        Ok(Summary {
            ends: [
                end(sorted.partitions.iter().next(), 0)?,
                end(sorted.partitions.iter().last(), total - reach)?,
            ],
            is_one_partition: sorted.partitions.iter().count() == 1,
        })
    }

    fn add(&self, near: &Outside, far: &Outside) -> Result<Outside> {
        let mut sum = Outside {
            rows: near.rows + far.rows,
            peers: near.peers + far.peers,
            states: near.states.clone(),
        };
        for ((call, near), far) in self.calls.iter().zip(&mut sum.states).zip(&far.states) {
            if let (WindowCall::Aggregate { call, .. }, Some(near), Some(far)) =
                (&call.value, near, far)
            {
                let mut both = (call.function.accumulator)();
                both.resize(1);
                both.merge(Groups::One { rows: 1 }, &near.columns)?;
                both.merge(Groups::One { rows: 1 }, &far.columns)?;
                near.columns = both.take_state().into_iter().map(Vector::from).collect();
            }
        }
        Ok(sum)
    }

    /// The second pass: the range's rows in order, with their values.
    pub fn compute(
        &self,
        window: &Window,
        part: RangeInput,
        types: &[DataType],
        layout: &Layout,
    ) -> Result<Batch> {
        let [mut batches, after] = part.neighbours;
        batches.reverse();
        let first: usize = batches.iter().map(|batch| batch.rows).sum();
        let own = first..first + part.rows.count();
        batches.extend(part.rows.load()?.into_iter().chain(after));
        let mut sorted = window.sort(concat(&batches, types), layout);
        drop(batches);
        (sorted.own, sorted.position, sorted.outside) = (own, part.position, part.outside);
        sorted.with_values(&self.calls)
    }
}

fn is_unbounded(frame: &Frame) -> bool {
    frame.start == FrameBound::Unbounded || frame.end == FrameBound::Unbounded
}

/// Turns `first_value` or `last_value` over an unbounded frame into an aggregate, whose state can
/// be passed between ranges.
fn as_aggregate(named: &Named<WindowCall>) -> Named<WindowCall> {
    let mut named = named.clone();
    if let WindowCall::Nth {
        value,
        nth: 1,
        from_end,
        ignore_nulls,
        frame,
    } = &named.value
        && is_unbounded(frame)
        && let name = if *from_end { "last" } else { "first" }
        && let args = vec![value.clone(), Expr::boolean(*ignore_nulls)]
        && let Ok(call) = Registry::builtin().bind_aggregate(name, args, &Settings::default())
    {
        named.value = WindowCall::Aggregate {
            call,
            frame: frame.clone(),
        };
    }
    named
}
