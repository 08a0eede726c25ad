//! The characters that give CSV its structure.

use tributary_plan::Result;

use crate::options::{OptionReader, invalid};

/// How a quote is written inside a quoted field. A doubled one is always understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Escape {
    /// No option was set. Records are read by RFC 4180, unless they make sense only with Spark's
    /// backslash.
    Unstated,
    Doubled,
    Character(u8),
}

#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub separator: Vec<u8>,
    pub quote: Option<u8>,
    pub escape: Escape,
    pub comment: Option<u8>,
    pub trims_start: bool,
    pub trims_end: bool,
    /// Whether a blank line is a row with a null, as it is in a written file with one column.
    pub keeps_blank_lines: bool,
}

impl Default for Dialect {
    fn default() -> Self {
        Self {
            separator: vec![b','],
            quote: Some(b'"'),
            escape: Escape::Unstated,
            comment: None,
            trims_start: false,
            trims_end: false,
            keeps_blank_lines: false,
        }
    }
}

impl Dialect {
    pub fn read(options: &mut OptionReader) -> Result<Self> {
        let quote = options.character("quote")?.unwrap_or(Some(b'"'));
        let escape = match options.character("escape")? {
            None => Escape::Unstated,
            Some(Some(escape)) if Some(escape) != quote => Escape::Character(escape),
            Some(_) => Escape::Doubled,
        };
        let written = options.either("sep", "delimiter").unwrap_or(",");
        let separator = unescape(written).into_bytes();
        let is_reserved = |&byte: &u8| matches!(byte, b'\n' | b'\r') || Some(byte) == quote;
        if separator.is_empty() || separator.iter().any(is_reserved) {
            return Err(invalid(
                "sep",
                "text without a line end or the quote",
                written,
            ));
        }
        Ok(Self {
            separator,
            quote,
            escape,
            comment: options.character("comment")?.flatten(),
            trims_start: options.is_on("ignoreLeadingWhiteSpace")?,
            trims_end: options.is_on("ignoreTrailingWhiteSpace")?,
            keeps_blank_lines: false,
        })
    }
}

/// Spark lets a separator be spelled with backslashes.
fn unescape(separator: &str) -> String {
    let code = separator
        .strip_prefix("\\u")
        .filter(|digits| digits.len() == 4);
    match code.and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?)) {
        Some(character) => character.into(),
        None => separator.replace("\\t", "\t").replace("\\\\", "\\"),
    }
}
