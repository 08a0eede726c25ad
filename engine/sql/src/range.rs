//! The table function `range`.

use std::sync::Arc;

use tributary_plan::{
    Batch, ColumnStatistics, DataType, DatasetName, Error, Field, Flat, MadeScan, Result, Scan,
    ScanRequest, Schema, Source, Value, Values,
};

/// The numbers from `start` towards `end`, which is left out, in one column `id`.
pub(crate) struct Range {
    numbers: Numbers,
    end: i64,
    schema: Schema,
}

#[derive(Clone, Copy)]
struct Numbers {
    start: i64,
    step: i64,
    count: u64,
}

impl Numbers {
    /// Returns the value of a row. That always fits, so it does no harm if the arithmetic wraps on
    /// the way.
    fn nth(&self, row: u64) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(row as i64))
    }
}

impl Range {
    pub fn new(start: i64, end: i64, step: i64) -> Result<Self> {
        if step == 0 {
            let message = "the step of `range` cannot be 0";
            return Err(Error::new("FAILED_FUNCTION_CALL", message));
        }
        let count = match (start < end) == (step > 0) {
            true => start.abs_diff(end).div_ceil(step.unsigned_abs()),
            false => 0,
        };
        Ok(Self {
            numbers: Numbers { start, step, count },
            end,
            schema: Arc::new([Field {
                nullable: false,
                ..Field::new("id", DataType::BigInt)
            }]),
        })
    }
}

impl Source for Range {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn enforces_not_null(&self) -> bool {
        true
    }

    fn describe(&self) -> String {
        let Numbers { start, step, .. } = self.numbers;
        format!("range({start}, {}, {step})", self.end)
    }

    fn dataset(&self) -> Option<DatasetName> {
        None
    }

    fn estimated_rows(&self) -> f64 {
        self.numbers.count as f64
    }

    fn column_statistics(&self, _column: usize) -> ColumnStatistics {
        let first = self.numbers.start;
        let last = self.numbers.nth(self.numbers.count.saturating_sub(1));
        let (least, greatest) = (first.min(last), first.max(last));
        ColumnStatistics {
            range: Some((Value::Integer(least), Value::Integer(greatest))),
            nulls: Some(0),
            distinct: Some(self.estimated_rows()),
        }
    }

    fn scan(&self, request: ScanRequest) -> Result<Box<dyn Scan>> {
        let (numbers, batch_rows) = (self.numbers, request.settings.batch_rows as u64);
        let make = move |batch: usize| {
            let first = batch as u64 * batch_rows;
            let rows = batch_rows.min(numbers.count - first) as usize;
            let ids: Vec<_> = (0..rows)
                .map(|row| numbers.nth(first + row as u64))
                .collect();
            Batch::new(vec![Flat::new(Values::I64(ids.into()), None).into()], rows)
        };
        Ok(Box::new(MadeScan {
            request,
            batches: numbers.count.div_ceil(batch_rows) as usize,
            make,
        }))
    }
}
