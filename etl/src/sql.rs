//! Users' names and text, as parts of SQL that a job writes for itself.

use std::sync::Arc;

use tributary::plan::SourceText;
use tributary::{DataFrame, Error, Result, Session};

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// As Spark's `col` reads it: dots lead into structs, except between backticks.
pub fn column(name: &str) -> String {
    let mut is_quoted = false;
    let parts = name.split(|c| {
        is_quoted ^= c == '`';
        c == '.' && !is_quoted
    });
    let parts: Vec<_> = parts
        .map(|part| identifier(part.trim_matches('`')))
        .collect();
    parts.join(".")
}

pub fn string(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// A command could write before the rest of the job is checked, so a step may not hold one.
pub fn one_query(session: &Session, text: &Arc<SourceText>) -> Result<DataFrame> {
    let frame = match &session.parse(text)?[..] {
        [statement] if statement.gives_rows() => session.execute(statement)?,
        _ => None,
    };
    frame.ok_or_else(|| Error::plain("a `sql` step must hold exactly one query"))
}
