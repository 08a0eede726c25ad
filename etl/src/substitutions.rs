//! Text that remembers which of its parts came from variables, so that it can be put together with
//! `format!` or by a template, and still be shown without their values.
//!
//! The marks are noncharacters, which Unicode keeps for a program's own use.

use tributary::plan::{SourceText, Substitution};

const START: char = '\u{fdd0}';
const VALUE: char = '\u{fdd1}';
const END: char = '\u{fdd2}';
/// Stands for `{`, so that no value is taken for a template.
const BRACE: &str = "\u{fdd3}";

/// What goes before and after a value that is to be shown as `placeholder`.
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

pub fn as_written(encoded: &str) -> String {
    let source = decode(encoded);
    source.as_written(0..source.text.len())
}
