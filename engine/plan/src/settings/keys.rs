//! Looks a configuration key up in the table of settings, and checks its value.

use std::sync::LazyLock;

use super::table::{GROUPS, Group, Treatment};
use crate::{Error, Result};

/// How the keys of Hadoop and its relatives start. Spark also takes these after `spark.hadoop.`.
const HADOOP_NAMESPACES: &str = "avro. datanucleus. delta. dfs. fs. google.cloud. hadoop. hive. \
    io. ipc. javax.jdo. mapred. mapreduce. orc. parquet. textinputformat. tez. yarn.";

/// Under these, a key that the table lacks is refused. The rest of Spark's own keys tune its
/// daemons, and `spark-submit` makes users put their own keys under `spark.` too.
const STRICT_SPARK_NAMESPACES: &str = "spark.databricks. spark.delta. spark.sql. spark.tributary.";

/// A key that is this few edits from one in the table is a typo, and not the user's own.
const MOST_TYPOS: usize = 2;

/// One key of the table, or one family of keys.
struct Entry {
    pattern: String,
    /// Empty if any value is taken.
    values: Vec<&'static str>,
    group: &'static Group,
}

/// The most specific patterns come first, so that an exception wins over its family.
static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
    let mut entries = Vec::new();
    for group in GROUPS {
        for key in group.keys.split_whitespace() {
            let (name, values) = key.split_once('=').unwrap_or((key, ""));
            entries.push(Entry {
                pattern: format!("{}{name}", group.prefix),
                values: values.split_terminator('|').collect(),
                group,
            });
        }
    }
    entries.sort_by_key(|it| {
        let is_family = it.pattern.contains('*');
        (is_family, std::cmp::Reverse(it.pattern.len()))
    });
    entries
});

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, rest)) => text.strip_prefix(start).is_some_and(|text| {
            let mut cuts = (0..=text.len()).filter(|&at| text.is_char_boundary(at));
            cuts.any(|at| matches(rest, &text[at..]))
        }),
    }
}

fn starts_with_any(key: &str, prefixes: &str) -> bool {
    let key = key.to_ascii_lowercase();
    prefixes.split_whitespace().any(|it| key.starts_with(it))
}

/// The name that Hadoop knows the key by, if Spark would hand it to Hadoop as one of Hadoop's own.
pub fn hadoop_key(key: &str) -> Option<&str> {
    let name = match key.strip_prefix("spark.") {
        Some(rest) if rest.starts_with("hive.") => rest,
        Some(rest) => rest.strip_prefix("hadoop.")?,
        None => key,
    };
    starts_with_any(name, HADOOP_NAMESPACES).then_some(name)
}

/// One name for all the spellings of a key, such as `hive.x`, `spark.hive.x` and `spark.hadoop.hive.x`.
pub fn canonical_key(key: &str) -> &str {
    hadoop_key(key).unwrap_or(key)
}

fn find(key: &str) -> Option<&'static Entry> {
    let exactly = |key: &str| ENTRIES.iter().find(|it| matches(&it.pattern, key));
    match key.strip_prefix("fs.s3a.bucket.") {
        // A bucket's name may hold dots, so each dot may be the one that ends it.
        Some(rest) => (rest.match_indices('.'))
            .find_map(|(at, _)| exactly(&format!("fs.s3a{}", &rest[at..])))
            .or_else(|| exactly(key)),
        None => exactly(key),
    }
}

/// The value that holds while the key is not set, where the table gives one.
pub fn default_value(key: &str) -> Option<&'static str> {
    // Every query asks for some defaults, so this reads the table as it is and builds no `ENTRIES`.
    let key = Some(canonical_key(key)).filter(|it| !it.contains('*'))?;
    let values = GROUPS.iter().find_map(|group| {
        let name = key.strip_prefix(group.prefix)?;
        let mut entries = group.keys.split_ascii_whitespace();
        entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
    })?;
    let first = values.split_terminator('|').next();
    first.filter(|it| !it.contains('*'))
}

/// Refuses a setting that we would otherwise ignore to the user's harm, or cannot judge.
pub fn check_setting(key: &str, value: &str) -> Result<()> {
    let name = canonical_key(key);
    if let Some(entry) = find(name) {
        return entry.check(key, value);
    }
    let is_reserved = hadoop_key(key).is_some() || starts_with_any(key, STRICT_SPARK_NAMESPACES);
    if !is_reserved && !starts_with_any(key, "spark.") {
        return Ok(());
    }
    let error = Error::unsupported(format!("the setting `{key}`"));
    match misspelled(name) {
        Some(meant) => Err(error.with_help(format!("did you mean `{meant}`?"))),
        None if is_reserved => Err(error.with_help(
            "it could change results or protect data, so it is not ignored; \
             docs/settings.md lists the keys that are taken",
        )),
        None => Ok(()),
    }
}

/// As [`check_setting`] for a key in one of Hadoop's site files.
pub fn check_site_setting(key: &str, value: &str) -> Result<()> {
    match find(key) {
        Some(entry) if entry.group.protects_data => entry.check(key, value),
        _ => Ok(()),
    }
}

/// The key of the table that `key` is a typo of, or that it is with `sql.` left out.
fn misspelled(key: &str) -> Option<&'static str> {
    let key = key.to_lowercase();
    let edits = |known: &str| {
        let known = known.to_lowercase();
        match known.replacen("spark.sql.", "spark.", 1) == key {
            true => 1,
            false => strsim::osa_distance(&key, &known),
        }
    };
    let known = ENTRIES.iter().filter(|it| {
        // A slip in a key that does nothing here does no harm, and may well be the user's own key.
        !it.pattern.contains('*') && it.group.treatment != Treatment::Harmless
    });
    let scored = known.map(|it| (edits(&it.pattern), it.pattern.as_str()));
    let (edits, meant) = scored.min()?;
    (edits <= MOST_TYPOS).then_some(meant)
}

impl Entry {
    /// Each item of a list must be one of the entry's values.
    fn takes(&self, value: &str) -> bool {
        let is_listed = |item: &str| {
            let item = item.trim().to_lowercase();
            (self.values.iter()).any(|it| matches(&it.to_lowercase(), &item))
        };
        self.values.is_empty() || value.split(',').all(is_listed)
    }

    fn check(&self, key: &str, value: &str) -> Result<()> {
        let listed = || {
            let values = self.values.iter().filter(|it| **it != "*");
            Vec::from_iter(values.copied()).join(" or ")
        };
        match self.group.treatment {
            Treatment::Harmless => Ok(()),
            Treatment::Honoured | Treatment::HarmlessAt if self.takes(value) => Ok(()),
            Treatment::Honoured => {
                let message = format!("`{key}` must be {}", listed());
                let error = Error::new("INVALID_CONF_VALUE", message);
                Err(error.with_detail(format!("it is '{value}'")))
            }
            // An empty value leaves a key unset.
            Treatment::HarmlessAt | Treatment::Refused if value.is_empty() => Ok(()),
            Treatment::HarmlessAt => {
                let error = Error::unsupported(format!("`{key}` other than {}", listed()));
                Err(error.with_help(self.group.note))
            }
            Treatment::Refused => {
                Err(Error::unsupported(format!("the setting `{key}`")).with_help(self.group.note))
            }
        }
    }
}
