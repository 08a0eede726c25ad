//! The one error type.

use std::fmt;

use crate::sql_state::sql_state;
use crate::{Origin, SourceText};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, where, and what to do about it.
///
/// The message goes into lineage events, so it holds names but never data. Cell values, literals
/// and option values belong in [`Error::with_detail`] and in the parameters, which only the caller
/// sees.
#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    class: Option<&'static str>,
    message: String,
    detail: Option<String>,
    help: Option<String>,
    parameters: Vec<(&'static str, String)>,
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
            parameters: Vec::new(),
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

    /// Adds a parameter, under the name that it has in Spark's message for this class.
    pub fn with_parameter(mut self, name: &'static str, value: impl fmt::Display) -> Self {
        self.0.parameters.push((name, value.to_string()));
        self
    }

    /// Adds a parameter that Spark puts in double quotes: a type, an expression or a setting's key.
    pub fn with_quoted_parameter(self, name: &'static str, value: impl fmt::Display) -> Self {
        self.with_parameter(name, format_args!("\"{value}\""))
    }

    /// Adds a parameter that is the name of a column, a table or a function, given as its parts.
    pub fn with_name_parameter<S: AsRef<str>>(
        self,
        name: &'static str,
        parts: impl IntoIterator<Item = S>,
    ) -> Self {
        self.with_parameter(name, quoted_name(parts))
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
            parameters,
            ..
        } = &mut *self.0;
        let texts = [message].into_iter().chain(detail).chain(help);
        texts.for_each(|text| source.hide_variables(text));
        for (_, value) in parameters {
            // A variable's value `a.b` is not found in a name that is quoted part by part.
            let with_parts_joined = value.replace("`.`", ".");
            let mut hidden = with_parts_joined.clone();
            source.hide_variables(&mut hidden);
            if hidden != with_parts_joined {
                *value = hidden;
            } else {
                source.hide_variables(value);
            }
        }
    }

    /// Puts a place, such as a file and line, before the message.
    pub fn context(mut self, place: impl fmt::Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    pub fn class(&self) -> Option<&'static str> {
        self.0.class
    }

    /// The five-character SQLSTATE that Spark gives this class of error.
    pub fn sql_state(&self) -> Option<&'static str> {
        sql_state(self.0.class?)
    }

    /// The names and values that Spark's `getMessageParameters` gives, as far as we have them. They
    /// may hold data.
    pub fn parameters(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let parameters = self.0.parameters.iter();
        parameters.map(|(name, value)| (*name, value.as_str()))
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

/// A name as Spark writes it in an error's parameters, with each part in backticks.
pub fn quoted_name<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let quote = |part: S| format!("`{}`", part.as_ref().replace('`', "``"));
    Vec::from_iter(parts.into_iter().map(quote)).join(".")
}

/// The candidates in the order in which Spark proposes them: by edit distance from `name`, and then
/// alphabetically.
pub fn by_similarity(name: &str, candidates: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by_cached_key(|it| (strsim::levenshtein(name, it), it.clone()));
    candidates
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
    fn a_subclass_has_the_state_of_its_main_class() {
        let error = Error::new("UNRESOLVED_COLUMN.WITH_SUGGESTION", "");
        assert_eq!(error.sql_state(), Some("42703"));
        assert_eq!(Error::plain("").sql_state(), None);
    }

    #[test]
    fn parameters_do_not_show_a_variable() {
        let source = SourceText {
            text: "SELECT top.secret".into(),
            substitutions: vec![crate::Substitution {
                range: 7..17,
                placeholder: "${KEY}".into(),
            }],
            ..SourceText::default()
        };
        let mut error = Error::plain("")
            .with_name_parameter("objectName", ["top", "secret"])
            .with_name_parameter("proposal", ["t", "id"])
            .with_parameter("expression", "'top.secret'");
        error.hide_variables(&source);
        let values = Vec::from_iter(error.parameters().map(|(_, value)| value));
        assert_eq!(values, ["`${KEY}`", "`t`.`id`", "'${KEY}'"]);
    }

    #[test]
    fn the_summary_holds_no_data() {
        let error = Error::new("CAST_INVALID_INPUT", "not an INT").with_detail("'secret'");
        assert_eq!(error.summary(), "[CAST_INVALID_INPUT] not an INT");
        assert!(error.to_string().contains("'secret'"));
    }
}
