//! Where in the user's text a node or an expression came from.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// A piece of SQL or a job file, with what is needed to point into it.
#[derive(Debug, Default)]
pub struct SourceText {
    /// The text after `${VARIABLE}`s were replaced.
    pub text: String,
    /// The file that holds the text.
    pub file: Option<String>,
    /// How many of the file's lines come before the text.
    pub lines_before: usize,
    /// The job step that the text belongs to.
    pub step: Option<String>,
    /// The parts of `text` that came from variables, in order.
    pub substitutions: Vec<Substitution>,
}

#[derive(Clone, Debug)]
pub struct Substitution {
    /// Where the variable's value stands in the text.
    pub range: Range<usize>,
    /// What the user wrote there, such as `${YEAR:-2026}`.
    pub placeholder: String,
}

impl SourceText {
    pub fn new(text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self {
            text: text.into(),
            ..Self::default()
        })
    }

    /// A part of the text with its placeholders put back, and so without the values of variables.
    pub fn as_written(&self, range: Range<usize>) -> String {
        let mut written = String::new();
        let mut copied = range.start;
        for substitution in self.substitutions_in(&range) {
            written.push_str(&self.text[copied..substitution.range.start.max(copied)]);
            written.push_str(&substitution.placeholder);
            copied = substitution.range.end.min(range.end);
        }
        written + &self.text[copied..range.end]
    }

    /// Replaces the values of this text's variables in a message with their placeholders. A short
    /// value could match a part of any word, so it is replaced only where it stands in quotes.
    pub fn hide_variables(&self, message: &mut String) {
        const SHORT: usize = 5;
        for Substitution { range, placeholder } in &self.substitutions {
            let value = &self.text[range.clone()];
            let quotes: &[&str] = match value.len() {
                0 => &[],
                1..=SHORT => &["'", "`"],
                _ => &[""],
            };
            for quote in quotes.iter().filter(|_| !placeholder.contains(value)) {
                let [value, placeholder] =
                    [value, placeholder].map(|it| format!("{quote}{it}{quote}"));
                *message = message.replace(&value, &placeholder);
            }
        }
    }

    fn substitutions_in(&self, range: &Range<usize>) -> impl Iterator<Item = &Substitution> {
        self.substitutions.iter().filter(|substitution| {
            substitution.range.start < range.end && range.start < substitution.range.end
        })
    }
}

/// A range of bytes in a text.
#[derive(Clone)]
pub struct Span {
    pub source: Arc<SourceText>,
    pub range: Range<usize>,
}

impl Span {
    /// The line in the file and the column, both from 1.
    pub fn line_and_column(&self) -> (usize, usize) {
        let before = &self.source.text[..self.range.start];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = self.source.lines_before + before.matches('\n').count() + 1;
        (line, before[line_start..].chars().count() + 1)
    }

    pub fn as_written(&self) -> String {
        self.source.as_written(self.range.clone())
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (line, column) = self.line_and_column();
        let place = match &self.source.file {
            Some(file) => format!("{file}:{line}"),
            None => format!("line {line}, column {column}"),
        };
        // A step of a program is named by its place.
        match self.source.step.as_ref().filter(|step| **step != place) {
            Some(step) => write!(f, "{place}, step `{step}`"),
            None => f.write_str(&place),
        }
    }
}

impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where something was written. It has no span if the DataFrame API or the optimizer made it.
#[derive(Clone, Debug, Default)]
pub struct Origin(Option<Span>);

impl Origin {
    pub fn new(source: &Arc<SourceText>, range: Range<usize>) -> Self {
        Self(Some(Span {
            source: source.clone(),
            range,
        }))
    }

    /// Returns this origin for a constant that was computed from variables. The constant is shown
    /// as `sql`, so that its value stays hidden.
    pub fn standing_for(&self, sql: String) -> Self {
        let source = SourceText {
            file: self.span().and_then(|span| span.source.file.clone()),
            lines_before: self.span().map_or(0, |span| span.line_and_column().0 - 1),
            step: self.step().map(String::from),
            substitutions: vec![Substitution {
                range: 0..sql.len(),
                placeholder: sql.clone(),
            }],
            text: sql,
        };
        let range = 0..source.text.len();
        Self::new(&Arc::new(source), range)
    }

    pub fn span(&self) -> Option<&Span> {
        self.0.as_ref()
    }

    pub fn step(&self) -> Option<&str> {
        self.span()?.source.step.as_deref()
    }

    /// Whether a `${VARIABLE}` made any part of the text, which may then be a secret.
    pub fn is_from_variable(&self) -> bool {
        self.span()
            .is_some_and(|span| span.source.substitutions_in(&span.range).next().is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn puts_placeholders_back() {
        let source = Arc::new(SourceText {
            text: "SELECT\n 'hunter2', 1".into(),
            lines_before: 4,
            substitutions: vec![Substitution {
                range: 9..16,
                placeholder: "${KEY}".into(),
            }],
            ..SourceText::default()
        });
        let literal = Origin::new(&source, 8..17);
        assert!(literal.is_from_variable());
        assert!(!Origin::new(&source, 19..20).is_from_variable());
        assert_eq!(literal.span().unwrap().as_written(), "'${KEY}'");
        assert_eq!(literal.span().unwrap().line_and_column(), (6, 2));
        assert_eq!(source.as_written(12..20), "${KEY}', 1");
    }
}
