//! Parses one record, a byte at a time. This defines the grammar; `index` is its fast path.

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

/// Fields in a form that needs no more parsing: without escapes, and in quotes if they were.
#[derive(Default)]
pub(super) struct Record {
    /// Each field, and one byte after it.
    pub text: Vec<u8>,
    pub ends: Vec<usize>,
    /// Some field has text after its closing quote, and was taken as it stands.
    is_irregular: bool,
    /// The record made sense only with Spark's backslash before a quote.
    pub needed_backslash_escapes: bool,
}

impl Record {
    pub fn fields(&self, quote: Option<u8>) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().map(|end| end + 1));
        starts
            .zip(&self.ends)
            .map(move |(start, &end)| match &self.text[start..end] {
                [first, inside @ .., _] if Some(*first) == quote => inside,
                field => field,
            })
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
            && !self.is_irregular
            && columns.is_none_or(|columns| columns == self.ends.len())
    }

    /// Splits one line, taking no quote for a quote.
    pub fn split_line(&mut self, line: &[u8], dialect: &Dialect) {
        self.clear();
        let mut start = 0;
        for end in memchr::memmem::find_iter(line, &dialect.separator).chain([line.len()]) {
            self.push_literal(&line[start..end], dialect);
            self.end_field();
            start = end + dialect.separator.len();
        }
    }

    fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.is_irregular = false;
        self.needed_backslash_escapes = false;
    }

    fn end_field(&mut self) {
        self.ends.push(self.text.len());
        self.text.push(b',');
    }

    fn push_literal(&mut self, field: &[u8], dialect: &Dialect) {
        let wrapping = dialect.quote.filter(|quote| field.first() == Some(quote));
        self.text.extend(wrapping);
        self.text.extend_from_slice(field);
        self.text.extend(wrapping);
    }

    fn split(
        &mut self,
        excerpt: &Excerpt,
        mut at: usize,
        dialect: &Dialect,
        escape: Option<u8>,
    ) -> Parsed {
        self.clear();
        let text = &excerpt.text[..excerpt.len];
        let separator = &dialect.separator[..];
        let ends_field = |at: usize| match text.get(at) {
            None | Some(b'\n' | b'\r') => true,
            Some(&byte) => byte == separator[0] && text[at..].starts_with(separator),
        };
        let skip_blanks = |mut at: usize| {
            while !ends_field(at) && text[at] <= b' ' {
                at += 1;
            }
            at
        };
        loop {
            if dialect.trims_start {
                at = skip_blanks(at);
            }
            let (start, written) = (at, self.text.len());
            let mut is_quoted = false;
            if let Some(quote) = dialect.quote.filter(|quote| text.get(at) == Some(quote)) {
                let Some(closed) = self.push_quoted(text, at, quote, escape) else {
                    return match excerpt.is_last {
                        true => Parsed::OpenQuote { at },
                        false => Parsed::Incomplete,
                    };
                };
                at = skip_blanks(closed);
                is_quoted = ends_field(at);
                let may_be_cut = !excerpt.is_last && text.len() - at < separator.len();
                if may_be_cut {
                    return Parsed::Incomplete;
                }
                if !is_quoted && memchr::memchr2(b'\n', b'\r', &text[start..at]).is_some() {
                    return Parsed::OpenQuote { at: start };
                }
                self.is_irregular |= !is_quoted;
            }
            if !is_quoted {
                while !ends_field(at) {
                    at += 1;
                }
                self.text.truncate(written);
                let field = &text[start..at];
                self.push_literal(
                    if dialect.trims_end {
                        field.trim_ascii_end()
                    } else {
                        field
                    },
                    dialect,
                );
            }
            self.end_field();
            match text.get(at) {
                None if excerpt.is_last => return Parsed::Fields { end: at },
                None => return Parsed::Incomplete,
                Some(b'\n' | b'\r') => {
                    return Parsed::Fields {
                        end: after_line_end(&excerpt.text, at),
                    };
                }
                Some(_) => at += separator.len(),
            }
        }
    }

    /// Copies the field that opens at `at`, and gives the position after its closing quote.
    fn push_quoted(
        &mut self,
        text: &[u8],
        mut at: usize,
        quote: u8,
        escape: Option<u8>,
    ) -> Option<usize> {
        self.text.push(quote);
        at += 1;
        loop {
            let found = at + memchr::memchr2(quote, escape.unwrap_or(quote), &text[at..])?;
            self.text.extend_from_slice(&text[at..found]);
            match (text[found], text.get(found + 1)) {
                (first, Some(&next)) if next == quote || next == first => {
                    self.text.push(next);
                    at = found + 2;
                }
                (byte, _) => {
                    self.text.push(byte);
                    at = found + 1;
                    if byte == quote {
                        return Some(at);
                    }
                }
            }
        }
    }
}
