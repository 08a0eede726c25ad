//! The window functions that take their value from one other row: `lag`, `lead`, `nth_value`,
//! `first_value` and `last_value`.

use std::ops::Range;

use tributary_plan::{DataType, FlatBuilder, Value, Vector};

use super::Sorted;

/// The rows that an offset counts: all rows, or under `IGNORE NULLS` those with a value.
struct EligibleRows {
    rows: Vec<u32>,
    /// For each row, and for the end, how many of `rows` come before it.
    before: Vec<u32>,
}

impl EligibleRows {
    fn new(values: &Vector, ignore_nulls: bool) -> Self {
        let nulls = values.nulls().filter(|_| ignore_nulls);
        let (mut rows, mut before) = (Vec::new(), vec![0]);
        for row in 0..values.len() {
            if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
                rows.push(row as u32);
            }
            before.push(rows.len() as u32);
        }
        Self { rows, before }
    }

    /// The `nth` of these rows within `range`, counted from 1.
    fn nth(&self, range: Range<usize>, nth: usize, from_end: bool) -> Option<u32> {
        let rows = &self.rows[self.before[range.start] as usize..self.before[range.end] as usize];
        let at = if from_end {
            rows.len().checked_sub(nth)?
        } else {
            nth - 1
        };
        rows.get(at).copied()
    }
}

/// The rows of `first`, then those of `second`, to pick from.
fn joined(first: &Vector, second: &Vector, data_type: &DataType) -> Vector {
    let mut both = FlatBuilder::new(data_type);
    both.extend(first);
    both.extend(second);
    both.finish().into()
}

impl Sorted<'_> {
    pub(super) fn at_offset(
        &self,
        values: &Vector,
        offset: i64,
        defaults: &Vector,
        ignore_nulls: bool,
        data_type: &DataType,
    ) -> Vector {
        let eligible = EligibleRows::new(values, ignore_nulls);
        let distance = offset.unsigned_abs() as usize;
        let mut picks = Vec::with_capacity(values.len());
        for partition in self.partitions.iter() {
            picks.extend(partition.clone().map(|row| {
                let found = match offset {
                    0 => Some(row as u32),
                    1.. => eligible.nth(row + 1..partition.end, distance, false),
                    _ => eligible.nth(partition.start..row, distance, true),
                };
                found.unwrap_or((values.len() + row) as u32)
            }));
        }
        joined(values, defaults, data_type).select(&picks.into())
    }
}

pub(super) fn nth(
    values: &Vector,
    frames: &[Range<u32>],
    nth: usize,
    from_end: bool,
    ignore_nulls: bool,
    data_type: &DataType,
) -> Vector {
    let eligible = EligibleRows::new(values, ignore_nulls);
    let pick = |frame: &Range<u32>| {
        let found = eligible.nth(frame.start as usize..frame.end as usize, nth, from_end);
        found.unwrap_or(values.len() as u32)
    };
    let null = Vector::constant(&Value::Null, data_type, 1);
    joined(values, &null, data_type).select(&frames.iter().map(pick).collect())
}
