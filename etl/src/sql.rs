//! Users' names and text, as parts of SQL that a job writes for itself.

use std::sync::Arc;

pub use tributary::names::identifier;
use tributary::names::{name_parts, qualified};
use tributary::plan::SourceText;
use tributary::{DataFrame, Error, Result, Session};

/// As Spark's `col` reads it: dots lead into structs, except between backticks.
pub fn column(name: &str) -> String {
    qualified(&name_parts(name))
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
