//! A scan of rows that a program makes, or already holds in memory.

use crate::{Batch, Emit, Flow, MorselReader, Result, Scan, ScanRequest, Selector};

const BATCHES_PER_MORSEL: usize = 16;

/// A scan over `batches` batches, each of which `make` returns by its number, with all the source's
/// columns. It applies the request's filters and projection to them.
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
        let last = self.request.needed_columns().pop();
        let given = Vec::from_iter(0..last.map_or(0, |last| last + 1));
        Ok(Box::new(Reader {
            scan: self,
            selector: self.request.selector(&given)?,
        }))
    }
}

struct Reader<'a, F> {
    scan: &'a MadeScan<F>,
    selector: Selector,
}

impl<F: Fn(usize) -> Batch + Send + Sync> MorselReader for Reader<'_, F> {
    fn read(&mut self, morsel: usize, emit: Emit) -> Result<Flow> {
        for number in (morsel * BATCHES_PER_MORSEL..self.scan.batches).take(BATCHES_PER_MORSEL) {
            if self.selector.emit((self.scan.make)(number), emit)? == Flow::Stop {
                return Ok(Flow::Stop);
            }
        }
        Ok(Flow::Continue)
    }
}
