//! The top of a file: lines to skip, and the header.

use tributary_plan::{Error, Flow, HashMap, HashSet, Result};

use super::ReadOptions;
use super::index::open_quote;
use super::record::{Parsed, Record};
use crate::text::{LONGEST_RECORD, Mode, TextFile, quoted_sample};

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

    /// Spark's names: `_c0` for none, and its position after a name that comes twice. Where the
    /// header has such a name of its own, the made one gets an underscore too.
    pub fn names(&self, has_header: bool) -> Vec<String> {
        let written = self.first_record.iter().enumerate();
        if !has_header {
            return written
                .map(|(position, _)| format!("_c{position}"))
                .collect();
        }
        let mut uses: HashMap<String, usize> = HashMap::default();
        for name in &self.first_record {
            *uses.entry(name.to_lowercase()).or_default() += 1;
        }
        let unique = uses.iter().filter(|(_, uses)| **uses == 1);
        let mut taken: HashSet<String> = unique.map(|(name, _)| name.clone()).collect();
        let name = |(position, name): (usize, &String)| {
            let mut made = match uses[&name.to_lowercase()] {
                _ if name.is_empty() => format!("_c{position}"),
                1 => return name.clone(),
                _ => format!("{name}{position}"),
            };
            while !taken.insert(made.to_lowercase()) {
                made.push('_');
            }
            made
        };
        written.map(name).collect()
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
