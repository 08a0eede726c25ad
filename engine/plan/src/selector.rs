//! What is left to do with the rows that a source has read: its filters and its projection.

use crate::{Batch, Emit, Error, Flow, Result, RowTest, ScanRequest};

impl ScanRequest {
    /// The columns that are emitted or filtered by, in the schema's order.
    pub fn needed_columns(&self) -> Vec<usize> {
        let filtered = self.filters.iter().flat_map(|filter| filter.columns());
        let mut columns: Vec<usize> = self.columns.iter().chain(filtered).copied().collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// For one thread, whose batches hold the schema's columns `given`, in that order. They must
    /// include [`ScanRequest::needed_columns`].
    pub fn selector(&self, given: &[usize]) -> Result<Selector> {
        let places = |columns: &[usize]| -> Result<Vec<usize>> {
            let place = |column| given.iter().position(|it| it == column);
            let places = columns.iter().map(place).collect::<Option<_>>();
            places.ok_or_else(|| Error::internal("a scan lacks a column that it needs"))
        };
        let tests = self
            .filters
            .iter()
            .map(|it| Ok((places(it.columns())?, it.test()?)));
        Ok(Selector {
            tests: tests.collect::<Result<_>>()?,
            emitted: places(&self.columns)?,
        })
    }
}

/// Cuts batches down to the rows and columns that a [`ScanRequest`] asks for.
pub struct Selector {
    tests: Vec<(Vec<usize>, Box<dyn RowTest>)>,
    emitted: Vec<usize>,
}

impl Selector {
    /// Passes on what is left of the batch, if anything is.
    pub fn emit(&mut self, mut batch: Batch, emit: Emit) -> Result<Flow> {
        for (columns, test) in &mut self.tests {
            if batch.rows > 0 {
                let keep = test.matches(&batch.project(columns))?;
                batch = batch.filter(&keep);
            }
        }
        match batch.rows {
            0 => Ok(Flow::Continue),
            _ => emit(batch.project(&self.emitted)),
        }
    }
}
