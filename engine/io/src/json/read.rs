//! The two passes over a file: one that cuts it and learns its types, and one that reads it.

use std::ops::Range;
use std::sync::Arc;

use arrow_buffer::Buffer;
use tributary_plan::{Batch, Flow, Result, Vector};

use super::columns::{Context, Object};
use super::cursor::{Cursor, Syntax};
use super::infer::{Observer, Outline};
use super::records::{self, RecordReader, read_records};
use super::{JsonTable, ReadOptions};
use crate::scan::{Decoded, Take};
use crate::text::{
    self, Cut, Excerpt, Fault, LONGEST_RECORD, Mode, Records, TextFile, ValueFormat,
};

#[derive(Default)]
pub(super) struct Findings {
    pub rows: u64,
    pub outline: Outline,
    pub has_corrupt_records: bool,
}

impl Findings {
    pub fn merge(&mut self, other: Self) -> Result<()> {
        self.rows += other.rows;
        self.has_corrupt_records |= other.has_corrupt_records;
        self.outline.merge(other.outline)
    }
}

pub(super) struct Survey<'a> {
    file: &'a TextFile,
    options: &'a ReadOptions,
    infers_types: bool,
    is_array: bool,
}

impl<'a> Survey<'a> {
    pub fn new(file: &'a TextFile, options: &'a ReadOptions, infers_types: bool) -> Result<Self> {
        let head = file.excerpt(file.start, 256)?;
        let is_array = Cursor::new(&head.text, 0).peek() == b'[';
        Ok(Self {
            file,
            options,
            infers_types,
            is_array,
        })
    }

    pub fn run(&self) -> Result<Findings> {
        let (mut all, text) = (Findings::default(), self.file);
        let learn = |part| all.merge(part).map_err(|error| error.context(&text.file));
        text::survey(text, self, Cut::at(text.start), learn)?;
        Ok(all)
    }
}

impl Records for Survey<'_> {
    type Summary = Findings;

    fn guess(&self, excerpt: &Excerpt) -> Option<Cut> {
        records::guess(excerpt, self.is_array)
    }

    fn summarize(&self, from: Cut, until: u64, longest: usize) -> Result<(Cut, Findings), Fault> {
        let mut in_array = from.in_array;
        let mut surveyor = Surveyor {
            survey: self,
            observer: Observer::default(),
            found: Findings::default(),
        };
        let (offset, _) = self.file.read(from.offset..until, longest, |excerpt| {
            let taken = read_records(&excerpt, &mut in_array, self.options.mode, &mut surveyor)?;
            Ok((taken, Flow::Continue))
        })?;
        let outline = surveyor.observer.finish();
        Ok((
            Cut { offset, in_array },
            Findings {
                outline,
                ..surveyor.found
            },
        ))
    }
}

struct Surveyor<'a> {
    survey: &'a Survey<'a>,
    observer: Observer,
    found: Findings,
}

impl RecordReader for Surveyor<'_> {
    fn read(&mut self, cursor: &mut Cursor) -> Syntax<()> {
        let (start, options) = (cursor.at, self.survey.options);
        // A malformed record that is no error must leave no trace in the schema.
        if !self.survey.infers_types || options.mode != Mode::FailFast {
            cursor.skip_value()?;
        }
        if self.survey.infers_types {
            cursor.at = start;
            self.observer.observe(cursor, options)?;
        }
        Ok(())
    }

    fn keep(&mut self, _: &Excerpt, _: Range<usize>) -> Result<(), Fault> {
        self.found.rows += 1;
        Ok(())
    }

    fn keep_corrupt(&mut self, _: Range<usize>) {
        self.found.rows += 1;
        self.found.has_corrupt_records = true;
    }
}

struct Rows<'a> {
    object: Object,
    context: Context<'a>,
    mode: Mode,
    count: usize,
    /// The malformed rows, and where each stands in the excerpt.
    corrupt: Vec<(usize, Range<usize>)>,
}

impl RecordReader for Rows<'_> {
    #[inline]
    fn read(&mut self, cursor: &mut Cursor) -> Syntax<()> {
        self.object.read(self.count, cursor, &mut self.context)
    }

    #[inline]
    fn keep(&mut self, excerpt: &Excerpt, record: Range<usize>) -> Result<(), Fault> {
        match (self.context.misfit.take(), self.mode) {
            (None, _) => self.count += 1,
            (Some(_), Mode::Permissive) => self.keep_corrupt(record),
            (Some(_), Mode::DropMalformed) => self.undo(),
            (Some((field, value)), Mode::FailFast) => {
                let error = ValueFormat::misfit(&field, &excerpt.text[value.clone()]);
                return Err(excerpt.fault(value.start, error));
            }
        }
        Ok(())
    }

    fn undo(&mut self) {
        self.object.truncate(self.count);
        self.context.misfit = None;
    }

    fn keep_corrupt(&mut self, line: Range<usize>) {
        self.object.fill(self.count);
        self.corrupt.push((self.count, line));
        self.count += 1;
    }
}

impl Rows<'_> {
    /// Hands over the excerpt's rows. `corrupt` is the place of the column for malformed records.
    fn finish(&mut self, text: Buffer, corrupt: Option<usize>) -> Batch {
        let rewritten = std::mem::take(&mut self.context.rewritten);
        let buffers = Arc::from([text, rewritten.into()]);
        let mut columns = self.object.finish(&buffers);
        if let Some(corrupt) = corrupt {
            let records = self.corrupt.iter().cloned();
            columns[corrupt] = text::corrupt_records(&buffers[0], records, self.count);
        }
        self.corrupt.clear();
        let columns = columns.into_iter().map(Vector::Flat).collect();
        Batch::new(columns, std::mem::take(&mut self.count))
    }
}

pub(super) fn read_part(
    table: &JsonTable,
    file: &TextFile,
    part: usize,
    wanted: &[usize],
    take: Take,
) -> Result<Flow, Fault> {
    let Cut {
        offset,
        mut in_array,
    } = file.cut(part).unwrap_or(Cut::at(file.start));
    let (options, all) = (&table.options, Vec::from_iter(0..table.schema.len()));
    let columns = options
        .mode
        .columns_to_convert(wanted, &all, table.corrupt_column);
    let corrupt = columns
        .iter()
        .position(|&it| Some(it) == table.corrupt_column);
    let mut rows = Rows {
        object: Object::new("", &table.schema, columns),
        context: Context {
            quoted: &options.values,
            bare: &options.bare_values,
            rewritten: Vec::new(),
            misfit: None,
        },
        mode: options.mode,
        count: 0,
        corrupt: Vec::new(),
    };
    let range = offset..file.part(part).end;
    let (_, flow) = file.read(range, LONGEST_RECORD, |excerpt| {
        let taken = read_records(&excerpt, &mut in_array, options.mode, &mut rows)?;
        excerpt.check_encoding(0..taken)?;
        let batch = rows.finish(excerpt.text.into(), corrupt);
        let flow = take(&mut Decoded::new(columns, batch, taken as u64))?;
        Ok((taken, flow))
    })?;
    Ok(flow)
}
