//! The ranking functions, which depend only on a row's position in its partition.

use std::ops::Range;

use tributary_plan::{Flat, Primitive, Vector};

use super::Sorted;

/// The rows of one window partition that are in this range, and where they are in the whole
/// partition.
struct PartitionSlice {
    rows: Range<usize>,
    rows_before: usize,
    peers_before: usize,
    total: usize,
}

impl Sorted<'_> {
    fn partition_slices(&self) -> impl Iterator<Item = PartitionSlice> {
        let own = self
            .partitions
            .iter()
            .map(|rows| rows.start.max(self.own.start)..rows.end.min(self.own.end));
        own.filter(|rows| !rows.is_empty()).map(|rows| {
            let [before, after] = &self.outside;
            let (is_first, is_last) = (rows.start == self.own.start, rows.end == self.own.end);
            let rows_before = if is_first { before.rows } else { 0 };
            PartitionSlice {
                peers_before: if is_first { before.peers } else { 0 },
                total: rows_before + rows.len() + if is_last { after.rows } else { 0 },
                rows_before,
                rows,
            }
        })
    }

    pub(super) fn row_numbers(&self) -> Vector {
        self.by_rows(|before, _| before)
    }

    /// The first tiles take one row more where the rows do not divide evenly.
    pub(super) fn tiles(&self, tiles: usize) -> Vector {
        self.by_rows(|before, total| {
            let (size, larger) = (total / tiles, total % tiles);
            match before.checked_sub(larger * (size + 1)) {
                Some(after_larger) => larger + after_larger / size,
                None => before / (size + 1),
            }
        })
    }

    pub(super) fn ranks(&self) -> Vector {
        self.by_peers(|_, peers, _| peers.start as i32 + 1)
    }

    pub(super) fn dense_ranks(&self) -> Vector {
        self.by_peers(|number, _, _| number as i32 + 1)
    }

    pub(super) fn percent_ranks(&self) -> Vector {
        self.by_peers(|_, peers, rows| peers.start as f64 / (rows - 1).max(1) as f64)
    }

    pub(super) fn cumulative_shares(&self) -> Vector {
        self.by_peers(|_, peers, rows| peers.end as f64 / rows as f64)
    }

    /// Computes a value for each row. `number` is given the count of rows before it and the
    /// partition's size, and returns the value less one.
    fn by_rows(&self, number: impl Fn(usize, usize) -> usize) -> Vector {
        let mut numbers = Vec::with_capacity(self.own.len());
        for PartitionSlice {
            rows,
            rows_before,
            total,
            ..
        } in self.partition_slices()
        {
            numbers.extend(
                (rows_before..rows_before + rows.len())
                    .map(|before| number(before, total) as i32 + 1),
            );
        }
        Flat::from(numbers).into()
    }

    /// Computes a value for each group of peers. `value` is given the group's number, its rows
    /// within the partition, and the partition's size.
    fn by_peers<T: Primitive>(&self, value: impl Fn(usize, Range<usize>, usize) -> T) -> Vector {
        let mut values = Vec::with_capacity(self.own.len());
        for slice in self.partition_slices() {
            let within = |row: usize| slice.rows_before + row - slice.rows.start;
            for (peers, number) in self.peers(slice.rows.clone()).zip(slice.peers_before..) {
                let value = value(number, within(peers.start)..within(peers.end), slice.total);
                values.resize(values.len() + peers.len(), value);
            }
        }
        Flat::from(values).into()
    }
}
