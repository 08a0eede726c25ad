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
pub fn marks(placeholder: &str) -> (String, char) {
    (
        format!("{START}{}{VALUE}", placeholder.replace('{', BRACE)),
        END,
    )
}

pub fn variable(placeholder: &str, value: &str) -> String {
    let (before, after) = marks(placeholder);
    format!("{before}{}{after}", value.replace('{', BRACE))
}

pub fn part(source: &SourceText, range: std::ops::Range<usize>) -> String {
    let (mut marked, mut copied) = (String::new(), range.start);
    for Substitution {
        range: own,
        placeholder,
    } in &source.substitutions
    {
        if range.start <= own.start && own.end <= range.end {
            marked += &source.text[copied..own.start];
            marked += &variable(placeholder, &source.text[own.clone()]);
            copied = own.end;
        }
    }
    marked + &source.text[copied..range.end]
}

pub fn whole(source: &SourceText) -> String {
    part(source, 0..source.text.len())
}

pub fn source(marked: &str) -> SourceText {
    let (mut source, marked) = (SourceText::default(), marked.replace(BRACE, "{"));
    let mut rest = marked.as_str();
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

pub fn as_written(marked: &str) -> String {
    let source = source(marked);
    source.as_written(0..source.text.len())
}
