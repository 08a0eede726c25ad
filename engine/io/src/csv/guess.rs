//! The options for a file that comes with none, going by its first rows.

use tributary_plan::{Result, Settings};

use super::dialect::Dialect;
use super::record::{Parsed, Record};
use super::spelling::{Row, Sample};
use crate::files::DataFile;
use crate::text::{Excerpt, TextFile};
use crate::{OptionReader, Options};

const SEPARATORS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: usize = 64 << 10;
const RECORDS_FOR_A_SEPARATOR: usize = 50;

pub(crate) fn guess_options(file: &DataFile, settings: &Settings) -> Result<Options> {
    let text = TextFile::new(file, None, settings)?;
    let head = text.excerpt(text.start, SAMPLE_BYTES)?;
    let mut options = Options::from_iter([("header", "true"), ("inferSchema", "true")]);
    let (separator, skipped_rows) = match head.text[..] {
        // Excel's way to name it.
        [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] => {
            options.set("skipRows", "1");
            (separator, 1)
        }
        _ => {
            let candidates = SEPARATORS.into_iter().rev();
            let best = candidates.max_by_key(|&it| fitness(&head, it));
            (best.unwrap_or(b','), 0)
        }
    };
    options.set("sep", char::from(separator));
    set_trimming(&head, separator, &mut options);

    let dialect = Dialect::read(&mut OptionReader::new(&options))?;
    let mut rows = records(&head, &dialect).skip(skipped_rows);
    if let Some(header) = rows.next() {
        let sample = Sample::new(file, header, rows.collect(), settings);
        sample.guess_spellings(separator, &mut options)?;
        sample.warn_of_doubtful_rows(&options)?;
        let tail = text.tail(SAMPLE_BYTES)?;
        if let Some(last) = tail.and_then(|tail| records(&tail, &dialect).last()) {
            sample.warn_of_totals(&last);
        }
    }
    Ok(options)
}

/// For a file that is typed as `id, name`, or aligned as `id | name`.
fn set_trimming(head: &Excerpt, separator: u8, options: &mut Options) {
    let header = &head.text[..head.line_end(0).map_or(0, |(end, _)| end)];
    let separators = || memchr::memchr_iter(separator, header);
    let is_padded =
        |is_space: &dyn Fn(usize) -> bool| separators().count() > 0 && separators().all(is_space);
    if is_padded(&|at| header[at + 1..].starts_with(b" ")) {
        options.set("ignoreLeadingWhiteSpace", "true");
    }
    if is_padded(&|at| header[..at].ends_with(b" ")) {
        options.set("ignoreTrailingWhiteSpace", "true");
    }
}

/// The fields of each whole record.
fn records(head: &Excerpt, dialect: &Dialect) -> impl Iterator<Item = Row> {
    let (mut record, mut at) = (Record::default(), 0);
    std::iter::from_fn(move || {
        while at < head.len {
            match record.parse(head, at, dialect, None) {
                Parsed::Fields { end } => {
                    at = end;
                    return Some(record.fields(dialect.quote).map(Vec::from).collect());
                }
                Parsed::Nothing { end } => at = end,
                Parsed::Incomplete | Parsed::OpenQuote { .. } => break,
            }
        }
        None
    })
}

/// Greater for a separator that splits the header, and that gives many records one width.
fn fitness(head: &Excerpt, separator: u8) -> (bool, usize, usize) {
    let dialect = Dialect {
        separator: vec![separator],
        ..Dialect::default()
    };
    let records = records(head, &dialect).take(RECORDS_FOR_A_SEPARATOR);
    let widths: Vec<usize> = records.map(|fields| fields.len()).collect();
    let count = |width: usize| widths.iter().filter(|&&other| other == width).count();
    if let Some(&header @ 2..) = widths.first() {
        return (true, count(header), header);
    }
    // Below a title, the right separator leads to the error that names `skipRows`.
    let below_title = widths
        .iter()
        .filter(|&&width| width > 1 && count(width) * 2 > widths.len());
    below_title
        .map(|&width| (false, count(width), width))
        .max()
        .unwrap_or_default()
}
