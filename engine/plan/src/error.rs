//! The one error type.

use std::fmt;

use crate::{Origin, SourceText};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what to do about it.
///
/// The message goes into lineage events, so it holds names but never data. Cell values, literals
/// and option values belong in [`Error::with_detail`], which only the terminal sees.
#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    class: Option<&'static str>,
    message: String,
    detail: Option<String>,
    help: Option<String>,
    origin: Origin,
}

impl Error {
    /// An error that Spark raises too, under `class`.
    pub fn new(class: &'static str, message: impl Into<String>) -> Self {
        let mut error = Self::plain(message);
        error.0.class = Some(class);
        error
    }

    /// An error for which Spark has no class.
    pub fn plain(message: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            class: None,
            message: message.into(),
            detail: None,
            help: None,
            origin: Origin::default(),
        }))
    }

    /// Refuses, by name, something that Spark can do and we cannot.
    pub fn unsupported(feature: impl fmt::Display) -> Self {
        Self::new("UNSUPPORTED_FEATURE", format!("{feature} is not supported"))
    }

    /// A fault of ours, which no input should reach.
    pub fn internal(message: impl fmt::Display) -> Self {
        Self::new("INTERNAL_ERROR", message.to_string())
    }

    /// Adds the part of the story that shows data, such as the value that did not cast.
    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `name` is most likely a typo of, if any is close.
    pub fn suggesting<S: AsRef<str>>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        match nearest(name, candidates) {
            Some(nearest) => self.with_help(format!("did you mean `{}`?", nearest.as_ref())),
            None => self,
        }
    }

    /// Points at `origin`, unless the error already points at something more exact.
    pub fn at(mut self, origin: &Origin) -> Self {
        if self.0.origin.span().is_none() {
            self.0.origin = origin.clone();
        }
        if let Some(span) = origin.span() {
            self.hide_variables(&span.source);
        }
        self
    }

    /// Takes the values of the text's variables out of all that the error says.
    pub fn hide_variables(&mut self, source: &SourceText) {
        let Parts {
            message,
            detail,
            help,
            ..
        } = &mut *self.0;
        let texts = [message].into_iter().chain(detail).chain(help);
        texts.for_each(|text| source.hide_variables(text));
    }

    /// Puts a place, such as a file and line, before the message.
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub fn class(&self) -> Option<&'static str> {
        self.0.class
    }

    /// The class and the message, without any data.
    pub fn summary(&self) -> String {
        match self.0.class {
            Some(class) => format!("[{class}] {}", self.0.message),
            None => self.0.message.clone(),
        }
    }

    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    pub fn help(&self) -> Option<&str> {
        self.0.help.as_deref()
    }

    pub fn origin(&self) -> &Origin {
        &self.0.origin
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary())?;
        if let Some(detail) = self.detail() {
            write!(f, ": {detail}")?;
        }
        if let Some(span) = self.origin().span() {
            write!(f, " (at {span})")?;
        }
        if let Some(help) = self.help() {
            write!(f, "; {help}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<arrow_schema::ArrowError> for Error {
    fn from(error: arrow_schema::ArrowError) -> Self {
        Self::plain("invalid Arrow data").with_detail(error.to_string())
    }
}

/// The candidate closest to `name` in spelling, if it is close enough to be what was meant.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    let name = name.to_lowercase();
    let allowed_edits = (name.chars().count() / 2).max(1);
    candidates
        .into_iter()
        .map(|candidate| {
            let edits = strsim::osa_distance(&name, &candidate.as_ref().to_lowercase());
            (edits, candidate)
        })
        .filter(|(edits, _)| *edits <= allowed_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_a_close_name() {
        assert_eq!(nearest("AMUONT", ["id", "amount"]), Some("amount"));
        assert_eq!(nearest("price", ["id", "amount"]), None);
    }

    #[test]
    fn the_summary_holds_no_data() {
        let error = Error::new("CAST_INVALID_INPUT", "not an INT").with_detail("'secret'");
        assert_eq!(error.summary(), "[CAST_INVALID_INPUT] not an INT");
        assert!(error.to_string().contains("'secret'"));
    }
}
