//! The functions that depend only on where a row stands.

use std::ops::Range;

use tributary_plan::{Flat, Primitive, Vector};

use super::Sorted;

impl Sorted<'_> {
    pub(super) fn row_numbers(&self) -> Vector {
        let mut numbers = Vec::with_capacity(self.batch.rows);
        self.partitions
            .iter()
            .for_each(|partition| numbers.extend(1..partition.len() as i32 + 1));
        Flat::from(numbers).into()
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

    /// The first tiles take one row more where the rows do not divide evenly.
    pub(super) fn tiles(&self, tiles: usize) -> Vector {
        let mut numbers: Vec<i32> = Vec::with_capacity(self.batch.rows);
        for partition in self.partitions.iter() {
            let (size, larger) = (partition.len() / tiles, partition.len() % tiles);
            for tile in 0..tiles.min(partition.len()) {
                let rows = size + usize::from(tile < larger);
                numbers.resize(numbers.len() + rows, tile as i32 + 1);
            }
        }
        Flat::from(numbers).into()
    }

    /// `value` gets a run of ties' number and rows within its partition, and the partition's size.
    fn by_peers<T: Primitive>(&self, value: impl Fn(usize, Range<usize>, usize) -> T) -> Vector {
        let mut values = Vec::with_capacity(self.batch.rows);
        for partition in self.partitions.iter() {
            for (number, peers) in self.peers(partition.clone()).enumerate() {
                let within = peers.start - partition.start..peers.end - partition.start;
                values.resize(peers.end, value(number, within, partition.len()));
            }
        }
        Flat::from(values).into()
    }
}
