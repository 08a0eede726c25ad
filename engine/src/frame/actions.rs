//! The methods that compute rows.

use std::io::Write;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use tributary_plan::{Batch, Error, Flow, Result, Sink, Value, arrow_schema, to_record_batch};

use super::writer::DataFrameWriter;
use super::{DataFrame, functions};
use crate::formats::show;
use crate::output::{Action, Output, Target};
use crate::run::{Computation, ExplainMode, explain_plans};

impl DataFrame {
    /// Hands over the rows in order, in the engine's own batches, until `consume` says to stop.
    pub fn stream(&self, consume: impl FnMut(Batch) -> Result<Flow> + Send) -> Result<()> {
        let output = Output::to_rows(self, consume);
        self.session.run(self.action(), || Ok(vec![output]))?;
        Ok(())
    }

    /// The schema of the batches that [`DataFrame::collect`] gives.
    pub fn arrow_schema(&self) -> SchemaRef {
        arrow_schema(&self.schema())
    }

    /// All rows, as Arrow batches.
    pub fn collect(&self) -> Result<Vec<RecordBatch>> {
        let (schema, mut batches) = (self.arrow_schema(), Vec::new());
        self.stream(|batch| {
            batches.push(to_record_batch(&batch, &schema)?);
            Ok(Flow::Continue)
        })?;
        Ok(batches)
    }

    /// All rows, value by value: handy for small results, and slow for large ones.
    pub fn rows(&self) -> Result<Vec<Vec<Value>>> {
        let (schema, mut rows) = (self.schema(), Vec::new());
        self.stream(|batch| {
            rows.extend((0..batch.rows).map(|row| batch.row(row, &schema)));
            Ok(Flow::Continue)
        })?;
        Ok(rows)
    }

    /// As [`DataFrame::rows`], but sends no lineage events.
    pub fn rows_unrecorded(&self) -> Result<Vec<Vec<Value>>> {
        let rows = || Computation::new(&self.session, &[self.plan()])?.rows(0);
        self.session.install(rows)
    }

    /// As [`DataFrame::show_string`], but sends no lineage events, and cuts each cell to at most
    /// `width` characters.
    pub fn preview(&self, rows: usize, width: usize) -> Result<String> {
        let found = self.limit(rows.saturating_add(1))?.rows_unrecorded()?;
        Ok(self.table_of(&found, rows, width))
    }

    /// The number of rows.
    pub fn count(&self) -> Result<u64> {
        let counted = self.agg([functions::count("*")])?.written_at(&self.origin);
        match counted.rows()?.concat()[..] {
            [Value::Integer(count)] => Ok(count as u64),
            _ => Err(Error::internal("a count is not one number")),
        }
    }

    /// Prints the first rows as a table.
    pub fn show(&self, rows: usize) -> Result<()> {
        let printed = std::io::stdout().write_all(self.show_string(rows)?.as_bytes());
        printed.map_err(|error| Error::plain(format!("cannot print the table: {error}")))
    }

    /// What [`DataFrame::show`] prints. If the table would be too large for the memory limit, it
    /// ends earlier, and says so as it does after `rows` rows.
    pub fn show_string(&self, mut rows: usize) -> Result<String> {
        /// The rows, the cells' texts and the finished table are in memory together.
        const COPIES: usize = 4;
        let one_more = self.limit(rows.saturating_add(1))?.written_at(&self.origin);
        let max_bytes = self.session.settings().memory.max_value_bytes() / COPIES;
        let (schema, mut found) = (self.schema(), Vec::new());
        // Each cell is padded to the width of the widest in its column.
        let mut widths = vec![0; schema.len()];
        one_more.stream(|batch| {
            for row in 0..batch.rows {
                for (width, column) in widths.iter_mut().zip(&batch.columns) {
                    *width = column.row_bytes(row).max(*width);
                }
                if (found.len() + 1) * widths.iter().sum::<usize>() > max_bytes {
                    rows = rows.min(found.len().max(1));
                }
                found.push(batch.row(row, &schema));
                if found.len() > rows {
                    return Ok(Flow::Stop);
                }
            }
            Ok(Flow::Continue)
        })?;
        Ok(self.table_of(&found, rows, usize::MAX))
    }

    /// As [`DataFrame::preview`], for rows that have been computed already. If more than `rows`
    /// were `found`, a last line says so.
    pub fn table_of(&self, found: &[Vec<Value>], rows: usize, width: usize) -> String {
        let shown = &found[..rows.min(found.len())];
        let table = show::render_within(&self.schema(), shown, &self.session.settings(), width);
        match found.len() > rows {
            true => format!("{table}only showing the first {rows} rows\n"),
            false => table,
        }
    }

    /// The plan as an indented tree, root first.
    pub fn explain(&self, mode: ExplainMode) -> Result<String> {
        explain_plans(&self.session, &[self.plan()], &[None], mode)
    }

    /// Begins a write. Nothing is written until the writer is told where to.
    pub fn write(&self) -> DataFrameWriter {
        DataFrameWriter::new(self)
    }

    /// What lineage is told of a run of this frame, for [`crate::Session::run`].
    pub fn action(&self) -> Action {
        Action::of(&self.session, &self.origin)
    }
}

impl<'a> Output<'a> {
    /// For a sink that the program has made. [`crate::DataFrameWriter::output`] opens one by its format.
    pub fn to_sink(frame: &DataFrame, sink: Arc<dyn Sink>) -> Self {
        Self::new(frame.plan(), Target::Sink(sink))
    }

    /// The rows are handed over in order, and only a few are held at a time.
    pub fn to_rows(
        frame: &DataFrame,
        consume: impl FnMut(Batch) -> Result<Flow> + Send + 'a,
    ) -> Self {
        Self::of_plan(frame.plan(), consume)
    }
}
