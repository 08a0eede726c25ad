//! The functions that depend only on where a row stands.

use std::ops::Range;

use tributary_plan::{Flat, Primitive, Vector};

use super::Sorted;

/// The own rows of one window partition, and where they stand in all of it.
struct Share {
    rows: Range<usize>,
    rows_before: usize,
    peers_before: usize,
    total: usize,
}

impl Sorted<'_> {
    fn shares(&self) -> impl Iterator<Item = Share> {
        let own = self
            .partitions
            .iter()
            .map(|rows| rows.start.max(self.own.start)..rows.end.min(self.own.end));
        own.filter(|rows| !rows.is_empty()).map(|rows| {
            let [before, after] = &self.beyond;
            let (is_first, is_last) = (rows.start == self.own.start, rows.end == self.own.end);
            let rows_before = if is_first { before.rows } else { 0 };
            Share {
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

    /// `number` gets how many rows of the partition come before, and its size, and counts from 0.
    fn by_rows(&self, number: impl Fn(usize, usize) -> usize) -> Vector {
        let mut numbers = Vec::with_capacity(self.own.len());
        for Share {
            rows,
            rows_before,
            total,
            ..
        } in self.shares()
        {
            numbers.extend(
                (rows_before..rows_before + rows.len())
                    .map(|before| number(before, total) as i32 + 1),
            );
        }
        Flat::from(numbers).into()
    }

    /// `value` gets a run of ties' number and rows within its partition, and the partition's size.
    fn by_peers<T: Primitive>(&self, value: impl Fn(usize, Range<usize>, usize) -> T) -> Vector {
        let mut values = Vec::with_capacity(self.own.len());
        for share in self.shares() {
            let within = |row: usize| share.rows_before + row - share.rows.start;
            for (peers, number) in self.peers(share.rows.clone()).zip(share.peers_before..) {
                let value = value(number, within(peers.start)..within(peers.end), share.total);
                values.resize(values.len() + peers.len(), value);
            }
        }
        Flat::from(values).into()
    }
}
