//! The two passes over a CSV file. The first finds where its parts start, and infers its types. The
//! second reads the rows of a part.

use arrow_buffer::Buffer;
use tributary_plan::{Batch, Flow, Result, Value, Vector};

use super::convert::Fields;
use super::index::Index;
use super::record::{Parsed, Record};
use super::totals::{LAST_ROWS, check_has_no_totals};
use super::{CsvFile, CsvTable, ReadOptions};
use crate::scan::{BlockConsumer, DecodedBlock};
use crate::text::{self, Excerpt, LONGEST_RECORD, RecordBoundary, Splittable, TextError};
use crate::values::{Mode, TypeSummary, ValueFormat, malformed, quoted_sample};

/// When a part guesses where its first record starts, it takes a line from which this many records
/// have the right width.
const RECORDS_TO_VERIFY: usize = 24;
const LINES_TO_TRY: usize = 200;

/// What the first pass learns of a file, or of one of its parts.
pub(super) struct FileSummary {
    pub rows: u64,
    /// What the values of each field were like. It is empty unless types are inferred.
    pub type_summaries: Vec<TypeSummary>,
}

/// Reads a file once to find where its parts start, and perhaps to infer its types.
pub(super) struct FirstPass<'a> {
    file: &'a CsvFile,
    options: &'a ReadOptions,
    infers_types: bool,
}

impl<'a> FirstPass<'a> {
    pub fn new(file: &'a CsvFile, options: &'a ReadOptions, infers_types: bool) -> Self {
        Self {
            file,
            options,
            infers_types,
        }
    }

    pub fn run(&self) -> Result<FileSummary> {
        let mut all = self.nothing();
        text::find_splits(
            &self.file.text,
            self,
            RecordBoundary::at(self.file.data_start),
            |part| {
                all.rows += part.rows;
                let type_summaries = all.type_summaries.iter_mut().zip(part.type_summaries);
                type_summaries.for_each(|(summary, more)| summary.merge(more));
                Ok(())
            },
        )?;
        Ok(all)
    }

    fn nothing(&self) -> FileSummary {
        let fields = if self.infers_types {
            self.file.width
        } else {
            0
        };
        FileSummary {
            rows: 0,
            type_summaries: vec![TypeSummary::default(); fields],
        }
    }

    fn starts_records(&self, excerpt: &Excerpt, mut at: usize, record: &mut Record) -> bool {
        let width = self.file.width;
        for _ in 0..RECORDS_TO_VERIFY {
            if at == excerpt.len {
                break;
            }
            match record.parse(excerpt, at, &self.file.dialect, Some(width)) {
                Parsed::Fields { end } if record.fields.ends.len() == width => at = end,
                Parsed::Nothing { end } => at = end,
                Parsed::Incomplete => break,
                Parsed::Fields { .. } | Parsed::OpenQuote { .. } => return false,
            }
        }
        true
    }
}

impl Splittable for FirstPass<'_> {
    type Summary = FileSummary;

    fn guess(&self, excerpt: &Excerpt) -> Option<RecordBoundary> {
        let next_line = |&at: &usize| excerpt.line_end(at).map(|(_, next)| next);
        let lines = || std::iter::successors(next_line(&0), next_line).take(LINES_TO_TRY);
        let mut record = Record::default();
        let convincing = lines().find(|&at| self.starts_records(excerpt, at, &mut record));
        Some(RecordBoundary::at(
            excerpt.offset + convincing.or(lines().next())? as u64,
        ))
    }

    fn summarize(
        &self,
        from: RecordBoundary,
        until: u64,
        longest: usize,
    ) -> Result<(RecordBoundary, FileSummary), TextError> {
        let (mut index, mut found) = (Index::new(self.file.width), self.nothing());
        let (file, options) = (self.file, self.options);
        let (end, _) = file.text.read(from.offset..until, longest, |mut excerpt| {
            let taken = index.fill(&mut excerpt, file, options.mode)?;
            found.rows += index.rows() as u64;
            let (text, index) = (&excerpt.text.into(), &index);
            for (column, summary) in found.type_summaries.iter_mut().enumerate() {
                let fields = Fields {
                    text,
                    index,
                    column,
                    options,
                };
                fields.observe(summary);
            }
            Ok((taken, Flow::Continue))
        })?;
        Ok((RecordBoundary::at(end), found))
    }
}

pub(super) fn read_part(
    table: &CsvTable,
    file: &CsvFile,
    part: usize,
    wanted: &[usize],
    consume: BlockConsumer,
) -> Result<Flow, TextError> {
    let start = file
        .text
        .split_start(part)
        .map_or(file.data_start, |split_start| split_start.offset);
    let (mode, all) = (table.options.mode, Vec::from_iter(0..table.schema.len()));
    let columns = mode.columns_to_convert(wanted, &all, table.corrupt_column);
    let mut index = Index::new(file.width);
    let range = start..file.text.part(part).end;
    let (_, flow) = file.text.read(range, LONGEST_RECORD, |mut excerpt| {
        let taken = index.fill(&mut excerpt, file, mode)?;
        excerpt.check_encoding(0..taken)?;
        if excerpt.is_last && file.may_have_totals && index.rows() > 0 {
            let first = index.source(index.rows().saturating_sub(LAST_ROWS)).start;
            check_has_no_totals(file, &table.options, &excerpt, first..taken)?;
        }
        let batch = convert(table, file, &index, excerpt, columns)?;
        let flow = consume(&mut DecodedBlock::new(columns, batch, taken as u64))?;
        Ok((taken, flow))
    })?;
    Ok(flow)
}

fn convert(
    table: &CsvTable,
    file: &CsvFile,
    index: &Index,
    mut excerpt: Excerpt,
    columns: &[usize],
) -> Result<Batch, TextError> {
    let (options, rows) = (&table.options, index.rows());
    let text = &Buffer::from(std::mem::take(&mut excerpt.text));
    let mut bad_rows = index.malformed.clone();
    if file.rows_end_in_separator {
        let after_separator = index.fields(file.width - 1).enumerate();
        for (row, _) in after_separator.filter(|(_, (_, len))| *len > 0) {
            if options.mode == Mode::FailFast {
                let (found, source) = (file.width, index.source(row));
                let error = malformed(format!("the row has {found} fields, not {}", found - 1));
                let error = error.with_detail(quoted_sample(&text[source.clone()]));
                return Err(excerpt.error_at(source.start, error));
            }
            bad_rows.push(row);
        }
    }
    let mut vectors = Vec::with_capacity(columns.len());
    for &column in columns {
        let field = &table.schema[column];
        let Some(column) = file.positions[column] else {
            vectors.push(Vector::constant(&Value::Null, &field.data_type, rows));
            continue;
        };
        let mut invalid_values = Vec::new();
        let fields = Fields {
            text,
            index,
            column,
            options,
        };
        vectors.push(fields.convert(&field.data_type, &mut invalid_values).into());
        if let (Mode::FailFast, Some(&(row, value))) = (options.mode, invalid_values.first()) {
            let error = ValueFormat::invalid_value(field, value);
            return Err(excerpt.error_at(index.source(row).start, error));
        }
        bad_rows.extend(invalid_values.iter().map(|(row, _)| row));
    }
    let mut batch = Batch::new(vectors, rows);
    let Some(sound) = text::nulls_at(&bad_rows, rows) else {
        return Ok(batch);
    };
    if options.mode == Mode::DropMalformed {
        return Ok(batch.filter(sound.inner()));
    }
    if let Some(corrupt) = columns
        .iter()
        .position(|&it| Some(it) == table.corrupt_column)
    {
        let records = bad_rows.into_iter().map(|row| (row, index.source(row)));
        batch.columns[corrupt] = text::corrupt_records(text, records, rows).into();
    }
    Ok(batch)
}
