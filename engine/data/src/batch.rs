//! The unit that flows between operators.

use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_buffer::{BooleanBuffer, ScalarBuffer};
use arrow_schema::SchemaRef;

use crate::{Field, Result, Value, Vector, to_arrow, true_rows};

/// Up to a few thousand rows, stored by column. A batch does not hold its types, which are known
/// from the plan.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub columns: Vec<Vector>,
    /// The row count is a field of its own, because a batch may have no columns, as under
    /// `count(*)`.
    pub rows: usize,
}

/// What a consumer of batches tells their producer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Flow {
    Continue,
    /// No more rows are needed.
    Stop,
}

impl Batch {
    pub fn new(columns: Vec<Vector>, rows: usize) -> Self {
        debug_assert!(columns.iter().all(|column| column.len() == rows));
        Self { columns, rows }
    }

    /// The given rows, in the given order. No value is copied until something reads it.
    pub fn select(&self, rows: &ScalarBuffer<u32>) -> Self {
        // Columns that went through the same earlier selection share one buffer of codes, so the
        // new codes are computed once for all of them.
        let mut composed: Vec<(*const u32, ScalarBuffer<u32>)> = Vec::new();
        let select = |column: &Vector| {
            let Vector::Dictionary { codes, values } = column else {
                return column.select(rows);
            };
            let known = composed
                .iter()
                .position(|(seen, _)| *seen == codes.as_ptr());
            let index = known.unwrap_or_else(|| {
                composed.push((codes.as_ptr(), crate::gather(codes, rows)));
                composed.len() - 1
            });
            Vector::Dictionary {
                codes: composed[index].1.clone(),
                values: Arc::clone(values),
            }
        };
        Self::new(self.columns.iter().map(select).collect(), rows.len())
    }

    /// The rows whose bit is set.
    pub fn filter(self, keep: &BooleanBuffer) -> Self {
        if keep.count_set_bits() == self.rows {
            return self;
        }
        self.select(&true_rows(keep).into())
    }

    pub fn slice(&self, offset: usize, rows: usize) -> Self {
        let columns = self.columns.iter().map(|column| column.slice(offset, rows));
        Self::new(columns.collect(), rows)
    }

    /// The columns at the given positions.
    pub fn project(&self, positions: &[usize]) -> Self {
        let columns = positions.iter().map(|&at| self.columns[at].clone());
        Self::new(columns.collect(), self.rows)
    }

    /// One row, value by value.
    pub fn row(&self, row: usize, schema: &[Field]) -> Vec<Value> {
        let value = |(column, field): (&Vector, &Field)| column.value(row, &field.data_type);
        self.columns.iter().zip(schema).map(value).collect()
    }

    /// The rows in order, at most `rows` at a time.
    pub fn chunks(&self, rows: usize) -> impl Iterator<Item = Batch> {
        let offsets = (0..self.rows).step_by(rows);
        offsets.map(move |offset| self.slice(offset, rows.min(self.rows - offset)))
    }
}

/// Converts a batch to Arrow. `schema` must come from [`crate::arrow_schema`].
pub fn to_record_batch(batch: &Batch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch.columns.iter().zip(schema.fields());
    let arrays = columns.map(|(column, field)| to_arrow(&column.flat(), field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays.collect::<Result<_>>()?,
        &options,
    )?)
}
