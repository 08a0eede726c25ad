//! Finds the fields of an excerpt's records.
//!
//! The fast path classifies 64 bytes at a time. A record that it cannot handle, such as one with an
//! escaped quote, takes the slow path through [`Record`], and its unescaped fields are appended to
//! the excerpt's text. Either way, a field is a range of that text, which includes its quotes if it
//! had any.

use std::ops::Range;

use multiversion::multiversion;
use tributary_plan::Error;

use super::CsvFile;
use super::backslash::{Evidence, ambiguous_backslashes, evidence_in};
use super::dialect::{Dialect, Escape};
use super::record::{Parsed, Record};
use crate::files::PADDING;
use crate::simd::Window;
use crate::text::{Excerpt, TextError, after_line_end};
use crate::values::{Mode, malformed, quoted_sample};

/// A wrong number of fields this near the top may be the fault of a title above the header, and
/// this near the end that of a footer.
const NEAR_AN_END: u64 = 4096;

#[derive(Default)]
pub(super) struct Index {
    columns: usize,
    /// Where each field ends, row by row. Unused slots follow, so that the fast path can write many
    /// at once.
    ends: Vec<u32>,
    /// Where each row's first field starts. Every other field starts one byte after the end of the
    /// field before it.
    starts: Vec<u32>,
    /// The rows that took the slow path, each with its range in the excerpt. Their fields are
    /// indexed in a rewritten copy.
    moved: Vec<(usize, Range<usize>)>,
    /// The rows that had too few or too many fields, or an open quote.
    pub malformed: Vec<usize>,
    record: Record,
    rewritten: Vec<u8>,
}

impl Index {
    pub fn new(columns: usize) -> Self {
        Self {
            columns,
            ..Self::default()
        }
    }

    pub fn rows(&self) -> usize {
        self.starts.len()
    }

    /// The start and the length of a column's field in each row.
    #[inline(always)]
    pub fn fields(&self, column: usize) -> impl ExactSizeIterator<Item = (usize, usize)> {
        let rows = self.ends.chunks_exact(self.columns).zip(&self.starts);
        rows.map(move |(ends, &first)| {
            let start = if column == 0 {
                first
            } else {
                ends[column - 1] + 1
            };
            (start as usize, (ends[column] - start) as usize)
        })
    }

    /// Where a row stands in the excerpt, without its line end.
    pub fn source(&self, row: usize) -> Range<usize> {
        match self.moved.binary_search_by_key(&row, |(moved, _)| *moved) {
            Ok(found) => self.moved[found].1.clone(),
            Err(_) => self.starts[row] as usize..self.ends[(row + 1) * self.columns - 1] as usize,
        }
    }

    /// Indexes the whole records that start before [`Excerpt::owned`], and gives where the last one
    /// ends.
    pub fn fill(
        &mut self,
        excerpt: &mut Excerpt,
        file: &CsvFile,
        mode: Mode,
    ) -> Result<usize, TextError> {
        let dialect = &file.dialect;
        self.starts.clear();
        self.moved.clear();
        self.malformed.clear();
        self.rewritten.clear();
        let is_simple = matches!(dialect.separator[..], [1..=u8::MAX])
            && !dialect.trims_start
            && !dialect.trims_end;
        let mut at = 0;
        loop {
            if is_simple {
                at = index_fast_path(self, excerpt, at, dialect);
            }
            if at >= excerpt.owned {
                break;
            }
            match self.index_slow_path(excerpt, at, file, mode)? {
                Some(end) => at = end,
                None => break,
            }
        }
        if !self.rewritten.is_empty() {
            excerpt.text.reserve_exact(self.rewritten.len() + PADDING);
            excerpt.text.extend_from_slice(&self.rewritten);
            excerpt.text.extend([0; PADDING]);
        }
        Ok(at)
    }

    /// Parses a record, and undoes its doubled backslashes if the file shows that Spark wrote them.
    fn parse(
        &mut self,
        excerpt: &Excerpt,
        start: usize,
        file: &CsvFile,
    ) -> Result<Parsed, TextError> {
        let (dialect, columns) = (&file.dialect, Some(self.columns));
        let parsed = self.record.parse(excerpt, start, dialect, columns);
        let (Parsed::Fields { end }, Escape::Unstated) = (parsed, dialect.escape) else {
            return Ok(parsed);
        };
        let text = &excerpt.text[start..end];
        if self.record.needed_backslash_escapes
            || memchr::memchr(b'\\', text).is_none()
            || evidence_in(text, dialect) != Evidence::Ambiguous
        {
            return Ok(parsed);
        }
        match file.escape()? {
            Some(escape @ Escape::Character(_)) => {
                let sparks = Dialect {
                    escape,
                    ..dialect.clone()
                };
                Ok(self.record.parse(excerpt, start, &sparks, columns))
            }
            Some(_) => Ok(parsed),
            None => {
                let error = ambiguous_backslashes().with_detail(quoted_sample(text));
                Err(excerpt.error_at(start, error))
            }
        }
    }

    fn index_slow_path(
        &mut self,
        excerpt: &Excerpt,
        start: usize,
        file: &CsvFile,
        mode: Mode,
    ) -> Result<Option<usize>, TextError> {
        let dialect = &file.dialect;
        let (end, is_whole) = match self.parse(excerpt, start, file)? {
            Parsed::Incomplete => return Ok(None),
            Parsed::Nothing { end } => return Ok(Some(end)),
            Parsed::Fields { end } => (end, self.record.fields.ends.len() == self.columns),
            Parsed::OpenQuote { at } if mode == Mode::FailFast => {
                return Err(excerpt.error_at(at, open_quote()));
            }
            Parsed::OpenQuote { .. } => {
                let (line_end, end) = excerpt.line_end(start).unwrap_or_default();
                self.record
                    .split_line(&excerpt.text[start..line_end], dialect);
                (end, false)
            }
        };
        let is_text = |byte: &u8| !matches!(byte, b'\n' | b'\r');
        let len = excerpt.text[start..end]
            .iter()
            .rposition(is_text)
            .map_or(0, |last| last + 1);
        match mode {
            _ if is_whole => {}
            Mode::FailFast => return Err(self.wrong_count(excerpt, start..start + len)),
            Mode::DropMalformed => return Ok(Some(end)),
            Mode::Permissive => self.malformed.push(self.rows()),
        }
        while self.record.fields.ends.len() < self.columns {
            self.record.fields.ends.push(self.record.fields.text.len());
            self.record.fields.text.push(b',');
        }
        let (first, filled) = (
            excerpt.text.len() + self.rewritten.len(),
            self.rows() * self.columns,
        );
        self.ends
            .resize(self.ends.len().max(filled + self.columns), 0);
        for (slot, end) in self.ends[filled..][..self.columns]
            .iter_mut()
            .zip(&self.record.fields.ends)
        {
            *slot = (first + end) as u32;
        }
        self.moved.push((self.rows(), start..start + len));
        self.starts.push(first as u32);
        self.rewritten.extend_from_slice(&self.record.fields.text);
        Ok(Some(end))
    }

    fn wrong_count(&self, excerpt: &Excerpt, row: Range<usize>) -> TextError {
        let (found, expected) = (self.record.fields.ends.len(), self.columns);
        let plural = if found == 1 { "" } else { "s" };
        let error = malformed(format!("the row has {found} field{plural}, not {expected}"))
            .with_detail(quoted_sample(&excerpt.text[row.clone()]));
        let mut help = String::new();
        if excerpt.offset + (row.start as u64) < NEAR_AN_END {
            help += "check `sep`, and set `skipRows` if a title stands above the header; ";
        }
        if excerpt.is_last && ((excerpt.len - row.start) as u64) < NEAR_AN_END {
            help += "set `skipFooter` if totals or notes stand below the rows; ";
        }
        let error = error.with_help(help + Mode::HELP);
        excerpt.error_at(row.start, error)
    }
}

pub(super) fn open_quote() -> Error {
    let help = "check `quote` and `escape`, or set `quote` to '' if no field is quoted";
    malformed("a quoted field is not closed").with_help(format!("{help}; {}", Mode::HELP))
}

/// Sets each bit to the parity of the bits up to it. For a mask of quotes, that marks the bytes
/// inside quotes.
#[inline(always)]
fn prefix_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .into_iter()
        .fold(bits, |bits, shift| bits ^ bits << shift)
}

/// Marks the bytes that follow a marked byte, given the masks of this window and the previous one.
#[inline(always)]
fn after(mask: u64, previous: u64) -> u64 {
    mask << 1 | previous >> 63
}

/// Indexes records from `start`, 64 bytes at a time, and gives the start of the first record that
/// needs the slow path. That is one with an escape, a stray quote or the wrong number of fields, or
/// a line that may be blank or a comment.
#[multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
fn index_fast_path(
    index: &mut Index,
    excerpt: &Excerpt,
    mut start: usize,
    dialect: &Dialect,
) -> usize {
    let (text, columns) = (&excerpt.text[..], index.columns);
    let (separator, quote) = (dialect.separator[0], dialect.quote);
    let mut filled = index.rows() * columns;
    let mut row_end = filled + columns;
    // These masks of the previous window carry the state over from one window to the next.
    let (mut were_ends, mut were_returns) = (u64::MAX, 0);
    let (mut were_quoted, mut were_closing) = (0, 0);
    for at in (start..excerpt.len).step_by(64) {
        let window = Window::new(&text[at..]);
        let (feeds, returns) = (window.find(b'\n'), window.find(b'\r'));
        let quotes = quote.map_or(0, |quote| window.find(quote));
        let mut ends = window.find(separator) | feeds | returns;
        let mut slow_path = 0;
        if quotes | (were_quoted | were_closing) >> 63 != 0 {
            // This marks the bytes from each opening quote up to its closing one.
            let quoted = prefix_parity(quotes) ^ (were_quoted as i64 >> 63) as u64;
            let (opening, closing) = (quotes & quoted, quotes & !quoted);
            ends &= !quoted;
            slow_path = opening & !after(ends, were_ends) | after(closing, were_closing) & !ends;
            slow_path |= match dialect.escape {
                Escape::Doubled => 0,
                Escape::Character(escape) => window.find(escape) & quoted,
                Escape::Unstated => {
                    let backslashes = window.find(b'\\');
                    backslashes & quoted & ((quotes | backslashes) >> 1 | 1 << 63)
                }
            };
            (were_quoted, were_closing) = (quoted, closing);
        }
        were_ends = ends;
        ends &= !(feeds & after(returns, were_returns)) & !slow_path & slow_path.wrapping_sub(1);
        were_returns = returns;

        if index.ends.len() < filled + 64 {
            index.ends.resize((filled + 64) * 2, 0);
        }
        write_positions(ends, at as u32, &mut index.ends[filled..filled + 64]);
        let mut line_ends = ends & (feeds | returns);
        while line_ends != 0 {
            let fields = (ends & (line_ends ^ (line_ends - 1))).count_ones() as usize;
            let may_be_nothing =
                Some(text[start]) == dialect.comment || columns == 1 && text[start] <= b' ';
            if filled + fields != row_end || may_be_nothing || start >= excerpt.owned {
                return start;
            }
            index.starts.push(start as u32);
            start = after_line_end(text, at + line_ends.trailing_zeros() as usize);
            row_end += columns;
            line_ends &= line_ends - 1;
        }
        filled += ends.count_ones() as usize;
        if slow_path != 0 {
            break;
        }
    }
    start
}

/// Writes the position of each set bit, plus `first`. It fills a fixed number of slots even if
/// there are fewer bits, which saves a branch for each bit.
#[inline(always)]
fn write_positions(mut bits: u64, first: u32, out: &mut [u32]) {
    let (usual, more) = out.split_at_mut(12);
    let mut write = |slots: &mut [u32]| {
        for slot in slots {
            *slot = first + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        bits == 0
    };
    if !write(usual) {
        more.as_chunks_mut::<4>()
            .0
            .iter_mut()
            .any(|slots| write(slots));
    }
}
