//! What the text formats share, and the simplest of them: one row for each line.

mod compression;
pub mod features;
mod file;
mod inference;
mod lines;
mod numbers;
mod splits;
mod values;

use std::ops::Range;

use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use tributary_plan::{DataType, Error, Field, Flat, Result, Value};

pub(crate) use compression::Compression;
pub(crate) use file::{
    Excerpt, LONGEST_RECORD, TextError, TextFile, after_line_end, estimate_lines, read_encoding,
};
pub use inference::TypeSummary;
pub(crate) use lines::{LinesTable, LinesWriter};
pub(crate) use numbers::{fast_date, fast_decimal, fast_double, fast_integer};
pub(crate) use splits::{RecordBoundary, Splittable, find_splits};
pub(crate) use values::ValueFormat;

use crate::options::{OptionReader, invalid};

/// What becomes of a record that does not fit the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// The record is an error. This is our default, while Spark's is `Permissive`, which loses
    /// values in silence.
    FailFast,
    Permissive,
    DropMalformed,
}

impl Mode {
    pub const HELP: &str = "to go on, set `mode` to PERMISSIVE or DROPMALFORMED";

    /// The mode, and the name of the column for the text of malformed records.
    pub fn read(options: &mut OptionReader) -> Result<(Self, String)> {
        let modes = [
            ("FAILFAST", Self::FailFast),
            ("PERMISSIVE", Self::Permissive),
            ("DROPMALFORMED", Self::DropMalformed),
        ];
        let mode = options.choice("mode", &modes)?.unwrap_or(Self::FailFast);
        let column = options.text("columnNameOfCorruptRecord");
        Ok((mode, column.unwrap_or("_corrupt_record").to_owned()))
    }

    /// The columns that must be converted to read the `wanted` ones. Where malformed rows are
    /// dropped or reported, that is all of them, since whether a row is malformed must not depend
    /// on which columns a query reads.
    pub fn columns_to_convert<'a>(
        self,
        wanted: &'a [usize],
        all: &'a [usize],
        corrupt_column: Option<usize>,
    ) -> &'a [usize] {
        match self {
            Self::DropMalformed => all,
            Self::Permissive if corrupt_column.is_some_and(|it| wanted.contains(&it)) => all,
            _ => wanted,
        }
    }
}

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

pub(crate) fn malformed(problem: impl Into<String>) -> Error {
    Error::new("MALFORMED_RECORD_IN_PARSING", problem).with_help(Mode::HELP)
}

/// The start of a value or record, for an error's detail.
pub(crate) fn quoted_sample(text: &[u8]) -> String {
    const LONGEST: usize = 120;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    let shown = shown.trim_end().replace(char::is_control, " ");
    format!("'{shown}{}'", if text.len() > LONGEST { "..." } else { "" })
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
