//! Splits one CSV record into its fields, a byte at a time. This is the grammar of the file reader,
//! which has a faster path for ordinary records, and of `from_csv`.

/// What the text that holds the record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A part of a file, after which more follows.
    MiddleOfFile,
    EndOfFile,
    /// One value, read as Spark's `from_csv` reads it: a line break is an ordinary character, a
    /// quote that is never closed takes the rest, and only the escape character escapes a quote.
    String,
}

#[derive(Clone, Copy, Debug)]
pub struct Syntax<'a> {
    pub source: Source,
    /// Never empty.
    pub separator: &'a [u8],
    pub quote: Option<u8>,
    /// In a file, a doubled quote is understood too.
    pub escape: Option<u8>,
    pub trims_start: bool,
    pub trims_end: bool,
}

/// How the splitting of a record ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// The record is whole. `at` is the position of its line break, or the end of the text.
    Ended { at: usize },
    /// The text ends too soon to tell.
    Incomplete,
    /// The quote at `at` is never closed, or only in the middle of a later line.
    OpenQuote { at: usize },
}

/// Fields in a form that needs no more parsing: without escapes, and in quotes if they were.
#[derive(Clone, Default)]
pub struct Fields {
    /// Each field, and one byte after it.
    pub text: Vec<u8>,
    pub ends: Vec<usize>,
    /// Some field has text after its closing quote, and was taken as it stands.
    pub is_irregular: bool,
}

impl Fields {
    /// The value of each field, without its quotes.
    pub fn values(&self, quote: Option<u8>) -> impl Iterator<Item = &[u8]> {
        let starts = [0].into_iter().chain(self.ends.iter().map(|end| end + 1));
        starts
            .zip(&self.ends)
            .map(move |(start, &end)| match &self.text[start..end] {
                [first, inside @ .., _] if Some(*first) == quote => inside,
                field => field,
            })
    }

    /// Splits one line at every separator, and takes quotes for ordinary characters.
    pub fn split_line(&mut self, line: &[u8], separator: &[u8], quote: Option<u8>) {
        self.clear();
        let mut start = 0;
        for end in memchr::memmem::find_iter(line, separator).chain([line.len()]) {
            self.push_literal(&line[start..end], quote);
            self.end_field();
            start = end + separator.len();
        }
    }

    /// Splits the record that starts at `at`.
    #[inline]
    pub fn split(&mut self, text: &[u8], mut at: usize, syntax: &Syntax) -> Split {
        self.clear();
        let separator = syntax.separator;
        let is_file = syntax.source != Source::String;
        let more_follows = syntax.source == Source::MiddleOfFile;
        let ends_field = |at: usize| match text.get(at) {
            None => true,
            Some(b'\n' | b'\r') if is_file => true,
            Some(&byte) => byte == separator[0] && text[at..].starts_with(separator),
        };
        let skip_blanks = |mut at: usize| {
            while !ends_field(at) && text[at] <= b' ' {
                at += 1;
            }
            at
        };
        loop {
            if syntax.trims_start {
                at = skip_blanks(at);
            }
            let (start, written) = (at, self.text.len());
            let mut is_quoted = false;
            if let Some(quote) = syntax.quote.filter(|quote| text.get(at) == Some(quote)) {
                let Some(closed) = self.push_quoted(text, at, quote, syntax) else {
                    return match more_follows {
                        true => Split::Incomplete,
                        false => Split::OpenQuote { at },
                    };
                };
                at = skip_blanks(closed);
                is_quoted = ends_field(at);
                if more_follows && text.len() - at < separator.len() {
                    return Split::Incomplete;
                }
                let spans_lines = || memchr::memchr2(b'\n', b'\r', &text[start..at]).is_some();
                if !is_quoted && is_file && spans_lines() {
                    return Split::OpenQuote { at: start };
                }
                self.is_irregular |= !is_quoted;
            }
            if !is_quoted {
                while !ends_field(at) {
                    at += 1;
                }
                self.text.truncate(written);
                let field = match syntax.trims_end {
                    true => text[start..at].trim_ascii_end(),
                    false => &text[start..at],
                };
                self.push_literal(field, syntax.quote);
            }
            self.end_field();
            match text.get(at) {
                None if more_follows => return Split::Incomplete,
                None => return Split::Ended { at },
                Some(b'\n' | b'\r') if is_file => return Split::Ended { at },
                Some(_) => at += separator.len(),
            }
        }
    }

    #[inline]
    fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.is_irregular = false;
    }

    #[inline]
    fn end_field(&mut self) {
        self.ends.push(self.text.len());
        self.text.push(b',');
    }

    /// Adds a field as it stands. One that starts with a quote is put in quotes, so that it keeps it.
    #[inline]
    fn push_literal(&mut self, field: &[u8], quote: Option<u8>) {
        let wrapping = quote.filter(|quote| field.first() == Some(quote));
        self.text.extend(wrapping);
        self.text.extend_from_slice(field);
        self.text.extend(wrapping);
    }

    /// Copies the field that opens at `at`, and gives the position after its closing quote.
    #[inline]
    fn push_quoted(
        &mut self,
        text: &[u8],
        mut at: usize,
        quote: u8,
        syntax: &Syntax,
    ) -> Option<usize> {
        let escape = syntax.escape;
        self.text.push(quote);
        at += 1;
        loop {
            let Some(found) = memchr::memchr2(quote, escape.unwrap_or(quote), &text[at..]) else {
                if syntax.source != Source::String {
                    return None;
                }
                self.text.extend_from_slice(&text[at..]);
                self.text.push(quote);
                return Some(text.len());
            };
            let found = at + found;
            let can_escape = syntax.source != Source::String || Some(text[found]) == escape;
            self.text.extend_from_slice(&text[at..found]);
            match (text[found], text.get(found + 1)) {
                (first, Some(&next)) if can_escape && (next == quote || next == first) => {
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
