//! Helpers for the SQL that a job generates from its users' names and text.

use std::sync::Arc;

pub use tributary::names::{identifier, string_literal};
use tributary::names::{name_parts, qualified};
use tributary::plan::SourceText;
use tributary::{DataFrame, Error, Result, Session};

/// Quotes a column's name as Spark's `col` reads it: a dot selects a field, except between
/// backticks.
pub fn column(name: &str) -> String {
    qualified(&name_parts(name))
}

/// Plans a text that must be exactly one query. A command is refused, since it could write before
/// the rest of the job has been checked.
pub fn one_query(session: &Session, text: &Arc<SourceText>) -> Result<DataFrame> {
    let frame = match &session.parse(text)?[..] {
        [statement] if statement.gives_rows() => session.execute(statement)?,
        _ => None,
    };
    frame.ok_or_else(|| Error::plain("a `sql` step must hold exactly one query"))
}
