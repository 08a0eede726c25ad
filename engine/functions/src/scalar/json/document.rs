//! A JSON text, checked and indexed in one pass. As in Spark, strings may have single quotes, and
//! whatever follows the first value is ignored.

use std::borrow::Cow;

use tributary_plan::text;
use tributary_plan::text::json::{self, Cursor, RawControls};

/// Arrays and objects nest no deeper than this.
const MOST_NESTED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Null,
    Boolean,
    Integer,
    Fraction,
    String,
    Array,
    Object,
}

#[derive(Clone, Copy)]
struct Token {
    kind: Kind,
    start: u32,
    end: u32,
    /// The index of the next token that is not inside this one.
    next: u32,
}

/// Holds the tokens of the last text, so that the next text can use their memory again.
#[derive(Clone, Default)]
pub(super) struct Parser {
    tokens: Vec<Token>,
    /// A copy of the text, with the padding that the tokenizer needs.
    padded: Vec<u8>,
    /// Spark's reader of typed values takes `NaN` and `Infinity`, and refuses a line break in a
    /// string. Its other functions do the opposite.
    is_typed: bool,
    allows_leading_zeros: bool,
}

impl Parser {
    pub fn typed(allows_leading_zeros: bool) -> Self {
        Self {
            is_typed: true,
            allows_leading_zeros,
            ..Self::default()
        }
    }

    pub fn parse<'a>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        self.tokens.clear();
        let mut padded = std::mem::take(&mut self.padded);
        padded.clear();
        padded.extend_from_slice(text);
        // The tokenizer takes a word that runs into the padding for one that is cut short.
        padded.push(b' ');
        padded.extend([0; json::PADDING]);
        let raw_controls = match self.is_typed {
            true => RawControls::None,
            false => RawControls::All,
        };
        let parsed = self.value(&mut Cursor::with_rules(&padded, MOST_NESTED, raw_controls));
        self.padded = padded;
        parsed?;
        Some(Json {
            text,
            tokens: &self.tokens,
            index: 0,
        })
    }

    /// Adds the tokens of the value at the cursor.
    fn value(&mut self, cursor: &mut Cursor) -> Option<()> {
        let (first, start, index) = (cursor.peek(), cursor.at, self.tokens.len());
        self.tokens.push(Token {
            kind: Kind::Null,
            start: 0,
            end: 0,
            next: 0,
        });
        let kind = match first {
            b'[' => self.children(cursor, b']').map(|()| Kind::Array)?,
            b'{' => self.children(cursor, b'}').map(|()| Kind::Object)?,
            b'"' | b'\'' => cursor.string().map(|_| Kind::String).ok()?,
            _ => {
                let word = cursor.word().ok()?;
                self.kind_of_word(&cursor.text[word])?
            }
        };
        self.tokens[index] = Token {
            kind,
            start: start as u32,
            end: cursor.at as u32,
            next: self.tokens.len() as u32,
        };
        Some(())
    }

    fn kind_of_word(&self, word: &[u8]) -> Option<Kind> {
        match (word, word.strip_prefix(b"-").unwrap_or(word)) {
            (b"null", _) => Some(Kind::Null),
            (b"true" | b"false", _) => Some(Kind::Boolean),
            _ if json::is_non_finite(word) => self.is_typed.then_some(Kind::Fraction),
            (_, [b'0', b'0'..=b'9', ..]) if !self.allows_leading_zeros => None,
            (_, digits @ [_, ..]) if digits.iter().all(u8::is_ascii_digit) => Some(Kind::Integer),
            (_, [b'0'..=b'9', .., b'0'..=b'9']) => text::is_decimal(word).then_some(Kind::Fraction),
            _ => None,
        }
    }

    fn children(&mut self, cursor: &mut Cursor, closer: u8) -> Option<()> {
        let mut has_more = cursor.open(closer).ok()?;
        while has_more {
            if closer == b'}' {
                let key = cursor.key().ok()?;
                self.tokens.push(Token {
                    kind: Kind::String,
                    start: (key.start - 1) as u32,
                    end: (key.start + key.len + 1) as u32,
                    next: self.tokens.len() as u32 + 1,
                });
            }
            self.value(cursor)?;
            has_more = cursor.more(closer).ok()?;
        }
        Some(())
    }
}

/// One value in a parsed text.
#[derive(Clone, Copy)]
pub(super) struct Json<'a> {
    text: &'a [u8],
    tokens: &'a [Token],
    index: usize,
}

impl<'a> Json<'a> {
    pub fn kind(self) -> Kind {
        self.tokens[self.index].kind
    }

    /// The value as it was written.
    pub fn source(self) -> &'a [u8] {
        let Token { start, end, .. } = self.tokens[self.index];
        &self.text[start as usize..end as usize]
    }

    /// An array's elements, or an object's keys and values in turn.
    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let after = move |index: &usize| Some(self.tokens.get(*index)?.next as usize);
        let end = self.tokens[self.index].next as usize;
        let indexes = std::iter::successors(Some(self.index + 1), after);
        indexes
            .take_while(move |index| *index < end)
            .map(move |index| Self { index, ..self })
    }

    /// An object's keys with their values.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Self)> {
        let keys = self
            .children()
            .step_by(2)
            .take_while(move |_| self.kind() == Kind::Object);
        keys.map(move |key| {
            (
                key.string(),
                Self {
                    index: key.index + 1,
                    ..self
                },
            )
        })
    }

    /// A string's characters.
    pub fn string(self) -> Cow<'a, [u8]> {
        let quoted = self.source();
        let inside = &quoted[1..quoted.len() - 1];
        if !inside.contains(&b'\\') {
            return inside.into();
        }
        let mut unescaped = Vec::with_capacity(inside.len());
        json::unescape(inside, &mut unescaped);
        unescaped.into()
    }

    /// Writes the value without blanks, and a fraction as Java prints the double.
    pub fn write(self, out: &mut Vec<u8>) {
        let (open, close, separators) = match self.kind() {
            Kind::Array => (b'[', b']', b",,"),
            Kind::Object => (b'{', b'}', b",:"),
            Kind::String => return write_string(out, &self.string()),
            Kind::Fraction => {
                return write_double(out, text::parse_double(self.source()).unwrap_or(f64::NAN));
            }
            Kind::Integer if self.source() == b"-0" => return out.push(b'0'),
            _ => return out.extend(self.source()),
        };
        out.push(open);
        for (index, child) in self.children().enumerate() {
            out.extend((index > 0).then_some(separators[index % 2]));
            child.write(out);
        }
        out.push(close);
    }

    /// As [`Json::write`], but a string without quotes or escapes.
    pub fn write_bare(self, out: &mut Vec<u8>) {
        match self.kind() {
            Kind::String => out.extend_from_slice(&self.string()),
            _ => self.write(out),
        }
    }
}

fn write_double(out: &mut Vec<u8>, number: f64) {
    let quote = (!number.is_finite()).then_some(b'"');
    out.extend(quote);
    text::write_double(out, number);
    out.extend(quote);
}

pub(super) fn write_string(out: &mut Vec<u8>, text: &[u8]) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            0x08..=0x0d if byte != 0x0b => out.extend([b'\\', b"btn fr"[usize::from(byte - 0x08)]]),
            ..b' ' => out.extend(format!("\\u{byte:04X}").as_bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}
