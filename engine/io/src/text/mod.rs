//! What the text formats share, and the simplest of them: one row for each line.

mod compression;
mod decoded;
mod file;
mod lines;
mod read_ahead;
mod splits;
mod table;

use std::ops::Range;

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use tributary_plan::{DataType, Error, Field, Flat, Result, Value};

pub(crate) use compression::Compression;
pub(crate) use file::{
    Excerpt, LONGEST_RECORD, RecordBoundary, TextError, TextFile, after_line_end, estimate_lines,
    read_encoding,
};
pub(crate) use lines::{LineFormat, LinesTable, LinesWriter};
pub(crate) use splits::{Splittable, find_splits};
pub(crate) use table::TextTable;

use crate::options::{OptionReader, invalid};

pub(crate) fn find_corrupt_column(fields: &[Field], name: &str) -> Result<Option<usize>> {
    match fields.iter().position(|field| &*field.name == name) {
        Some(at) if fields[at].data_type != DataType::String => Err(Error::new(
            "INVALID_CORRUPT_RECORD_TYPE",
            format!("the column `{name}` must be a STRING"),
        )),
        position => Ok(position),
    }
}

/// Reads the option `lineSep`. Writers end lines with it, while readers split at any of these line
/// ends.
pub(crate) fn read_line_end(options: &mut OptionReader) -> Result<&'static [u8]> {
    match options.text("lineSep") {
        None | Some("\n") => Ok(b"\n"),
        Some("\r\n") => Ok(b"\r\n"),
        Some("\r") => Ok(b"\r"),
        Some(other) => Err(invalid("lineSep", "\\n, \\r\\n or \\r", other)),
    }
}

pub(crate) fn nulls_at(null_rows: &[usize], rows: usize) -> Option<NullBuffer> {
    null_rows.first()?;
    let mut valid = BooleanBufferBuilder::new(rows);
    valid.append_n(rows, true);
    null_rows.iter().for_each(|&row| valid.set_bit(row, false));
    Some(valid.build().into())
}

/// Builds the column that holds the text of malformed records, given each one's row and its range
/// in `text`.
pub(crate) fn corrupt_records(
    text: &[u8],
    records: impl Iterator<Item = (usize, Range<usize>)>,
    rows: usize,
) -> Flat {
    let mut values = vec![Value::Null; rows];
    for (row, place) in records {
        values[row] = String::from_utf8_lossy(&text[place]).as_ref().into();
    }
    Flat::from_values(&DataType::String, &values)
}
