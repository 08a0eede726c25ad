//! Parses a table's name, as the option `dbtable` gives it.

use tributary_plan::{Error, Result};

/// One part of a dotted name.
pub(crate) struct Identifier {
    pub text: String,
    pub is_quoted: bool,
}

impl Identifier {
    /// The name as PostgreSQL reads it: in lower case, unless it was quoted.
    pub fn folded(&self) -> String {
        match self.is_quoted {
            true => self.text.clone(),
            false => self.text.to_ascii_lowercase(),
        }
    }
}

/// Reads `a.b`, where a part may stand in double quotes or backticks.
pub(crate) fn parse_dotted(text: &str) -> Result<Vec<Identifier>> {
    let (mut parts, mut rest) = (Vec::new(), text.trim());
    while let Some((part, after)) = take_identifier(rest) {
        parts.push(part);
        match after.strip_prefix('.') {
            Some(next) => rest = next,
            None if after.is_empty() => return Ok(parts),
            None => break,
        }
    }
    Err(Error::plain("the option `dbtable` is not a table's name").with_help(
        "put a name with blanks or signs in double quotes; to read a query, use the option `query`",
    ))
}

/// The identifier at the start of the text, and what follows it.
pub(crate) fn take_identifier(text: &str) -> Option<(Identifier, &str)> {
    let Some(quote) = text.chars().next().filter(|c| matches!(c, '"' | '`')) else {
        let is_bare = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
        let (bare, rest) = text.split_at(text.find(|c| !is_bare(c)).unwrap_or(text.len()));
        let (text, is_quoted) = (bare.to_owned(), false);
        return (!bare.is_empty()).then_some((Identifier { text, is_quoted }, rest));
    };
    let (mut name, mut rest) = (String::new(), text);
    while let Some(inside) = rest.strip_prefix(quote) {
        let (piece, after) = inside.split_once(quote)?;
        name.push_str(piece);
        name.extend(after.starts_with(quote).then_some(quote));
        rest = after;
    }
    let (text, is_quoted) = (name, true);
    (!text.is_empty()).then_some((Identifier { text, is_quoted }, rest))
}
