//! Cuts SQL text into tokens, and pairs their parentheses.

use std::ops::Range;
use std::sync::Arc;

use tributary_plan::{Error, Origin, Result, SourceText};

use crate::ast::Constant;
use crate::limits::{MAX_NESTING, exceeded};

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub kind: TokenKind,
    pub range: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TokenKind {
    /// A keyword or a name: which one depends on where it stands.
    Word,
    /// A name in backticks, or the parts of the name in `IDENTIFIER('...')`.
    Quoted(Vec<String>),
    String(String),
    /// An `IDENTIFIER(...)` whose argument has not been computed yet.
    UnresolvedName,
    /// A parameter marker with its value, unless that is a string.
    Constant(Box<Constant>),
    Number,
    Symbol,
    /// `(`, with the position of the token that closes it.
    Open(Option<usize>),
    End,
}

/// The symbols of several characters. Longer ones come first, so that they win over their prefixes.
const LONG_SYMBOLS: [&str; 16] = [
    "<=>", ">>>", "<=", ">=", "<>", "!=", "==", "!<", "!>", "||", "->", "=>", "::", "<<", ">>",
    "|>",
];

const NUMBER_SUFFIXES: [&str; 7] = ["", "l", "s", "y", "d", "f", "bd"];

/// The last token is always [`TokenKind::End`]. Comments, and so hints, are dropped.
pub(crate) fn tokenize(source: &Arc<SourceText>, range: Range<usize>) -> Result<Vec<Token>> {
    let text = &source.text[..range.end];
    let mut tokens: Vec<Token> = Vec::new();
    let mut rest = text[range.start..].trim_start_matches('\u{feff}');
    loop {
        rest = rest.trim_start();
        let start = text.len() - rest.len();
        let here = || Origin::new(source, start..start + rest.ceil_char_boundary(1));
        if let Some(after) = skip_comment(rest).map_err(|error| error.at(&here()))? {
            rest = after;
            continue;
        }
        let (kind, length) = next_token(rest).map_err(|error| error.at(&here()))?;
        let range = start..start + length;
        tokens.push(Token { kind, range });
        if rest.is_empty() {
            return Ok(tokens);
        }
        rest = &rest[length..];
    }
}

/// Tells each opening parenthesis which token closes it.
pub(crate) fn pair_parentheses(tokens: &mut [Token], source: &Arc<SourceText>) -> Result<()> {
    let mut open = Vec::new();
    for at in 0..tokens.len() {
        let range = tokens[at].range.clone();
        match &source.text[range.clone()] {
            "(" if open.len() == MAX_NESTING => {
                let error = exceeded("the nesting of parentheses", MAX_NESTING);
                return Err(error.at(&Origin::new(source, range)));
            }
            "(" => open.push(at),
            ")" => {
                if let Some(opener) = open.pop() {
                    tokens[opener].kind = TokenKind::Open(Some(at));
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// The parts of a whole text such as ``db.`my table` ``.
pub(crate) fn name_parts(mut rest: &str) -> Option<Vec<String>> {
    let mut parts = Vec::new();
    loop {
        rest = rest.trim_start();
        let (part, length) = match word_length(rest) {
            0 if rest.starts_with('`') => quoted(rest, false).ok()?,
            0 => return None,
            length => (rest[..length].to_owned(), length),
        };
        parts.push(part);
        rest = match rest[length..].trim_start() {
            "" => return Some(parts),
            after => after.strip_prefix('.')?,
        };
    }
}

fn skip_comment(text: &str) -> Result<Option<&str>> {
    if text.starts_with("--") {
        return Ok(Some(text.trim_start_matches(|c| c != '\n' && c != '\r')));
    }
    if !text.starts_with("/*") {
        return Ok(None);
    }
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match text.as_bytes().get(at..at + 2) {
            Some(b"/*") => (depth, at) = (depth + 1, at + 2),
            Some(b"*/") => (depth, at) = (depth - 1, at + 2),
            Some(_) => at += 1,
            None => {
                let message = "this comment is never closed";
                return Err(Error::new("UNCLOSED_BRACKETED_COMMENT", message));
            }
        }
    }
    Ok(Some(&text[at..]))
}

fn next_token(text: &str) -> Result<(TokenKind, usize)> {
    Ok(match text.as_bytes() {
        [] => (TokenKind::End, 0),
        [b'(', ..] => (TokenKind::Open(None), 1),
        [b'`', ..] => {
            let (name, length) = quoted(text, false)?;
            (TokenKind::Quoted(vec![name]), length)
        }
        [b'\'' | b'"', ..] => {
            let (string, length) = quoted(text, true)?;
            (TokenKind::String(string), length)
        }
        [b'r' | b'R', quote @ (b'\'' | b'"'), ..] => {
            let end = text[2..].find(char::from(*quote)).ok_or_else(unclosed)?;
            (TokenKind::String(text[2..2 + end].to_owned()), end + 3)
        }
        _ => match (number_length(text), word_length(text)) {
            (Some(length), _) => (TokenKind::Number, length),
            (None, 0) => {
                let long = LONG_SYMBOLS.iter().find(|long| text.starts_with(**long));
                let length = long.map_or(text.ceil_char_boundary(1), |long| long.len());
                (TokenKind::Symbol, length)
            }
            (None, length) => (TokenKind::Word, length),
        },
    })
}

fn word_length(text: &str) -> usize {
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    end.unwrap_or(text.len())
}

/// Returns the length of the number that starts the text. A name that starts with digits, such as
/// `1st`, is not a number.
fn number_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let after_digits = |at| {
        at + bytes[at..]
            .iter()
            .take_while(|b| b.is_ascii_digit())
            .count()
    };
    let mut end = after_digits(0);
    if bytes.get(end) == Some(&b'.') {
        end = after_digits(end + 1);
    }
    if matches!(&text[..end], "" | ".") {
        return None;
    }
    match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => end = after_digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = after_digits(end + 2),
        _ => {}
    }
    let suffix = &text[end..end + word_length(&text[end..])];
    let mut known = NUMBER_SUFFIXES.iter();
    let is_number = known.any(|known| known.eq_ignore_ascii_case(suffix));
    is_number.then_some(end + suffix.len())
}

/// What the text of a string token meant before Spark 4.1, when a doubled quote ended one string and
/// began the next.
pub(crate) fn as_adjacent_strings(mut token: &str) -> Option<String> {
    let mut content = String::new();
    while token.starts_with(['\'', '"']) {
        token = up_to_quote(token, true, &mut content).ok()?;
    }
    token.is_empty().then_some(content)
}

/// Reads a quoted token, whose quote is the first character of `text`. Returns its content, and its
/// length with the quotes.
fn quoted(text: &str, has_escapes: bool) -> Result<(String, usize)> {
    let (quote, mut content) = (&text[..1], String::new());
    let mut rest = up_to_quote(text, has_escapes, &mut content)?;
    while rest.starts_with(quote) {
        content.push_str(quote);
        rest = up_to_quote(rest, has_escapes, &mut content)?;
    }
    Ok((content, text.len() - rest.len()))
}

/// Adds to `content` what lies between the quote that starts `text` and the next such quote. Gives
/// the text after that.
fn up_to_quote<'a>(text: &'a str, has_escapes: bool, content: &mut String) -> Result<&'a str> {
    let quote = char::from(text.as_bytes()[0]);
    let mut rest = &text[1..];
    loop {
        let special = rest.find(|c| c == quote || has_escapes && c == '\\');
        let (plain, tail) = rest.split_at(special.ok_or_else(unclosed)?);
        content.push_str(plain);
        if tail.starts_with(quote) {
            return Ok(&tail[1..]);
        }
        rest = unescape(&tail[1..], content).ok_or_else(unclosed)?;
    }
}

/// Reads what follows a backslash, and gives the rest.
fn unescape<'a>(text: &'a str, content: &mut String) -> Option<&'a str> {
    if let Some((c, length)) = numeric_escape(text) {
        content.push(c);
        return Some(&text[length..]);
    }
    let mut chars = text.chars();
    match chars.next()? {
        '0' => content.push('\0'),
        'b' => content.push('\u{8}'),
        'n' => content.push('\n'),
        'r' => content.push('\r'),
        't' => content.push('\t'),
        'Z' => content.push('\u{1a}'),
        // These keep their backslash, for LIKE.
        c @ ('%' | '_') => content.extend(['\\', c]),
        c => content.push(c),
    }
    Some(chars.as_str())
}

fn numeric_escape(text: &str) -> Option<(char, usize)> {
    let number = |range: Range<usize>, radix| {
        let digits = text.get(range).filter(|digits| !digits.starts_with('+'))?;
        u32::from_str_radix(digits, radix).ok()
    };
    let (code, length) = match text.as_bytes().first()? {
        b'U' => (number(1..9, 16)?, 9),
        b'0' | b'1' => (number(0..3, 8)?, 3),
        b'u' => match (number(1..5, 16)?, text.get(5..7), number(7..11, 16)) {
            (high @ 0xD800..0xDC00, Some("\\u"), Some(low @ 0xDC00..0xE000)) => {
                (0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00), 11)
            }
            (code, ..) => (code, 5),
        },
        _ => return None,
    };
    // Java writes half of a surrogate pair as a question mark.
    Some((char::from_u32(code).unwrap_or('?'), length))
}

fn unclosed() -> Error {
    Error::new("PARSE_SYNTAX_ERROR", "this quote is never closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pieces(text: &str) -> Vec<String> {
        let tokens = tokenize(&SourceText::new(text), 0..text.len()).unwrap();
        let pieces = tokens.into_iter().filter_map(|token| match token.kind {
            TokenKind::End => None,
            TokenKind::String(content) => Some(content),
            TokenKind::Quoted(parts) => Some(parts.join("/")),
            _ => Some(text[token.range].to_owned()),
        });
        pieces.collect()
    }

    #[test]
    fn tells_numbers_from_names() {
        assert_eq!(
            pieces("1.5BD 1e-2 1st t.2nd .5<=>x/* a /* b */ */-- c"),
            ["1.5BD", "1e-2", "1st", "t", ".", "2nd", ".5", "<=>", "x"]
        );
    }

    #[test]
    fn reads_escapes() {
        assert_eq!(
            pieces(r"'a\'\n\%\101\u00e9\uD83D\uDE00' r'\n' `a``b` 'it''s'"),
            ["a'\n\\%Aé😀", "\\n", "a`b", "it's"]
        );
    }
}
