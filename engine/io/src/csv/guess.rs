//! Guesses the options of a CSV file that comes with none, as under `--table`, from its first rows.

use tributary_plan::{Result, Settings};

use super::dialect::Dialect;
use super::sample::{Row, SAMPLE_BYTES, cell, is_typed, rows};
use super::value_formats::Sample;
use crate::files::DataFile;
use crate::options::{OptionReader, Options};
use crate::text::{Excerpt, TextFile};
use crate::values::ValueFormat;

const SEPARATORS: [u8; 4] = *b",;\t|";
const RECORDS_FOR_A_SEPARATOR: usize = 50;

pub(crate) fn guess_options(file: &DataFile, settings: &Settings) -> Result<Options> {
    let text = TextFile::new(file, None, settings)?;
    let head = text.excerpt(text.start, SAMPLE_BYTES)?;
    let mut options = Options::from_iter([("header", "true"), ("inferSchema", "true")]);
    let (separator, skipped_rows) = match head.text[..] {
        // Excel names the separator in a first line such as `sep=;`.
        [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] => {
            options.set("skipRows", "1");
            (separator, 1)
        }
        _ => (guess_separator(&head, settings), 0),
    };
    options.set("sep", char::from(separator));
    set_trimming(&head, separator, &mut options);

    let dialect = Dialect::read(&mut OptionReader::new(&options))?;
    let mut rows = rows(&head, 0, &dialect).skip(skipped_rows);
    if let Some(header) = rows.next() {
        let sample = Sample::new(file, header, rows.collect(), settings);
        sample.guess_value_formats(separator, &mut options)?;
        sample.check_has_header(&options)?;
        sample.warn_of_empty_rows();
    }
    Ok(options)
}

/// Turns trimming on if the header has spaces around all its separators, as in `id, name` or `id |
/// name`.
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

fn guess_separator(head: &Excerpt, settings: &Settings) -> u8 {
    let candidates = SEPARATORS.into_iter().rev();
    let best = candidates.max_by_key(|&separator| fitness(&split_by(head, separator)));
    let best = best.unwrap_or(b',');
    let rows = split_by(head, best);
    let splits_first_line = rows.first().is_some_and(|first| first.len() > 1);
    match splits_first_line || is_table_below_title(&rows, best, settings) {
        true => best,
        false => b',',
    }
}

/// Whether lines that a separator splits are a table below a title. Otherwise they are the values
/// of one column, such as `Drama|Crime`, and the first line is its name.
fn is_table_below_title(rows: &[Row], separator: u8, settings: &Settings) -> bool {
    let title_lines = rows.iter().take_while(|row| row.len() == 1).count();
    let [header, body @ ..] = &rows[title_lines..] else {
        return false;
    };
    let format = ValueFormat::plain(settings);
    let names_typed_column = |column| {
        let mut values = body.iter().map(|row| cell(row, column));
        !is_typed(cell(header, column), &format) && values.any(|it| is_typed(it, &format))
    };
    let is_sentence = rows[0][0].contains(&b' ') && separator != b'|';
    let is_regular = body.iter().all(|row| row.len() == header.len());
    separator == b'\t' || (0..header.len()).any(names_typed_column) || is_sentence && is_regular
}

fn split_by(head: &Excerpt, separator: u8) -> Vec<Row> {
    let dialect = Dialect {
        separator: vec![separator],
        ..Dialect::default()
    };
    rows(head, 0, &dialect)
        .take(RECORDS_FOR_A_SEPARATOR)
        .collect()
}

/// Scores a separator by the `rows` that it gives. The score is higher if it splits the header, and
/// then if many records have the same width.
fn fitness(rows: &[Row]) -> (bool, usize, usize) {
    let widths: Vec<usize> = rows.iter().map(Vec::len).collect();
    let count = |width: usize| widths.iter().filter(|&&other| other == width).count();
    if let Some(&header @ 2..) = widths.first() {
        return (true, count(header), header);
    }
    // The first line may be a title. Choosing the table's separator then leads to the error that
    // names `skipRows`.
    let below_title = widths
        .iter()
        .filter(|&&width| width > 1 && count(width) * 2 > widths.len());
    below_title
        .map(|&width| (false, count(width), width))
        .max()
        .unwrap_or_default()
}
