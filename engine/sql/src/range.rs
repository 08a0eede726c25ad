//! The table function `range`.

use std::sync::Arc;

use tributary_plan::*;

const BATCHES_PER_MORSEL: u64 = 16;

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
    /// The true result fits, so wrapping on the way to it does no harm.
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
            schema: Arc::new([Field::new("id", DataType::BigInt)]),
        })
    }
}

impl Source for Range {
    fn schema(&self) -> &Schema {
        &self.schema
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
        let numbers = self.numbers;
        Ok(Box::new(RangeScan { numbers, request }))
    }
}

struct RangeScan {
    numbers: Numbers,
    request: ScanRequest,
}

impl RangeScan {
    fn morsel_rows(&self) -> u64 {
        self.request.settings.batch_rows as u64 * BATCHES_PER_MORSEL
    }
}

impl Scan for RangeScan {
    fn morsels(&self) -> usize {
        self.numbers.count.div_ceil(self.morsel_rows()) as usize
    }

    fn reader(&self) -> Result<Box<dyn MorselReader + '_>> {
        let tests = self.request.filters.iter().map(|filter| filter.test());
        let tests = tests.collect::<Result<_>>()?;
        Ok(Box::new(RangeReader { scan: self, tests }))
    }
}

struct RangeReader<'a> {
    scan: &'a RangeScan,
    tests: Vec<Box<dyn RowTest>>,
}

impl MorselReader for RangeReader<'_> {
    fn read(&mut self, morsel: usize, emit: Emit) -> Result<Flow> {
        let RangeScan { numbers, request } = self.scan;
        let first = morsel as u64 * self.scan.morsel_rows();
        let end = first + self.scan.morsel_rows().min(numbers.count - first);
        for from in (first..end).step_by(request.settings.batch_rows) {
            let rows = request.settings.batch_rows.min((end - from) as usize);
            let ids = (0..rows).map(|row| numbers.nth(from + row as u64));
            let ids = Flat::new(Values::I64(ids.collect()), None);
            let mut batch = Batch::new(vec![ids.into()], rows);
            for (filter, test) in request.filters.iter().zip(&mut self.tests) {
                if batch.rows > 0 {
                    let keep = test.matches(&batch.project(filter.columns()))?;
                    batch = batch.filter(&keep);
                }
            }
            if batch.rows > 0 && emit(batch.project(&request.columns))? == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }
}
