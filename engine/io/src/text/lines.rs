//! The text format: one column, and a row for each line.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use tributary_plan::{
    Batch, DataType, Error, Field, Flat, Flow, Result, Schema, StringView, Strings, Values,
};

use super::{
    Excerpt, LONGEST_RECORD, TextError, TextFile, TextTable, read_encoding, read_line_end,
};
use crate::encode::RowWriter;
use crate::options::OptionReader;
use crate::scan::{BlockConsumer, DecodedBlock, Opening, map_in_parallel};
use crate::simd::{Window, view_of};

pub(crate) struct LinesTable {
    schema: Schema,
    files: Vec<TextFile>,
    /// The option `wholetext`, which makes one row of each file.
    is_whole: bool,
    /// `lineSep`, if it is set.
    line_end: Option<&'static [u8]>,
    estimated_rows: OnceLock<f64>,
    /// Without one, each line is the value of the one column.
    format: Option<Box<dyn LineFormat>>,
}

/// A format that has a row of several columns on each line.
pub(crate) trait LineFormat: Send + Sync {
    /// Makes these columns of the lines. An error comes with the position of its line.
    fn decode(&self, lines: &Strings, columns: &[usize]) -> Result<Batch, (usize, Error)>;
}

fn check_schema(fields: &[Field]) -> Result<()> {
    match fields {
        [field] if field.data_type == DataType::String => Ok(()),
        _ => Err(Error::new(
            "UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE",
            "the text format has exactly one column, of type STRING",
        )),
    }
}

impl LinesTable {
    pub fn open(mut opening: Opening) -> Result<Self> {
        let options = &mut opening.options;
        let (encoding, is_whole) = (read_encoding(options)?, options.is_on("wholetext")?);
        let line_end = options.text("lineSep").and(Some(read_line_end(options)?));
        options.accept(&["compression"]);
        options.finish("reading text")?;
        let usual = || Schema::from([Field::new("value", DataType::String)]);
        let schema = opening.declared.unwrap_or_else(usual);
        check_schema(&schema)?;
        Ok(Self {
            schema,
            files: map_in_parallel(&opening.files, |file| {
                TextFile::new(file, encoding, opening.settings)
            })?,
            is_whole,
            line_end: line_end.filter(|_| !is_whole),
            estimated_rows: OnceLock::new(),
            format: None,
        })
    }

    /// `skipped` is how many lines at the start of each file, and at its end, are no rows.
    pub fn of_rows(
        opening: &Opening,
        schema: Schema,
        encoding: Option<&'static encoding_rs::Encoding>,
        [first_skipped, last_skipped]: [usize; 2],
        format: Box<dyn LineFormat>,
    ) -> Result<Self> {
        let files = map_in_parallel(&opening.files, |file| {
            let mut file = TextFile::new(file, encoding, opening.settings)?;
            file.skip_first_lines(first_skipped)?;
            file.skip_last_lines(last_skipped).map(|()| file)
        })?;
        Ok(Self {
            schema,
            files,
            is_whole: false,
            line_end: None,
            estimated_rows: OnceLock::new(),
            format: Some(format),
        })
    }

    fn read_lines(
        &self,
        file: &TextFile,
        part: usize,
        columns: &[usize],
        consume: BlockConsumer,
    ) -> Result<Flow, TextError> {
        let mut range = file.part(part);
        // Reading starts one byte before the part. The line that holds that byte belongs to an
        // earlier part, and is skipped.
        let mut is_in_earlier_line = range.start > file.first_row;
        range.start = range.start.saturating_sub(1).max(file.first_row);
        if self.is_whole {
            range.end = u64::MAX;
        }
        let (_, flow) = file.read(range, LONGEST_RECORD, |excerpt| {
            let mut start = 0;
            if is_in_earlier_line {
                let Some((_, next)) = excerpt.line_end(0) else {
                    return Ok((excerpt.len, Flow::Continue));
                };
                (start, is_in_earlier_line) = (next, false);
            }
            let (views, end) = match (self.is_whole, excerpt.is_last) {
                (true, true) => (
                    vec![StringView::new(&excerpt.text, 0, 0, excerpt.len)],
                    excerpt.len,
                ),
                (true, false) => (Vec::new(), 0),
                (false, _) => split_lines(&excerpt, start),
            };
            excerpt.check_encoding(start..end)?;
            if let Some(line_end) = self.line_end {
                check_line_ends(&excerpt, start..end, line_end)?;
            }
            let rows = views.len();
            let strings = Strings {
                views: views.into(),
                buffers: Arc::new([excerpt.text.into()]),
            };
            let batch = match &self.format {
                Some(format) => format.decode(&strings, columns).map_err(|(row, error)| {
                    let text = &strings.buffers[0];
                    let next_line = |at: usize| {
                        super::after_line_end(
                            text,
                            at + memchr::memchr2(b'\n', b'\r', &text[at..]).unwrap_or(0),
                        )
                    };
                    let at = (0..row).fold(start, |at, _| next_line(at));
                    TextError {
                        error,
                        offset: Some(excerpt.offset + at as u64),
                    }
                })?,
                None => Batch::new(vec![Flat::from(Values::Bytes(strings)).into()], rows),
            };
            let flow = consume(&mut DecodedBlock::new(columns, batch, (end - start) as u64))?;
            Ok((end, flow))
        })?;
        Ok(flow)
    }
}

/// We split lines at any line end. With `lineSep`, Spark takes another one for part of its line.
fn check_line_ends(
    excerpt: &Excerpt,
    lines: Range<usize>,
    line_end: &[u8],
) -> Result<(), TextError> {
    let mut at = lines.start;
    while let Some((end, next)) = excerpt.line_end(at).filter(|_| at < lines.end) {
        if next == end + 1 && excerpt.text[end..next] != *line_end {
            let error = Error::unsupported("a line end other than `lineSep` inside a line");
            return Err(excerpt.error_at(end, error));
        }
        at = next;
    }
    Ok(())
}

/// Gives views of the whole lines from `start` that begin before [`Excerpt::owned`], and where the
/// last one ends.
fn split_lines(excerpt: &Excerpt, mut start: usize) -> (Vec<u128>, usize) {
    let text = &excerpt.text[..];
    let mut views = Vec::with_capacity(excerpt.len / 32);
    for window in (start..excerpt.len).step_by(64) {
        let bytes = Window::new(&text[window..]);
        let mut ends = bytes.find(b'\n') | bytes.find(b'\r');
        while ends != 0 {
            if start >= excerpt.owned {
                return (views, start);
            }
            let end = window + ends.trailing_zeros() as usize;
            ends &= ends - 1;
            // The LF of a CR LF lies before the next line's start, and ends no line of its own.
            if end >= start {
                views.push(view_of(text, start, end - start));
                start = super::after_line_end(text, end);
            }
        }
    }
    if excerpt.is_last && start < excerpt.owned {
        views.push(StringView::new(text, 0, start, excerpt.len - start));
        start = excerpt.len;
    }
    (views, start)
}

impl TextTable for LinesTable {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn estimated_rows(&self) -> f64 {
        *self.estimated_rows.get_or_init(|| match self.is_whole {
            true => self.files.len() as f64,
            false => super::estimate_lines(self.files.iter()),
        })
    }

    fn file_count(&self) -> usize {
        self.files.len()
    }

    fn file(&self, file: usize) -> &TextFile {
        &self.files[file]
    }

    fn can_split(&self) -> bool {
        !self.is_whole
    }

    fn split(&self, file: usize) -> Result<()> {
        // Any line end is a record's end, so it is enough to have the text.
        self.files[file].decode(drop)
    }

    fn read_part(
        &self,
        file: usize,
        part: usize,
        columns: &[usize],
        consume: BlockConsumer,
    ) -> Result<Flow, TextError> {
        self.read_lines(&self.files[file], part, columns, consume)
    }
}

pub(crate) struct LinesWriter {
    line_end: &'static [u8],
}

impl LinesWriter {
    pub fn new(fields: &[Field], options: &mut OptionReader) -> Result<Self> {
        check_schema(fields)?;
        let line_end = read_line_end(options)?;
        Ok(Self { line_end })
    }
}

impl RowWriter for LinesWriter {
    fn write(&self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let flat = batch.columns[0].flat();
        let Values::Bytes(strings) = &flat.values else {
            unreachable!("the column was checked to be of strings");
        };
        for (row, line) in strings.iter().enumerate() {
            if !flat.is_null(row) {
                out.extend_from_slice(line);
            }
            out.extend_from_slice(self.line_end);
        }
        Ok(())
    }
}
