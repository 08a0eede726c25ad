//! Nested columns, rare encodings and rare codecs, through the `parquet` crate's Arrow reader.

use std::io::{self, BufReader, Read};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::ArrayRef;
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReaderBuilder, RowSelection};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use tributary_plan::{DataType, Result};

use super::footer::{Footer, StoredColumn};
use crate::files::OpenFile;
use crate::parquet::damaged;
use crate::scan::find_field;

/// The numbers of those leaf columns of a stored column that the `wanted` type needs.
pub(super) fn needed_leaves(column: &StoredColumn, wanted: &DataType) -> Vec<usize> {
    let (mut next, mut needed) = (column.first_leaf, Vec::new());
    add_leaves(
        &column.field.data_type,
        Some(wanted),
        &mut next,
        &mut needed,
    );
    needed
}

fn add_leaves(
    stored: &DataType,
    wanted: Option<&DataType>,
    next: &mut usize,
    needed: &mut Vec<usize>,
) {
    let (first, before) = (*next, needed.len());
    match stored {
        DataType::Struct(fields) => {
            let wanted = match wanted {
                Some(DataType::Struct(wanted)) => &wanted[..],
                _ => &[],
            };
            for field in fields.iter() {
                let wanted = find_field(wanted, &field.name).map(|at| &wanted[at].data_type);
                add_leaves(&field.data_type, wanted, next, needed);
            }
        }
        _ => match stored.item_type() {
            Some(item) => add_leaves(
                &item,
                wanted.and_then(DataType::item_type).as_ref(),
                next,
                needed,
            ),
            None => *next += 1,
        },
    }
    // This adds a wanted leaf. It also adds the leaves of a struct none of whose fields is wanted,
    // since only they tell where the struct is null.
    if wanted.is_some() && needed.len() == before {
        needed.extend(first..*next);
    }
}

/// Reads a range of `rows` of one column of a row group, of which only the given `leaves` are
/// decoded.
pub(super) fn read(
    file: &Arc<OpenFile>,
    footer: &Footer,
    leaves: Vec<usize>,
    group: usize,
    rows: Range<usize>,
) -> Result<ArrayRef> {
    let schema = footer.metadata.file_metadata().schema_descr();
    let input = Positioned {
        file: file.clone(),
        offset: 0,
    };
    let count = rows.len();
    let selection =
        RowSelection::from_consecutive_ranges([rows].into_iter(), footer.group_rows(group));
    let builder =
        ParquetRecordBatchReaderBuilder::new_with_metadata(input, footer.for_arrow_reader()?)
            .with_projection(ProjectionMask::leaves(schema, leaves))
            .with_row_groups(vec![group])
            .with_row_selection(selection)
            .with_batch_size(count);
    let first_batch = || {
        builder
            .build()
            .map_err(damaged)?
            .next()
            .transpose()
            .map_err(damaged)
    };
    let batch = catch_unwind(AssertUnwindSafe(first_batch));
    match batch.map_err(|_| damaged("a page cannot be decoded"))?? {
        Some(batch) if (batch.num_rows(), batch.num_columns()) == (count, 1) => {
            Ok(batch.column(0).clone())
        }
        _ => Err(damaged("a column has fewer rows than its row group")),
    }
}

/// Reads by position, so that threads need not share a cursor.
struct Positioned {
    file: Arc<OpenFile>,
    offset: u64,
}

impl Read for Positioned {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.bytes.min(self.offset + buffer.len() as u64);
        let bytes = self.file.read(self.offset..end).map_err(io::Error::other)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset = end;
        Ok(bytes.len())
    }
}

impl Length for Positioned {
    fn len(&self) -> u64 {
        self.file.bytes
    }
}

impl ChunkReader for Positioned {
    type T = BufReader<Self>;

    fn get_read(&self, offset: u64) -> Result<Self::T, ParquetError> {
        let file = self.file.clone();
        Ok(BufReader::with_capacity(1024, Self { file, offset }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let bytes = self.file.read(start..start.saturating_add(length as u64));
        Ok(bytes
            .map_err(|error| ParquetError::External(error.into()))?
            .into())
    }
}
