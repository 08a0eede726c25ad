//! Takes out of SQL and messages the secrets that were written there in plain text.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

const REDACTED: &str = "*********(redacted)";

/// Spark's `spark.redaction.regex`, and the names that catalogs and object stores add to it.
const SECRET_WORDS: [&str; 20] = [
    "accesskey",
    "accountkey",
    "apikey",
    "authorization",
    "authuserinfo",
    "azuresas",
    "bearer",
    "cookie",
    "credential",
    "encryptionkey",
    "privatekey",
    "jaas",
    "keystorekey",
    "passphrase",
    "passwd",
    "password",
    "pwd",
    "secret",
    "sharedaccesssignature",
    "token",
];

const NAME: &str = "[-.0-9A-Z_a-z]+";
/// In a plan, a column's name may be followed by its number.
const NUMBER: &str = "(?:#[0-9]+)?";
const QUOTED: &str = r#"'(?:[^'\\]|\\[\s\S]|'')*'|"(?:[^"\\]|\\[\s\S]|"")*""#;

/// `name 'value'`, `'name' = "value"`, `name 1234` or `SET name=value`. Comments and other quoted text
/// are matched too, so that a quote inside them is not taken for the start of a value.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    let name = format!(r#"(?:{NAME}|'{NAME}'|"{NAME}"|`{NAME}`){NUMBER}"#);
    let forms = [
        r"(?<opening>--|/\*)(?<comment>[^\n]*)".to_owned(),
        format!(r"(?<set>(?-u:\b)(?i-u:set)\s+`?(?:{NAME}:)?{NAME}`?\s*=\s*)(?<rest>[^;\n]+)"),
        format!(r"(?<name>{name}\s*=?\s*)(?<value>{QUOTED})"),
        format!(r"(?<option>{name}\s+)[0-9]+(?<after>\s*[,)])"),
        format!("{QUOTED}|`[^`]*`"),
    ];
    Regex::new(&forms.join("|")).expect("the pattern is valid")
});

/// `name = 'value'` even after a stray quote, such as a path's in a plan or a message.
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!("(?<name>{NAME}{NUMBER} = )(?<value>{QUOTED})");
    Regex::new(&pattern).expect("the pattern is valid")
});

/// `'name', 'value'` in a map, or `"name": "value"` in JSON.
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = format!(r#"['"](?<name>{NAME})['"]\s*[,:]\s*(?<value>{QUOTED})"#);
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What an HTTP header holds after `Authorization:` or `Cookie:`, or after `Bearer` anywhere.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?i-u:((?:authorization|cookie): *|\bbearer +))([^\n'"`]+)"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// `name=value` inside a connection string.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(r#"({NAME})=([^ \n;&'"]+)"#)).expect("the pattern is valid")
});

/// A URL's scheme, credentials, host and path, and parameters.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(://)([^ \n'"`/]*@)?([^ \n'"`?;]*)(\?[^ \n'"`]+|;[^ \n'"`=]+=[^\n'"`]*)?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The start of a call that takes a key, and what tells where that call ends.
static CIPHER: LazyLock<Regex> = LazyLock::new(|| {
    let call = r"(?<call>(?i-u:aes_(?:en|de)crypt)\s*\()";
    let pattern = format!(r"{call}|(?<value>{QUOTED})|[()]|`[^`]*`|--[^\n]*|/\*(?s:.)*?\*/");
    Regex::new(&pattern).expect("the pattern is valid")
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

    /// Whether a key, an option or a column of this name is likely to hold a secret.
    pub fn suggests_secret(&self, name: &str) -> bool {
        has_secret_word(name) || self.more_names.as_ref().is_some_and(|it| it.is_match(name))
    }

    /// Returns the text without the values that follow a secret's name, the keys of ciphers, and
    /// the credentials and parameters of URLs.
    pub fn redact(&self, text: &str) -> String {
        let mut text = Cow::Borrowed(text);
        // Most runs have nothing to hide, and need not pay for compiling a pattern.
        if self.more_names.is_some() || has_secret_word(&text) {
            let setting = |found: &Captures| self.setting(found);
            let redacted = SETTING.replace_all(&text, setting);
            let redacted = self.without_paired_values(&COMPARISON.replace_all(&redacted, setting));
            let header = |found: &Captures| match is_placeholder(&found[2]) {
                true => found[0].to_owned(),
                false => format!("{}{REDACTED}", &found[1]),
            };
            text = HEADER.replace_all(&redacted, header).into_owned().into();
        }
        if text.to_ascii_lowercase().contains("aes_") {
            text = without_cipher_keys(&text).into();
        }
        match text.contains("://") {
            true => URL.replace_all(&text, "$1$3").into_owned(),
            false => text.into_owned(),
        }
    }

    fn without_paired_values(&self, text: &str) -> String {
        let (mut redacted, mut rest) = (String::new(), text);
        while let Some(found) = PAIR.captures(rest)
            && let Some(value) = found.name("value")
        {
            redacted += &rest[..value.start()];
            // The value of a name that is no secret may itself be the next pair's name.
            rest = &rest[value.start()..];
            if self.is_secret(&found["name"], value.as_str()) {
                redacted += &format!("{quote}{REDACTED}{quote}", quote = &rest[..1]);
                rest = &rest[value.len()..];
            }
        }
        redacted + rest
    }

    fn setting(&self, found: &Captures) -> String {
        let part = |name| Some(found.name(name)?.as_str());
        if let (Some(opening), Some(comment)) = (part("opening"), part("comment")) {
            let marks = comment.len() - comment.trim_start_matches(['-', '/', '*']).len();
            let (marks, comment) = comment.split_at(marks);
            let inner = |found: &Captures| self.value(found);
            return format!("{opening}{marks}{}", SETTING.replace_all(comment, inner));
        }
        self.value(found)
    }

    fn value(&self, found: &Captures) -> String {
        let part = |name| Some(found.name(name)?.as_str());
        if let (Some(name), Some(after)) = (part("option"), part("after"))
            && self.is_secret(name, "")
        {
            return format!("{name}'{REDACTED}'{after}");
        }
        let parameter = |found: &Captures| match self.is_secret(&found[1], &found[2]) {
            true => format!("{}={REDACTED}", &found[1]),
            false => found[0].to_owned(),
        };
        match part("set")
            .zip(part("rest"))
            .or(part("name").zip(part("value")))
        {
            Some((name, value)) if self.is_secret(name, value) => format!("{name}'{REDACTED}'"),
            _ => PARAMETER.replace_all(&found[0], parameter).into_owned(),
        }
    }

    fn is_secret(&self, name: &str, value: &str) -> bool {
        let name = name.trim_matches(|c: char| !c.is_alphanumeric());
        self.suggests_secret(name) && !is_placeholder(value)
    }
}

/// Any string in a call of `aes_encrypt` or `aes_decrypt` may be its key, or a part of it.
fn without_cipher_keys(text: &str) -> String {
    let mut depth = 0;
    let hide = |found: &Captures| {
        match &found[0] {
            _ if found.name("call").is_some() => depth += 1,
            _ if depth == 0 => {}
            "(" => depth += 1,
            ")" => depth -= 1,
            value if found.name("value").is_some() && !is_placeholder(value) => {
                return format!("'{REDACTED}'");
            }
            _ => {}
        }
        found[0].to_owned()
    };
    CIPHER.replace_all(text, hide).into_owned()
}

fn has_secret_word(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let letters = text.replace(['.', '_', '-'], "");
    // Any header that a setting adds to a request may be the one that signs in.
    text.contains(".headers.") || SECRET_WORDS.iter().any(|word| letters.contains(word))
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
                "-- it's\n(password 'p') -- token 't'",
                "-- it's\n(password '#') -- token '#'",
            ),
            (
                "`it's`, url 'host=db Password=p'",
                "`it's`, url 'host=db Password=#'",
            ),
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
            (
                r#"('kafka.sasl.jaas.config' 'M required password="p";')"#,
                "('kafka.sasl.jaas.config' '#')",
            ),
            (
                "OPTIONS (port 1, passwd 4711) WHERE tokens = 2, token#3 = 't'",
                "OPTIONS (port 1, passwd '#') WHERE tokens = 2, token#3 = '#'",
            ),
            (
                "-- it's\nAES_Encrypt(trim(a), unhex('0f)'), '${K}') = 'x', aes_decrypt(b, 'k')",
                "-- it's\nAES_Encrypt(trim(a), unhex('#'), '${K}') = 'x', aes_decrypt(b, '#')",
            ),
            (
                "SET a.headers.X-Key=k; SET hivevar:pwd=p; SET a.Authorization=Basic b",
                "SET a.headers.X-Key='#'; SET hivevar:pwd='#'; SET a.Authorization='#'",
            ),
            (
                r#"map('a', 'b', 'Cookie', 'c'), '{"password": "p"}'"#,
                r##"map('a', 'b', 'Cookie', '#'), '{"password": "#"}'"##,
            ),
            (
                "f('Authorization: Basic b', 'Bearer t', 'Bearer ${T}')",
                "f('Authorization: #', 'Bearer #', 'Bearer ${T}')",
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
