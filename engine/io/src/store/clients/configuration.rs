//! Hadoop's configuration: the session's keys, over those of the files in `HADOOP_CONF_DIR`.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, fs};

use roxmltree::{Document, Node, ParsingOptions};
use tributary_plan::settings::check_site_setting;
use tributary_plan::{Error, KeyValues, Result};

const FILES: [&str; 3] = ["core-site.xml", "hdfs-site.xml", "emrfs-site.xml"];
/// Hadoop's own limit on `${...}` in one value.
const MOST_SUBSTITUTIONS: usize = 20;
/// Files that include each other deeper than this do so in a circle.
const DEEPEST_INCLUDE: usize = 16;

pub(super) struct Configuration {
    values: BTreeMap<String, String>,
    /// For each key that a site file sets and the session does not, that file.
    files: BTreeMap<String, PathBuf>,
}

impl Configuration {
    pub fn load(session: &KeyValues) -> Result<Self> {
        let home = || env::var_os("HADOOP_HOME").map(|home| Path::new(&home).join("etc/hadoop"));
        let folder = env::var_os("HADOOP_CONF_DIR").map(PathBuf::from);
        let mut conf = Self {
            values: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        if let Some(folder) = folder.or_else(home) {
            for name in FILES {
                conf.read_file(&folder.join(name), 0)?;
            }
        }
        for (key, value) in session.iter() {
            conf.values.insert(key.into(), value.into());
            conf.files.remove(key);
        }
        Ok(conf)
    }

    /// Returns whether the file exists.
    fn read_file(&mut self, path: &Path, depth: usize) -> Result<bool> {
        let Some(bytes) = read_if_present(path)? else {
            return Ok(false);
        };
        let text = String::from_utf8_lossy(&bytes);
        let options = ParsingOptions {
            allow_dtd: true,
            ..ParsingOptions::default()
        };
        let document = Document::parse_with_options(&text, options);
        let document =
            document.map_err(|error| Error::plain(error.to_string()).context(path.display()))?;
        self.read_element(document.root_element(), path, depth)?;
        Ok(true)
    }

    fn read_element(&mut self, element: Node, file: &Path, depth: usize) -> Result<()> {
        match element.tag_name().name() {
            "property" => {
                let part = |name: &str| {
                    let child = element.children().find(|it| it.has_tag_name(name));
                    let text = child.map(|it| it.text().unwrap_or_default());
                    text.or(element.attribute(name)).map(str::trim)
                };
                if let (Some(name), Some(value)) = (part("name"), part("value")) {
                    self.values.insert(name.into(), value.into());
                    self.files.insert(name.into(), file.into());
                }
                Ok(())
            }
            "include" => self.include(element, file, depth + 1),
            _ => (element.children()).try_for_each(|child| self.read_element(child, file, depth)),
        }
    }

    /// Follows `<xi:include href="...">`. As in Hadoop, a missing file needs an `<xi:fallback>`.
    fn include(&mut self, element: Node, file: &Path, depth: usize) -> Result<()> {
        let href = element.attribute("href").unwrap_or_default();
        let failure = |problem: &str| {
            let message = format!("the file that it includes, `{href}`, {problem}");
            Err(Error::plain(message).context(file.display()))
        };
        let path = (href.strip_prefix("file://").or(href.strip_prefix("file:"))).unwrap_or(href);
        if path.contains("://") {
            return failure("must be a local file");
        }
        if depth > DEEPEST_INCLUDE {
            return failure("includes itself");
        }
        if self.read_file(&file.with_file_name("").join(path), depth)? {
            return Ok(());
        }
        let mut children = element.children();
        match children.find(|it| it.tag_name().name() == "fallback") {
            Some(fallback) => self.read_element(fallback, file, depth),
            None => failure("does not exist"),
        }
    }

    /// Refuses a key of the site files that protects data and that we would ignore. Only the keys
    /// for which `applies` holds count: those of the store that is being opened.
    pub fn check_site_files(&self, applies: impl Fn(&str) -> bool) -> Result<()> {
        for (key, file) in self.files.iter().filter(|(key, _)| applies(key)) {
            let value = self.get(key).unwrap_or_default();
            check_site_setting(key, &value).map_err(|error| error.context(file.display()))?;
        }
        Ok(())
    }

    /// An empty value is none. `${key}` and `${env.NAME}` are replaced, as in Hadoop.
    pub fn get(&self, key: &str) -> Option<String> {
        let mut value = self.values.get(key)?.clone();
        for _ in 0..MOST_SUBSTITUTIONS {
            let reference = value.split_once("${").and_then(|it| it.1.split_once('}'));
            let Some((name, _)) = reference else {
                break;
            };
            let known = match name.strip_prefix("env.") {
                Some(variable) => environment_variable(variable),
                None => self.values.get(name).cloned(),
            };
            match known {
                Some(known) => value = value.replacen(&format!("${{{name}}}"), &known, 1),
                None => break,
            }
        }
        Some(value).filter(|it| !it.is_empty())
    }

    #[cfg(feature = "hdfs")]
    pub fn all(&self) -> impl Iterator<Item = (String, String)> {
        let keys = self.values.keys();
        keys.filter_map(|key| Some((key.clone(), self.get(key)?)))
    }
}

/// `NAME`, or with a default as in a shell: `NAME:-default` or `NAME-default`.
fn environment_variable(reference: &str) -> Option<String> {
    let Some((name, default)) = reference.split_once('-') else {
        return env::var(reference).ok();
    };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|it| !it.is_empty()),
        None => env::var(name).ok(),
    };
    value.or_else(|| Some(default.to_owned()))
}

/// Reads a local file, or gives `None` if it does not exist.
pub(super) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(Error::plain(format!(
            "cannot read {}: {error}",
            path.display()
        ))),
    }
}
