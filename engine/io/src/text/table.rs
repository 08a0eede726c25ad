//! What the tables of all text formats do alike: they split a file into parts only when that pays,
//! and give an error the line that it is in.

use std::ops::Range;
use std::sync::Arc;

use tributary_plan::{Flow, Result, Schema};

use super::file::{TextError, TextFile, WHOLE_FILE};
use crate::scan::{BlockConsumer, Table};

/// A [`Table`] of text files. The methods that both traits have mean the same.
pub(crate) trait TextTable: Send + Sync {
    fn schema(&self) -> &Schema;

    fn estimated_rows(&self) -> f64;

    fn narrowed(&self, _schema: Schema) -> Option<Arc<dyn Table>> {
        None
    }

    fn file_count(&self) -> usize;

    fn file(&self, file: usize) -> &TextFile;

    /// False if each file is one row.
    fn can_split(&self) -> bool {
        true
    }

    /// Makes the pass over a file that finds where the first record of each part starts.
    fn split(&self, file: usize) -> Result<()>;

    fn read_part(
        &self,
        file: usize,
        part: usize,
        columns: &[usize],
        consume: BlockConsumer,
    ) -> Result<Flow, TextError>;
}

impl<T: TextTable> Table for T {
    fn schema(&self) -> &Schema {
        TextTable::schema(self)
    }

    fn estimated_rows(&self) -> f64 {
        TextTable::estimated_rows(self)
    }

    fn narrowed(&self, schema: Schema) -> Option<Arc<dyn Table>> {
        TextTable::narrowed(self, schema)
    }

    fn parts(&self, file: usize) -> Result<usize> {
        if !self.can_split() {
            return Ok(1);
        }
        if self.file(file).needs_splitting(self.file_count()) {
            self.split(file)?;
        }
        Ok(self.file(file).parts())
    }

    fn whole_file_part(&self) -> Option<usize> {
        Some(WHOLE_FILE)
    }

    fn extents(&self, file: usize, part: usize, _columns: &[usize]) -> Vec<Range<u64>> {
        self.file(file).extents(part)
    }

    fn read(
        &self,
        file: usize,
        part: usize,
        columns: &[usize],
        consume: BlockConsumer,
    ) -> Result<Flow> {
        let flow = self.read_part(file, part, columns, consume);
        flow.map_err(|error| self.file(file).locate(error))
    }
}
