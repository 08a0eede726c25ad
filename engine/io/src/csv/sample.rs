//! A few records as owned fields, for the checks and guesses that look at a file's top or end.

use super::dialect::Dialect;
use super::record::{Parsed, Record};
use crate::text::Excerpt;
use crate::values::{TypeSummary, ValueFormat};

pub(super) const SAMPLE_BYTES: usize = 64 << 10;

pub(super) type Row = Vec<Vec<u8>>;

/// A record's fields, and where it starts and the next one does.
pub(super) struct SampledRecord {
    pub start: usize,
    pub end: usize,
    pub fields: Row,
}

/// The records from `at`, up to the first that is cut short or has an open quote.
pub(super) fn records(
    excerpt: &Excerpt,
    mut at: usize,
    dialect: &Dialect,
) -> impl Iterator<Item = SampledRecord> {
    let mut record = Record::default();
    std::iter::from_fn(move || {
        while at < excerpt.len {
            match record.parse(excerpt, at, dialect, None) {
                Parsed::Fields { end } => {
                    let fields = record.fields(dialect.quote).map(Vec::from).collect();
                    let start = std::mem::replace(&mut at, end);
                    return Some(SampledRecord { start, end, fields });
                }
                Parsed::Nothing { end } => at = end,
                Parsed::Incomplete | Parsed::OpenQuote { .. } => break,
            }
        }
        None
    })
}

/// As [`records`], without their places.
pub(super) fn rows(excerpt: &Excerpt, at: usize, dialect: &Dialect) -> impl Iterator<Item = Row> {
    records(excerpt, at, dialect).map(|record| record.fields)
}

/// A row's field without the spaces around it. It is empty if the row is too short.
pub(super) fn cell(row: &Row, column: usize) -> &[u8] {
    row.get(column).map_or(&[], |field| field.trim_ascii())
}

/// Whether a field is a number, a date, a time or a boolean.
pub(super) fn is_typed(field: &[u8], format: &ValueFormat) -> bool {
    let mut summary = TypeSummary::default();
    summary.observe(field, format);
    !summary.is_text()
}
