//! A scan of rows that a program makes, or already holds in memory.

use crate::{Batch, Emit, Flow, MorselReader, Result, RowTest, Scan, ScanRequest};

const BATCHES_PER_MORSEL: usize = 16;

/// Applies a request to numbered batches, each of which has all the source's columns.
pub struct MadeScan<F> {
    pub request: ScanRequest,
    pub batches: usize,
    pub make: F,
}

impl<F: Fn(usize) -> Batch + Send + Sync> Scan for MadeScan<F> {
    fn morsels(&self) -> usize {
        self.batches.div_ceil(BATCHES_PER_MORSEL)
    }

    fn reader(&self) -> Result<Box<dyn MorselReader + '_>> {
        let tests = self.request.filters.iter().map(|filter| filter.test());
        let tests = tests.collect::<Result<_>>()?;
        Ok(Box::new(Reader { scan: self, tests }))
    }
}

struct Reader<'a, F> {
    scan: &'a MadeScan<F>,
    tests: Vec<Box<dyn RowTest>>,
}

impl<F: Fn(usize) -> Batch + Send + Sync> MorselReader for Reader<'_, F> {
    fn read(&mut self, morsel: usize, emit: Emit) -> Result<Flow> {
        let request = &self.scan.request;
        for number in (morsel * BATCHES_PER_MORSEL..self.scan.batches).take(BATCHES_PER_MORSEL) {
            let mut batch = (self.scan.make)(number);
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
