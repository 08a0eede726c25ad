//! The options of a reader or a writer, by Spark's names.

use std::str::FromStr;

use tributary_plan::{Error, Result};

/// Named settings of a format. Names may have any letter case.
#[derive(Clone, Debug, Default)]
pub struct Options(Vec<(String, String)>);

impl Options {
    /// Replaces any earlier value of that name.
    pub fn set(&mut self, key: impl Into<String>, value: impl Into<String>) {
        let key = key.into();
        self.0
            .retain(|(known, _)| !known.eq_ignore_ascii_case(&key));
        self.0.push((key, value.into()));
    }

    /// As [`Options::set`], unless it has a value already.
    pub fn set_default(&mut self, key: &str, value: &str) {
        if self.get(key).is_none() {
            self.set(key, value);
        }
    }

    /// The value of that name, in any letter case.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut pairs = self.iter();
        let found = pairs.find(|(known, _)| known.eq_ignore_ascii_case(key));
        found.map(|(_, value)| value)
    }

    /// The names, as they were spelled, and their values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut options = Self::default();
        for (key, value) in pairs {
            options.set(key, value);
        }
        options
    }
}

/// Hands out options and remembers which were asked for, so that any other can be refused.
///
/// ```
/// # use tributary_io::{OptionReader, Options};
/// let given = Options::from_iter([("PAGESIZE", "50"), ("verbos", "true")]);
/// let mut options = OptionReader::new(&given);
/// assert_eq!(options.number("pageSize")?, Some(50));
/// assert!(!options.is_on("verbose")?);
///
/// let error = options.finish("reading logs").unwrap_err();
/// assert!(error.to_string().contains("did you mean `verbose`"));
/// # Ok::<(), tributary_plan::Error>(())
/// ```
pub struct OptionReader<'a> {
    options: &'a Options,
    known: Vec<&'static str>,
}

impl<'a> OptionReader<'a> {
    /// The option `path` counts as known from the start.
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            known: vec!["path"],
        }
    }

    /// Gives an option's value as it was written.
    pub fn text(&mut self, name: &'static str) -> Option<&'a str> {
        self.known.push(name);
        self.options.get(name)
    }

    /// Gives the value of an option that has two names.
    pub fn either(&mut self, name: &'static str, alias: &'static str) -> Option<&'a str> {
        self.text(name).or(self.text(alias))
    }

    /// Reads an option that is `true` or `false`, in any letter case.
    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    /// A flag whose default is false.
    pub fn is_on(&mut self, name: &'static str) -> Result<bool> {
        Ok(self.flag(name)?.unwrap_or(false))
    }

    /// A whole number within the range of `T`.
    pub fn number<T: FromStr>(&mut self, name: &'static str) -> Result<Option<T>> {
        let parse = |text: &str| {
            let number = text.trim().parse();
            number.map_err(|_| invalid(name, "a whole number that is not negative", text))
        };
        self.text(name).map(parse).transpose()
    }

    /// A number of bytes, such as `512m` or `10GB`.
    pub fn size(&mut self, name: &'static str) -> Result<Option<u64>> {
        let parse =
            |text| parse_size(text).ok_or_else(|| invalid(name, "a size, such as 512m", text));
        self.text(name).map(parse).transpose()
    }

    /// Reads an option that must be one of the words in `choices`, in any letter case, and gives
    /// the value that goes with the word.
    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        let is_it = |(word, _): &&(&str, T)| word.eq_ignore_ascii_case(text.trim());
        if let Some((_, choice)) = choices.iter().find(is_it) {
            return Ok(Some(*choice));
        }
        let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
        Err(invalid(name, &format!("one of {}", words.join(", ")), text).suggesting(text, words))
    }

    /// Reads an option that is one ASCII character. The inner `None` stands for an empty value,
    /// which turns the feature off.
    pub(crate) fn character(&mut self, name: &'static str) -> Result<Option<Option<u8>>> {
        match self.text(name).map(|text| (text, text.as_bytes())) {
            None => Ok(None),
            Some((_, [] | [0])) => Ok(Some(None)),
            Some((_, [byte])) => Ok(Some(Some(*byte))),
            Some((text, _)) => Err(invalid(name, "one ASCII character", text)),
        }
    }

    /// Accepts options without reading them. It is for those that ask for what we do anyway, or
    /// that tune something we do not have.
    pub fn accept(&mut self, names: &[&'static str]) {
        self.known.extend(names);
    }

    /// Accepts one of Spark's options with the `supported` value, and refuses any other value by
    /// name.
    pub fn only(&mut self, name: &'static str, supported: &str) -> Result<()> {
        match self.text(name) {
            Some(text) if !text.eq_ignore_ascii_case(supported) => Err(Error::unsupported(
                format!("the option `{name}` with a value other than `{supported}`"),
            )),
            _ => Ok(()),
        }
    }

    /// Refuses any option that has not been read or accepted. `subject` completes the message, and
    /// is for example "reading csv".
    pub fn finish(&self, subject: &str) -> Result<()> {
        let is_known = |key: &str| self.known.iter().any(|name| name.eq_ignore_ascii_case(key));
        match self.options.iter().find(|(key, _)| !is_known(key)) {
            Some((key, _)) => Err(
                Error::plain(format!("unknown option `{key}` for {subject}"))
                    .suggesting(key, &self.known),
            ),
            None => Ok(()),
        }
    }
}

pub(crate) fn invalid(name: &str, expected: &str, text: &str) -> Error {
    Error::plain(format!("the option `{name}` must be {expected}"))
        .with_detail(format!("it is '{text}'"))
}

/// Parses a size such as `512m`. As in Spark and Hadoop, `k` and `kb` both mean 1,024.
pub(crate) fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_lowercase();
    let units = [("k", 10), ("m", 20), ("g", 30), ("t", 40), ("", 0)];
    units.into_iter().find_map(|(unit, shift)| {
        let digits = text.trim_end_matches('b').strip_suffix(unit)?;
        digits.trim().parse::<u64>().ok()?.checked_mul(1 << shift)
    })
}
