//! A JSON text, checked and indexed in one pass. As in Spark, strings may have single quotes, and
//! whatever follows the first value is ignored.

use std::borrow::Cow;

use tributary_plan::text;

use crate::bind::Text;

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
    /// The token after this one and all inside it.
    next: u32,
}

/// The tokens of the last text, whose memory the next one uses again.
#[derive(Clone, Default)]
pub(super) struct Parser {
    tokens: Vec<Token>,
    /// Spark's reader of typed values takes `NaN` and `Infinity`, and refuses a line break in a
    /// string. Its other functions do the opposite.
    is_typed: bool,
    allows_leading_zeros: bool,
}

impl Parser {
    pub fn typed(allows_leading_zeros: bool) -> Self {
        Self {
            tokens: Vec::new(),
            is_typed: true,
            allows_leading_zeros,
        }
    }

    pub fn parse<'a>(&'a mut self, text: &'a [u8]) -> Option<Json<'a>> {
        self.tokens.clear();
        self.value(text, 0, 0)?;
        Some(Json {
            text,
            tokens: &self.tokens,
            index: 0,
        })
    }

    /// Returns where the value that follows `at` ends.
    fn value(&mut self, text: &[u8], at: usize, depth: usize) -> Option<usize> {
        let (start, index) = (skip_blanks(text, at), self.tokens.len());
        self.tokens.push(Token {
            kind: Kind::Null,
            start: 0,
            end: 0,
            next: 0,
        });
        let (kind, end) = match *text.get(start)? {
            b'[' | b'{' if depth == MOST_NESTED => return None,
            b'[' => (
                Kind::Array,
                self.children(text, start + 1, b']', depth + 1)?,
            ),
            b'{' => (
                Kind::Object,
                self.children(text, start + 1, b'}', depth + 1)?,
            ),
            quote @ (b'"' | b'\'') => {
                let end = string_end(text, start + 1, quote)?;
                if self.is_typed && text[start..end].iter().any(|byte| *byte < b' ') {
                    return None;
                }
                (Kind::String, end)
            }
            _ => {
                let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                let end = start + text[start..].iter().take_while(is_in_word).count();
                (self.kind_of_word(&text[start..end])?, end)
            }
        };
        self.tokens[index] = Token {
            kind,
            start: start as u32,
            end: end as u32,
            next: self.tokens.len() as u32,
        };
        Some(end)
    }

    fn kind_of_word(&self, word: &[u8]) -> Option<Kind> {
        match (word, word.strip_prefix(b"-").unwrap_or(word)) {
            (b"null", _) => Some(Kind::Null),
            (b"true" | b"false", _) => Some(Kind::Boolean),
            (b"NaN" | b"+INF" | b"-INF" | b"+Infinity", _) | (_, b"Infinity") => {
                self.is_typed.then_some(Kind::Fraction)
            }
            (_, [b'0', b'0'..=b'9', ..]) if !self.allows_leading_zeros => None,
            (_, digits @ [_, ..]) if digits.iter().all(u8::is_ascii_digit) => Some(Kind::Integer),
            (_, [b'0'..=b'9', .., b'0'..=b'9']) => text::is_decimal(word).then_some(Kind::Fraction),
            _ => None,
        }
    }

    fn children(&mut self, text: &[u8], mut at: usize, close: u8, depth: usize) -> Option<usize> {
        at = skip_blanks(text, at);
        if *text.get(at)? == close {
            return Some(at + 1);
        }
        loop {
            if close == b'}' {
                let key = self.tokens.len();
                at = skip_blanks(text, self.value(text, at, depth)?);
                (self.tokens[key].kind == Kind::String && *text.get(at)? == b':').then_some(())?;
                at += 1;
            }
            at = skip_blanks(text, self.value(text, at, depth)?) + 1;
            match *text.get(at - 1)? {
                b',' => {}
                byte => return (byte == close).then_some(at),
            }
        }
    }
}

fn skip_blanks(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = text.get(at) {
        at += 1;
    }
    at
}

fn string_end(text: &[u8], mut at: usize, quote: u8) -> Option<usize> {
    loop {
        at += memchr::memchr2(quote, b'\\', text.get(at..)?)? + 1;
        match text[at - 1..] {
            [b'\\', b'u', ..] => text
                .get(at + 1..at + 5)?
                .iter()
                .all(u8::is_ascii_hexdigit)
                .then_some(())?,
            [b'\\', escaped, ..] => br#""'\/bfnrt"#.contains(&escaped).then_some(())?,
            [b'\\'] => return None,
            _ => return Some(at),
        }
        at += 1;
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
        // Escapes are UTF-16 units, two of which may make one character.
        let (mut units, mut chars) = (Vec::new(), Text(inside).as_str().chars());
        while let Some(next) = chars.next() {
            let unit = match (next == '\\').then(|| chars.next()).flatten() {
                None => {
                    units.extend_from_slice(next.encode_utf16(&mut [0; 2]));
                    continue;
                }
                Some('u') => chars
                    .by_ref()
                    .take(4)
                    .fold(0, |unit, digit| unit * 16 + digit.to_digit(16).unwrap_or(0)),
                Some('b') => 0x08,
                Some('f') => 0x0c,
                Some('n') => 0x0a,
                Some('r') => 0x0d,
                Some('t') => 0x09,
                Some(itself) => itself.into(),
            };
            units.push(unit as u16);
        }
        String::from_utf16_lossy(&units).into_bytes().into()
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
