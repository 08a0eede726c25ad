//! Applies a scan's filters and projection, for a source that cannot apply them as it reads.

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

    /// Makes a selector for one thread. `given` lists the schema's columns that its batches hold,
    /// in order, and must include [`ScanRequest::needed_columns`].
    pub fn selector(&self, given: &[usize]) -> Result<Selector> {
        let positions = |columns: &[usize]| -> Result<Vec<usize>> {
            let position = |column| given.iter().position(|it| it == column);
            let positions = columns.iter().map(position).collect::<Option<_>>();
            positions.ok_or_else(|| Error::internal("a scan lacks a column that it needs"))
        };
        let tests = self
            .filters
            .iter()
            .map(|it| Ok((positions(it.columns())?, it.test()?)));
        Ok(Selector {
            tests: tests.collect::<Result<_>>()?,
            emitted: positions(&self.columns)?,
        })
    }
}

/// Cuts batches down to the rows and columns that a [`ScanRequest`] asks for.
pub struct Selector {
    tests: Vec<(Vec<usize>, Box<dyn RowTest>)>,
    emitted: Vec<usize>,
}

impl Selector {
    /// Filters and projects a batch, and emits it unless no row is left.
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
