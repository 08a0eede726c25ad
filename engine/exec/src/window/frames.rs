//! Which rows each row's frame holds.

use std::cmp::Ordering;
use std::ops::Range;

use tributary_plan::{Expr, Frame, FrameBound};

use super::Sorted;

impl Sorted<'_> {
    /// The frame of each row of `own`. An unbounded frame ends where `own` does, and an empty frame
    /// ends where it starts.
    pub(super) fn frames(&self, frame: &Frame) -> Vec<Range<u32>> {
        let starts = self.edges(&frame.start, false);
        let ends = self.edges(&frame.end, true);
        starts
            .into_iter()
            .zip(ends)
            .take(self.own.end)
            .skip(self.own.start)
            .map(|(start, end)| start..end.max(start))
            .collect()
    }

    /// For each row, the first row in its frame or, with `is_end`, the first row after it.
    fn edges(&self, bound: &FrameBound, is_end: bool) -> Vec<u32> {
        let edge = |rows: &Range<usize>| if is_end { rows.end } else { rows.start } as u32;
        let mut edges = Vec::with_capacity(self.batch.rows);
        for partition in self.partitions.iter() {
            match bound {
                FrameBound::Unbounded => {
                    let own = partition.start.max(self.own.start)..partition.end.min(self.own.end);
                    edges.resize(partition.end, edge(&own));
                }
                FrameBound::Rows(offset) => {
                    let offset = offset.saturating_add(is_end.into());
                    let (first, last) = (partition.start as i64, partition.end as i64);
                    let edge = |row: i64| row.saturating_add(offset).clamp(first, last) as u32;
                    edges.extend((first..last).map(edge));
                }
                FrameBound::Peers => {
                    self.peers(partition)
                        .for_each(|peers| edges.resize(peers.end, edge(&peers)));
                }
                FrameBound::Value(target) => self.edges_at(target, partition, is_end, &mut edges),
            }
        }
        edges
    }

    /// Finds the edges of a `RANGE` frame with an offset, whose limit for each row is `target`. The
    /// targets nearly always rise with the sort key, so each edge is searched for from the one
    /// before.
    fn edges_at(&self, target: &Expr, partition: Range<usize>, is_end: bool, edges: &mut Vec<u32>) {
        let key = self.first_key.expect("a frame of values has an order");
        let (keys, targets) = (&self.batch.columns[key.at], self.column(target));
        let mut edge = partition.start;
        for row in partition.clone() {
            let wanted = targets.value(row, target.data_type());
            let is_before_edge = |row: usize| {
                let value = keys.value(row, target.data_type());
                let has_null = value.is_null() || wanted.is_null();
                let is_reversed = if has_null {
                    !key.nulls_first
                } else {
                    key.descending
                };
                match value.compare(&wanted) {
                    Ordering::Equal => is_end,
                    order => order.is_lt() != is_reversed,
                }
            };
            while edge < partition.end && is_before_edge(edge) {
                edge += 1;
            }
            while edge > partition.start && !is_before_edge(edge - 1) {
                edge -= 1;
            }
            edges.push(edge as u32);
        }
    }
}
