//! Errors as people read them: what went wrong, the line it is on, and what to try.

use std::io::Write;

use tributary::Error;
use tributary::plan::Span;

/// How much of a long line is shown on each side of the place, in characters.
const CONTEXT: usize = 60;

pub fn report(error: &Error) {
    let mut text = format!("error: {}", error.summary());
    text.extend(error.detail().map(|detail| format!(": {detail}")));
    text.extend(error.origin().span().map(excerpt));
    text.extend(error.help().map(|help| format!("\nhelp: {help}")));
    let safe = |c: char| if c.is_control() && c != '\n' { ' ' } else { c };
    // With standard error gone too, only the exit status is left to tell.
    let _ = writeln!(
        std::io::stderr(),
        "{}",
        text.chars().map(safe).collect::<String>()
    );
}

/// The line as it was written, without the values of variables, and a mark under the place.
fn excerpt(span: &Span) -> String {
    let (source, start) = (&span.source, span.range.start);
    let line_start = source.text[..start].rfind('\n').map_or(0, |at| at + 1);
    let line_end = source.text[start..]
        .find('\n')
        .map_or(source.text.len(), |at| start + at);
    let before = source.as_written(line_start..start);
    let rest = source.as_written(start..line_end);
    let marked = source.as_written(start..span.range.end.min(line_end));
    let width = marked.chars().count().clamp(1, 2 * CONTEXT);

    let before = match before.char_indices().nth_back(CONTEXT) {
        Some((cut, _)) => format!("...{}", &before[cut..]),
        None => before,
    };
    let rest = match rest.char_indices().nth(width + CONTEXT) {
        Some((cut, _)) => format!("{}...", &rest[..cut]),
        None => rest,
    };
    let (indent, marks) = (" ".repeat(before.chars().count()), "^".repeat(width));
    format!("\n  --> {span}\n   | {before}{rest}\n   | {indent}{marks}")
}
