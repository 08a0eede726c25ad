//! Makes a frame of a statement's query.

use std::sync::Arc;

use tributary_plan::{Origin, Result, SourceText, Span};
use tributary_sql::ast::Query;

use crate::frame::DataFrame;
use crate::session::{Session, lookup};

/// `origin` is where the query is written.
pub(super) fn frame_of(session: &Session, query: &Query, origin: &Origin) -> Result<DataFrame> {
    let text = || joined(&query.leading_with, origin);
    let relation = lookup::resolve_query(session, text, |resolver| resolver.query(query))?;
    Ok(DataFrame::new(session, &relation).written_at(origin))
}

/// Rewrites `WITH ... INSERT ... query` as `WITH ... (query)`, for a backend to be sent. Every other
/// character keeps its place, so that the backend's errors still point into the user's text.
fn joined(with: &Origin, query: &Origin) -> Origin {
    let (Some(with), Some(Span { source, range })) = (with.span(), query.span()) else {
        return query.clone();
    };
    let between = source.text[with.range.end..range.start].bytes().skip(1);
    let blank = String::from_iter(between.map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
    let (before, query) = (&source.text[..with.range.end], &source.text[range.clone()]);
    let mut substitutions = source.substitutions.clone();
    substitutions.retain(|it| {
        it.range.end <= with.range.end || range.start <= it.range.start && it.range.end <= range.end
    });
    let joined = Arc::new(SourceText {
        text: format!("{before}({blank}{query})"),
        file: source.file.clone(),
        lines_before: source.lines_before,
        step: source.step.clone(),
        substitutions,
    });
    Origin::new(&joined, with.range.start..range.end + 1)
}
