//! Errors as people read them: what went wrong, the line it is on, and what to try.

use std::io::Write;

use tributary::Error;
use tributary::lineage::{Redactor, printable};
use tributary::plan::Span;
use tributary::plan::text::describe_invisible;

/// How much of a long line is shown on each side of the place, in characters.
const CONTEXT: usize = 60;

pub fn report(error: &Error, redactor: &Redactor) {
    let mut text = format!("error: {}", error.summary());
    text.extend(error.detail().map(|detail| format!(": {detail}")));
    text.extend(error.sql_state().map(|state| format!(" SQLSTATE: {state}")));
    text.extend(error.origin().span().map(|span| excerpt(span, redactor)));
    text.extend(error.help().map(|help| format!("\nhelp: {help}")));
    // If standard error is closed, only the exit status can report the failure.
    let _ = writeln!(std::io::stderr(), "{}", printable(&text));
}

/// Formats the line as it was written, without the values of variables, and underlines the span.
fn excerpt(span: &Span, redactor: &Redactor) -> String {
    let (source, start) = (&span.source, span.range.start);
    let line_start = source.text[..start].rfind('\n').map_or(0, |at| at + 1);
    let line_end = source.text[start..]
        .find('\n')
        .map_or(source.text.len(), |at| start + at);
    let before = source.as_written(line_start..start);
    let rest = source.as_written(start..line_end);
    let line = masked(&(before.clone() + &rest), redactor);
    let note = note_on_invisible(&line).unwrap_or_default();
    let (before, rest) = line.split_at(before.chars().count().min(line.len()));
    let [before, rest] = [before, rest].map(|chars| {
        // Control characters are escaped before the carets are placed, since an escape is wider.
        printable(
            String::from_iter(chars)
                .replace('\t', " ")
                .trim_end_matches('\r'),
        )
    });
    let underlined = source.as_written(start..span.range.end.min(line_end));
    let width = underlined.chars().count().clamp(1, 2 * CONTEXT);

    let before = match before.char_indices().nth_back(CONTEXT) {
        Some((cut, _)) => format!("...{}", &before[cut..]),
        None => before,
    };
    let rest = match rest.char_indices().nth(width + CONTEXT) {
        Some((cut, _)) => format!("{}...", &rest[..cut]),
        None => rest,
    };
    let (indent, carets) = (" ".repeat(before.chars().count()), "^".repeat(width));
    format!("\n  --> {span}\n   | {before}{rest}\n   | {indent}{carets}{note}")
}

/// Points out the first character of the line that is not what it looks like.
fn note_on_invisible(line: &[char]) -> Option<String> {
    line.iter().enumerate().find_map(|(at, character)| {
        let name = describe_invisible(*character)?;
        Some(format!("\nnote: this line has {name} in column {}", at + 1))
    })
}

/// Replaces each character of a secret with `*`. The line keeps its length, so the carets stay in
/// place.
fn masked(line: &str, redactor: &Redactor) -> Vec<char> {
    let mut chars = Vec::from_iter(line.chars());
    let is_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let mut at = 0;
    while at < chars.len() {
        let name = String::from_iter(chars[at..].iter().take_while(|c| is_name(**c)));
        at += name.chars().count().max(1);
        let rest = chars.get_mut(at..).unwrap_or_default();
        let secret = match rest.starts_with(&[':', '/', '/']) {
            true => credentials(rest),
            false if redactor.suggests_secret(&name) => value_after_name(rest),
            false => 0..0,
        };
        // A variable's default may be the secret itself.
        let value = &rest[secret.clone()];
        if !value.starts_with(&['$', '{']) || value.contains(&'-') {
            rest[secret].fill('*');
        }
    }
    chars
}

/// Finds the user and password in a URL. `url` starts at its `://`.
fn credentials(url: &[char]) -> std::ops::Range<usize> {
    let host = url[3..]
        .split(|c| "/ '\"".contains(*c))
        .next()
        .unwrap_or_default();
    3..3 + host.iter().rposition(|c| *c == '@').unwrap_or(0)
}

/// Finds the value in the text that follows a name, such as `: x`, `= "x"`, `": "x"` or ` 'x'`.
fn value_after_name(rest: &[char]) -> std::ops::Range<usize> {
    let is_quote = |c: &char| "'\"`".contains(*c);
    let after_name = usize::from(rest.first().is_some_and(is_quote));
    let gap = rest[after_name..]
        .iter()
        .take_while(|c| " \t:=".contains(**c))
        .count();
    let start = after_name + gap;
    match rest.get(start) {
        // A quote in the value may be escaped or doubled, so the value ends at one that is neither.
        Some(quote) if is_quote(quote) => {
            let ends = |at: &usize| {
                rest[*at] == *quote
                    && ![*quote, '\\'].contains(&rest[at - 1])
                    && rest.get(at + 1) != Some(quote)
            };
            start + 1..(start + 1..rest.len()).find(ends).unwrap_or(rest.len())
        }
        _ if rest[..start].iter().any(|c| ":=".contains(*c)) => {
            let end = rest[start..].windows(2).position(|pair| pair == [',', ' ']);
            start..end.map_or(rest.len(), |length| start + length)
        }
        _ => 0..0,
    }
}
