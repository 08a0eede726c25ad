//! Tells what two backslashes inside quotes mean in a file that comes with no `escape` option.
//!
//! By RFC 4180 they are two. Spark's writer escapes with a backslash by default, and so doubles each
//! one inside quotes. Other fields of the same file usually show which of the two wrote it.

use tributary_plan::{Error, Flow, Result};

use super::CsvFile;
use super::dialect::{Dialect, Escape};
use super::record::{Parsed, Record};
use crate::text::LONGEST_RECORD;

/// What a record shows, if it is sound by RFC 4180.
#[derive(PartialEq)]
pub(super) enum Evidence {
    Nothing,
    /// Two backslashes inside quotes, and nothing that tells what they mean.
    Ambiguous,
    /// A doubled quote or a lone backslash inside quotes, which Spark would have escaped.
    NoEscapes,
}

pub(super) fn evidence_in(record: &[u8], dialect: &Dialect) -> Evidence {
    let (mut found, mut is_quoted, mut at) = (Evidence::Nothing, false, 0);
    let is_quote = |at: usize| dialect.quote.is_some() && record.get(at).copied() == dialect.quote;
    while at < record.len() {
        if !is_quoted {
            is_quoted = is_quote(at) && {
                let before = &record[..at];
                let trimmed = before.trim_ascii_end();
                trimmed.is_empty()
                    || before.ends_with(&dialect.separator)
                    || trimmed.ends_with(&dialect.separator)
            };
        } else if record[at..].starts_with(br"\\") {
            found = Evidence::Ambiguous;
            at += 1;
        } else if record[at] == b'\\' || is_quote(at) && is_quote(at + 1) {
            return Evidence::NoEscapes;
        } else if is_quote(at) {
            is_quoted = false;
        }
        at += 1;
    }
    found
}

/// Reads the file up to the first record that tells how it escapes. `None` if none does.
pub(super) fn find_escape(file: &CsvFile) -> Result<Option<Escape>> {
    let (mut record, mut escape) = (Record::default(), None);
    let read = (file.text).read(file.data_start..u64::MAX, LONGEST_RECORD, |excerpt| {
        let mut at = 0;
        while at < excerpt.len {
            let end = match record.parse(&excerpt, at, &file.dialect, Some(file.width)) {
                Parsed::Incomplete => break,
                Parsed::Nothing { end } => end,
                Parsed::OpenQuote { .. } => excerpt.line_end(at).map_or(excerpt.len, |it| it.1),
                Parsed::Fields { end } => {
                    if record.needed_backslash_escapes {
                        escape = Some(Escape::Character(b'\\'));
                    } else if evidence_in(&excerpt.text[at..end], &file.dialect)
                        == Evidence::NoEscapes
                    {
                        escape = Some(Escape::Doubled);
                    }
                    end
                }
            };
            if escape.is_some() {
                return Ok((end, Flow::Stop));
            }
            at = end;
        }
        Ok((at, Flow::Continue))
    });
    read.map(drop).map_err(|failure| failure.error)?;
    let is_ours = is_named_as_ours(&file.text.file.location.name());
    Ok(escape.or(is_ours.then_some(Escape::Doubled)))
}

/// We name a file `part-NUMBER-UUID`, with a UUID of version 7. Spark's have version 4.
fn is_named_as_ours(name: &str) -> bool {
    let id = name
        .strip_prefix("part-")
        .and_then(|rest| rest.split('.').next()?.split_once('-'));
    id.and_then(|(_, id)| uuid::Uuid::try_parse(id).ok())
        .is_some_and(|id| id.get_version_num() == 7)
}

/// The error for a file in which nothing tells what two backslashes mean.
pub fn ambiguous_backslashes() -> Error {
    Error::plain("two backslashes inside quotes may stand for one, as Spark writes it, or for two")
        .with_help(
            "in the options of a view or a job, set `escape` to a backslash if Spark wrote the \
             file with its default, or to the quote character to keep both",
        )
}
