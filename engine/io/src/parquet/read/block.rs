//! Rows of one row group as a [`Block`]. A column gets its reader when it is first asked for.

use std::ops::Range;
use std::sync::Arc;

use tributary_plan::{
    ColumnStatistics, Error, Field, Flat, Result, Value, Vector, from_arrow, from_arrow_type,
};

use super::column::ChunkReader;
use super::footer::StoredColumn;
use super::{ParquetFile, fallback, statistics};
use crate::files::OpenFile;
use crate::scan::{Block, Rows};

enum Reader<'a> {
    Unused,
    Native(Box<ChunkReader<'a>>),
    /// All of the block's rows, which the Arrow reader has decoded at once, and about how many
    /// bytes it read for them.
    Arrow(Flat, u64),
}

pub(super) struct GroupBlock<'a> {
    schema: &'a [Field],
    file: &'a ParquetFile,
    open: &'a Arc<OpenFile>,
    group: usize,
    /// Which of the group's rows are the block's.
    rows: Range<usize>,
    /// The columns that may be asked for, in ascending order, and a reader for each.
    columns: &'a [usize],
    readers: Vec<Reader<'a>>,
}

impl<'a> GroupBlock<'a> {
    pub fn new(
        schema: &'a [Field],
        file: &'a ParquetFile,
        open: &'a Arc<OpenFile>,
        part: usize,
        columns: &'a [usize],
    ) -> Self {
        let (group, rows) = file.parts[part].clone();
        let readers = columns.iter().map(|_| Reader::Unused).collect();
        Self {
            schema,
            file,
            open,
            group,
            rows,
            columns,
            readers,
        }
    }

    fn start_reading(&self, stored: &'a StoredColumn, field: &'a Field) -> Result<Reader<'a>> {
        let (footer, wanted) = (&self.file.footer, &field.data_type);
        let leaves = fallback::needed_leaves(stored, wanted);
        if leaves.iter().any(|it| footer.encrypted_leaves.contains(it)) {
            return Err(Error::unsupported("an encrypted Parquet column"));
        }
        let native = footer
            .chunk(self.group, stored)
            .and_then(|chunk| ChunkReader::new(self.open, stored, chunk, wanted, self.rows.start));
        if let Some(reader) = native {
            return Ok(Reader::Native(Box::new(reader)));
        }
        let group = footer.metadata.row_group(self.group);
        let bytes: f64 = leaves
            .iter()
            .map(|&leaf| group.column(leaf).compressed_size() as f64)
            .sum();
        let share = self.rows.len() as f64 / group.num_rows() as f64;
        let array = fallback::read(self.open, footer, leaves, self.group, self.rows.clone())?;
        let flat = stored.finish(
            from_arrow(&array)?,
            &from_arrow_type(array.data_type())?,
            wanted,
        )?;
        Ok(Reader::Arrow(flat, (bytes * share) as u64))
    }

    fn read(&mut self, column: usize, rows: Rows) -> Result<Vector> {
        let field = &self.schema[column];
        let Some(stored) = self.file.column(column) else {
            return Ok(Vector::constant(&Value::Null, &field.data_type, rows.len()));
        };
        let position = self.columns.partition_point(|&wanted| wanted < column);
        loop {
            match &mut self.readers[position] {
                Reader::Unused => self.readers[position] = self.start_reading(stored, field)?,
                Reader::Native(reader) => return reader.read(rows),
                Reader::Arrow(flat, _) => return Ok(rows.of(flat, 0).into()),
            }
        }
    }
}

impl Block for GroupBlock<'_> {
    fn rows(&self) -> usize {
        self.rows.len()
    }

    fn column(&mut self, column: usize, rows: Rows) -> Result<Vector> {
        let (file, name) = (&self.file.file, &self.schema[column].name);
        let vector = self.read(column, rows);
        vector.map_err(|error| error.context(format!("{file}, column `{name}`")))
    }

    fn deleted(&self) -> Vec<u32> {
        let (footer, all) = (&self.file.footer, &self.file.deleted);
        if all.is_empty() {
            return Vec::new();
        }
        let before: usize = (0..self.group).map(|it| footer.group_rows(it)).sum();
        let [start, end] = [self.rows.start, self.rows.end].map(|row| (before + row) as u64);
        let own = all.partition_point(|&row| row < start)..all.partition_point(|&row| row < end);
        all[own].iter().map(|row| (row - start) as u32).collect()
    }

    fn bytes_read(&self) -> u64 {
        let bytes = |reader: &Reader| match reader {
            Reader::Unused => 0,
            Reader::Native(reader) => reader.bytes_read(),
            Reader::Arrow(_, bytes) => *bytes,
        };
        self.readers.iter().map(bytes).sum()
    }

    fn cost(&self, column: usize) -> f64 {
        const NESTED_ROW: f64 = 64.0;
        match self.file.chunk(self.group, column) {
            Some((_, chunk)) => chunk.uncompressed_size() as f64 / chunk.num_values() as f64,
            None => self.file.column(column).map_or(0.0, |_| NESTED_ROW),
        }
    }

    fn statistics(&self, column: usize) -> ColumnStatistics {
        let known = self
            .file
            .statistics(self.group, column, &self.schema[column]);
        within(
            known,
            self.file.footer.group_rows(self.group),
            self.rows.len(),
        )
    }

    fn page_statistics(&self, column: usize) -> Vec<(Range<usize>, ColumnStatistics)> {
        let wanted = &self.schema[column].data_type;
        let pages = (self.file.chunk(self.group, column))
            .filter(|(stored, _)| statistics::bounds_carry_over(&stored.field.data_type, wanted))
            .and_then(|(stored, chunk)| statistics::of_pages(self.open, chunk, stored));
        let Range { start, end } = self.rows;
        let native = |(page, known): (Range<usize>, ColumnStatistics)| {
            let rows = page.start.clamp(start, end) - start..page.end.clamp(start, end) - start;
            let known = within(known, page.len(), rows.len());
            (!rows.is_empty()).then_some((rows, known))
        };
        pages.into_iter().flatten().filter_map(native).collect()
    }

    fn release_before(&mut self, row: usize) {
        for reader in &mut self.readers {
            if let Reader::Native(reader) = reader {
                reader.release_before(row);
            }
        }
    }
}

/// Narrows the statistics of `all` rows to what is still sure of `some` of those rows.
fn within(known: ColumnStatistics, all: usize, some: usize) -> ColumnStatistics {
    let nulls = match known.nulls {
        Some(nulls) if nulls == all as u64 => Some(some as u64),
        nulls => nulls.filter(|&nulls| nulls == 0 || all == some),
    };
    ColumnStatistics { nulls, ..known }
}
