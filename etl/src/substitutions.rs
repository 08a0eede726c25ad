//! Encodes a text's variable substitutions inside the string itself.
//!
//! Errors and lineage show `${NAME}` in place of a variable's value, which may be a secret. A
//! [`SourceText`] records where the values are by their offsets, but `format!` and templates move
//! text about. So such text is encoded first, with delimiters around each value, and the result is
//! decoded into a `SourceText` again.
//!
//! The delimiters are noncharacters, which Unicode reserves for a program's internal use.

use tributary::plan::{SourceText, Substitution};

const START: char = '\u{fdd0}';
const VALUE: char = '\u{fdd1}';
const END: char = '\u{fdd2}';
/// Stands for `{` inside a value, so that the template engine never interprets the value.
const BRACE: &str = "\u{fdd3}";

/// The delimiters that go before and after a value that is to be shown as `placeholder`.
pub fn delimiters(placeholder: &str) -> (String, char) {
    (
        format!("{START}{}{VALUE}", placeholder.replace('{', BRACE)),
        END,
    )
}

pub fn encode_value(placeholder: &str, value: &str) -> String {
    let (before, after) = delimiters(placeholder);
    format!("{before}{}{after}", value.replace('{', BRACE))
}

/// Encodes a part of `source`, with the substitutions that lie wholly inside it.
pub fn encode_range(source: &SourceText, range: std::ops::Range<usize>) -> String {
    let (mut encoded, mut copied) = (String::new(), range.start);
    for Substitution {
        range: own,
        placeholder,
    } in &source.substitutions
    {
        if range.start <= own.start && own.end <= range.end {
            encoded += &source.text[copied..own.start];
            encoded += &encode_value(placeholder, &source.text[own.clone()]);
            copied = own.end;
        }
    }
    encoded + &source.text[copied..range.end]
}

pub fn encode(source: &SourceText) -> String {
    encode_range(source, 0..source.text.len())
}

pub fn decode(encoded: &str) -> SourceText {
    let (mut source, encoded) = (SourceText::default(), encoded.replace(BRACE, "{"));
    let mut rest = encoded.as_str();
    while let Some((before, after)) = rest.split_once(START)
        && let Some((placeholder, after)) = after.split_once(VALUE)
        && let Some((value, after)) = after.split_once(END)
    {
        let start = source.text.len() + before.len();
        source.text.extend([before, value]);
        source.substitutions.push(Substitution {
            range: start..source.text.len(),
            placeholder: placeholder.to_owned(),
        });
        rest = after;
    }
    source.text.push_str(rest);
    source
}

/// Decodes the text with each variable's placeholder in place of its value.
pub fn as_written(encoded: &str) -> String {
    let source = decode(encoded);
    source.as_written(0..source.text.len())
}
