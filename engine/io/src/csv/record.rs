//! Reads one record of a file: skips blank lines and comments, and decides what a backslash before
//! a quote means. `index` is the fast path for ordinary records.

use tributary_plan::text::csv::{Fields, Source, Split, Syntax};

use super::dialect::{Dialect, Escape};
use crate::text::{Excerpt, after_line_end};

/// How far a reading by RFC 4180 is followed when a backslash would have closed the record.
const LONGEST_DOUBT: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parsed {
    /// The next record starts at `end`.
    Fields { end: usize },
    /// A blank line or a comment.
    Nothing { end: usize },
    /// The excerpt ends too soon to tell.
    Incomplete,
    /// The quote at `at` is never closed, or only in the middle of a later line.
    OpenQuote { at: usize },
}

#[derive(Default)]
pub(super) struct Record {
    pub fields: Fields,
    /// The record made sense only with Spark's backslash before a quote.
    pub needed_backslash_escapes: bool,
}

impl Record {
    pub fn fields(&self, quote: Option<u8>) -> impl Iterator<Item = &[u8]> {
        self.fields.values(quote)
    }

    /// `columns`, if known, helps to tell what a backslash before a quote means.
    pub fn parse(
        &mut self,
        excerpt: &Excerpt,
        start: usize,
        dialect: &Dialect,
        columns: Option<usize>,
    ) -> Parsed {
        let Some((line_end, end)) = excerpt.line_end(start) else {
            return Parsed::Incomplete;
        };
        let line = &excerpt.text[start..line_end];
        let is_blank = line.iter().all(|byte| matches!(byte, b' ' | b'\t' | 0x1a));
        let is_comment = dialect.comment.is_some() && line.first().copied() == dialect.comment;
        if is_blank && !dialect.keeps_blank_lines || is_comment {
            return Parsed::Nothing { end };
        }
        if let Escape::Character(escape) = dialect.escape {
            return self.split(excerpt, start, dialect, Some(escape));
        }
        let standard = self.split(excerpt, start, dialect, None);
        let is_in_doubt = standard == Parsed::Incomplete && excerpt.len - start < LONGEST_DOUBT;
        if dialect.escape == Escape::Doubled || self.is_sound(standard, columns) || is_in_doubt {
            return standard;
        }
        let mut escaped = Self::default();
        let sparks = escaped.split(excerpt, start, dialect, Some(b'\\'));
        if escaped.is_sound(sparks, columns) || sparks == Parsed::Incomplete {
            *self = escaped;
            self.needed_backslash_escapes = true;
            return sparks;
        }
        standard
    }

    fn is_sound(&self, parsed: Parsed, columns: Option<usize>) -> bool {
        matches!(parsed, Parsed::Fields { .. })
            && !self.fields.is_irregular
            && columns.is_none_or(|columns| columns == self.fields.ends.len())
    }

    /// Splits one line, taking no quote for a quote.
    pub fn split_line(&mut self, line: &[u8], dialect: &Dialect) {
        self.needed_backslash_escapes = false;
        self.fields
            .split_line(line, &dialect.separator, dialect.quote);
    }

    fn split(
        &mut self,
        excerpt: &Excerpt,
        start: usize,
        dialect: &Dialect,
        escape: Option<u8>,
    ) -> Parsed {
        self.needed_backslash_escapes = false;
        let syntax = Syntax {
            source: match excerpt.is_last {
                true => Source::EndOfFile,
                false => Source::MiddleOfFile,
            },
            separator: &dialect.separator,
            quote: dialect.quote,
            escape,
            trims_start: dialect.trims_start,
            trims_end: dialect.trims_end,
        };
        match self
            .fields
            .split(&excerpt.text[..excerpt.len], start, &syntax)
        {
            Split::Ended { at } if at == excerpt.len => Parsed::Fields { end: at },
            Split::Ended { at } => Parsed::Fields {
                end: after_line_end(&excerpt.text, at),
            },
            Split::Incomplete => Parsed::Incomplete,
            Split::OpenQuote { at } => Parsed::OpenQuote { at },
        }
    }
}
