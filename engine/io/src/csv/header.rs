//! The top of a file: lines to skip, the header, and the separator that it suggests.

use tributary_plan::{Error, Flow, HashMap, Result, Settings};

use super::ReadOptions;
use super::dialect::Dialect;
use super::index::open_quote;
use super::record::{Parsed, Record};
use crate::Options;
use crate::files::DataFile;
use crate::text::{Excerpt, LONGEST_RECORD, Mode, TextFile, quoted_sample};

const SEPARATORS: [u8; 4] = *b",;\t|";
const SAMPLE_BYTES: usize = 64 << 10;
const SAMPLE_RECORDS: usize = 50;

pub(super) struct Top {
    /// The fields of the first record, be it a header or not. There are none in a blank file.
    pub first_record: Vec<String>,
    /// Where the data starts.
    pub data_start: u64,
}

impl Top {
    pub fn read(file: &TextFile, options: &ReadOptions) -> Result<Self> {
        let (mut lines_to_skip, mut record) = (options.skipped_lines, Record::default());
        let mut first_record = Vec::new();
        let dialect = &options.dialect;
        let read = file.read(file.start..u64::MAX, LONGEST_RECORD, |excerpt| {
            let mut at = 0;
            while at < excerpt.len {
                let parsed = match excerpt.line_end(at) {
                    Some((_, end)) if lines_to_skip > 0 => Parsed::Nothing { end },
                    _ => record.parse(&excerpt, at, dialect, None),
                };
                let end = match parsed {
                    Parsed::Incomplete => break,
                    Parsed::Nothing { end } => {
                        (at, lines_to_skip) = (end, lines_to_skip.saturating_sub(1));
                        continue;
                    }
                    Parsed::OpenQuote { at } if options.mode == Mode::FailFast => {
                        return Err(excerpt.fault(at, open_quote()));
                    }
                    Parsed::OpenQuote { .. } => {
                        let (line_end, end) = excerpt.line_end(at).unwrap_or_default();
                        record.split_line(&excerpt.text[at..line_end], dialect);
                        end
                    }
                    Parsed::Fields { end } => end,
                };
                excerpt.check_encoding(at..end)?;
                let fields = record.fields(dialect.quote);
                first_record = fields
                    .map(|it| String::from_utf8_lossy(it).into_owned())
                    .collect();
                if !options.has_header {
                    return Ok((at, Flow::Stop));
                }
                check_header(&first_record, &excerpt.text[at..end])
                    .map_err(|it| excerpt.fault(at, it))?;
                return Ok((end, Flow::Stop));
            }
            Ok((at, Flow::Continue))
        });
        let (data_start, _) = read.map_err(|fault| file.locate(fault))?;
        Ok(Self {
            first_record,
            data_start,
        })
    }

    /// Spark's names: `_c0` for none, and its position after a name that comes twice.
    pub fn names(&self, has_header: bool) -> Vec<String> {
        let mut uses: HashMap<String, usize> = HashMap::default();
        for name in &self.first_record {
            *uses.entry(name.to_lowercase()).or_default() += 1;
        }
        let name = |(position, name): (usize, &String)| match uses[&name.to_lowercase()] {
            _ if !has_header || name.is_empty() => format!("_c{position}"),
            1 => name.clone(),
            _ => format!("{name}{position}"),
        };
        self.first_record.iter().enumerate().map(name).collect()
    }
}

/// A spreadsheet pads a title, or an empty row, with separators up to the table's width.
fn check_header(names: &[String], line: &[u8]) -> Result<()> {
    if line.contains(&0) {
        let error = Error::plain("the header has NUL bytes, as UTF-16 text has");
        return Err(error.with_help("set the option `encoding`, such as UTF-16LE"));
    }
    let named = names.iter().filter(|name| !name.is_empty()).count();
    if names.len() >= 2 + named && named <= 1 {
        return Err(Error::plain("the header names hardly any of its columns")
            .with_detail(quoted_sample(line))
            .with_help("set `skipRows` if a title stands above the header"));
    }
    Ok(())
}

/// The options for a file that comes with none.
pub(crate) fn guess_options(file: &DataFile, settings: &Settings) -> Result<Options> {
    let file = TextFile::new(file, None, settings)?;
    let sample = file.excerpt(file.start, SAMPLE_BYTES)?;
    let mut options = Options::from_iter([("header", "true"), ("inferSchema", "true")]);
    let separator = match sample.text[..] {
        // Excel's way to name it.
        [b's', b'e', b'p', b'=', separator, b'\r' | b'\n', ..] => {
            options.set("skipRows", "1");
            separator
        }
        _ => {
            let best = SEPARATORS
                .into_iter()
                .rev()
                .max_by_key(|&it| fitness(&sample, it));
            best.unwrap_or(b',')
        }
    };
    options.set("sep", char::from(separator));
    // Typed as `id, name`, or aligned as `id | name`.
    let header = &sample.text[..sample.line_end(0).map_or(0, |(end, _)| end)];
    let separators = || memchr::memchr_iter(separator, header);
    let is_padded =
        |is_space: &dyn Fn(usize) -> bool| separators().count() > 0 && separators().all(is_space);
    if is_padded(&|at| header[at + 1..].starts_with(b" ")) {
        options.set("ignoreLeadingWhiteSpace", "true");
    }
    if is_padded(&|at| header[..at].ends_with(b" ")) {
        options.set("ignoreTrailingWhiteSpace", "true");
    }
    Ok(options)
}

/// Greater for a separator that splits the header, and that gives many records one width.
fn fitness(sample: &Excerpt, separator: u8) -> (bool, usize, usize) {
    let dialect = Dialect {
        separator: vec![separator],
        ..Dialect::default()
    };
    let (mut record, mut widths, mut at) = (Record::default(), Vec::new(), 0);
    while at < sample.len && widths.len() < SAMPLE_RECORDS {
        match record.parse(sample, at, &dialect, None) {
            Parsed::Fields { end } => {
                widths.push(record.ends.len());
                at = end;
            }
            Parsed::Nothing { end } => at = end,
            Parsed::Incomplete | Parsed::OpenQuote { .. } => break,
        }
    }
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
