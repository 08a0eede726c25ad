//! Takes out of SQL and messages the secrets that were written there in plain text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const REDACTED: &str = "*********(redacted)";

/// Spark's `spark.redaction.regex`, and the names that catalogs and object stores add to it.
const SECRET_WORDS: [&str; 7] = [
    "accesskey",
    "accountkey",
    "apikey",
    "credential",
    "password",
    "secret",
    "token",
];

/// `name 'value'`, `'name' = "value"`, or `SET name=value`.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let quoted = r#"'(?:[^'\\]|\\[\s\S]|'')*'|"(?:[^"\\]|\\[\s\S]|"")*""#;
    let name = "[-.0-9A-Z_a-z]+";
    let pattern = format!(
        r#"((?-u:\b)(?i-u:set)\s+({name})\s*=\s*)([^;\n]+)|((?:({name})|'({name})'|"({name})"|`({name})`)\s*=?\s*)({quoted})|{quoted}"#
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// A URL's scheme, credentials, host and path, and parameters.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(://)([^ \n'"`/]*@)?([^ \n'"`?;]*)(\?[^ \n'"`]+|;[^ \n'"`=]+=[^\n'"`]*)?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// Knows which names suggest a secret.
#[derive(Clone, Debug, Default)]
pub struct Redactor {
    more_names: Option<Regex>,
}

impl Redactor {
    /// Names that match the pattern suggest a secret, beside those that always do.
    pub fn with_names(pattern: &str) -> Result<Self, regex::Error> {
        let more_names = Some(Regex::new(pattern)?);
        Ok(Self { more_names })
    }

    pub fn suggests_secret(&self, name: &str) -> bool {
        has_secret_word(name) || self.more_names.as_ref().is_some_and(|it| it.is_match(name))
    }

    /// Without the value that follows a secret's name, and a URL's credentials and parameters.
    pub fn redact(&self, text: &str) -> String {
        let mut text = Cow::Borrowed(text);
        // Most runs have nothing to hide, and need not pay for compiling a pattern.
        if self.more_names.is_some() || has_secret_word(&text) {
            let setting = |found: &Captures| self.setting(found);
            text = SETTING.replace_all(&text, setting).into_owned().into();
        }
        match text.contains("://") {
            true => URL.replace_all(&text, "$1$3").into_owned(),
            false => text.into_owned(),
        }
    }

    fn setting(&self, found: &Captures) -> String {
        let first = |groups: &[usize]| Some(groups.iter().find_map(|it| found.get(*it))?.as_str());
        match (first(&[1, 4]), first(&[2, 5, 6, 7, 8]), first(&[3, 9])) {
            (Some(before), Some(name), Some(value))
                if self.suggests_secret(name) && !is_placeholder(value) =>
            {
                format!("{before}'{REDACTED}'")
            }
            _ => found[0].to_owned(),
        }
    }
}

fn has_secret_word(text: &str) -> bool {
    let letters = text.replace(['.', '_', '-'], "").to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| letters.contains(word))
}

/// A bare `${NAME}`. One with a default may hold the secret itself.
fn is_placeholder(value: &str) -> bool {
    let name = value.trim_matches(['\'', '"']).strip_prefix("${");
    let name = name.and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hides_what_follows_a_secrets_name() {
        let cases = [
            (
                "OPTIONS (user 'ada', password 'it''s')",
                "OPTIONS (user 'ada', password '#')",
            ),
            (
                r#"('fs.s3a.access.key' = "a\"b", 'x' 'y')"#,
                "('fs.s3a.access.key' = '#', 'x' 'y')",
            ),
            (
                "OPTIONS (sep ',', 'Password' 'p', `apiKey` 'k')",
                "OPTIONS (sep ',', 'Password' '#', `apiKey` '#')",
            ),
            ("SET my.secret=a b; SET n=1", "SET my.secret='#'; SET n=1"),
            (
                "SELECT 'a token' AS a, 'b' AS token",
                "SELECT 'a token' AS a, 'b' AS token",
            ),
            (
                "token '${KEY}', secret '${KEY:-k}'",
                "token '${KEY}', secret '#'",
            ),
            (
                "'postgres://ada:p@ss@db:5432/shop?sslkey=k' x",
                "'postgres://db:5432/shop' x",
            ),
            (
                "'jdbc:sqlserver://db;user=a;pwd=b';",
                "'jdbc:sqlserver://db';",
            ),
        ];
        for (text, wanted) in cases {
            assert_eq!(
                Redactor::default().redact(text).replace(REDACTED, "#"),
                wanted
            );
        }
        let redactor = Redactor::with_names("(?i)pin").unwrap();
        assert!(!redactor.redact("OPTIONS (PIN '4711')").contains("4711"));
    }
}
