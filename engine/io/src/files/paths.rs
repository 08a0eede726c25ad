//! Paths as users write them: relative, as `file:` URLs, or as patterns.

use std::fs;
use std::path::{Component, Path, PathBuf};

use tributary_plan::{DatasetName, Error, Result};

use super::{cannot, is_hidden};

/// How many paths the braces of one pattern may stand for.
const MOST_ALTERNATIVES: usize = 100_000;

pub(crate) fn local_path(path: &str) -> Result<PathBuf> {
    let is_scheme = |word: &str| word.len() > 1 && word.chars().all(char::is_alphanumeric);
    let local = match (path.strip_prefix("file:"), path.split_once("://")) {
        (Some(rest), _) => {
            let without_host = rest.strip_prefix("//localhost");
            without_host.or(rest.strip_prefix("//")).unwrap_or(rest)
        }
        (None, Some((scheme, _))) if is_scheme(scheme) => {
            return Err(Error::unsupported(format!("the file system `{scheme}:`")));
        }
        _ => path,
    };
    if local.is_empty() {
        return Err(Error::plain("the path is empty"));
    }
    Ok(local.into())
}

/// From the root, without `.` and `..`. Links are not followed.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut clean = PathBuf::new();
    for component in whole.components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    clean
}

/// Where a path really leads, through any links. It need not exist.
pub(crate) fn resolve(path: &Path) -> PathBuf {
    let whole = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut real = PathBuf::new();
    for component in whole.components() {
        match component {
            Component::ParentDir => drop(real.pop()),
            other => {
                real.push(other);
                real = real.canonicalize().unwrap_or(real);
            }
        }
    }
    real
}

/// Several paths are named by the pattern that stands for them all.
pub(crate) fn dataset_name(paths: &[PathBuf]) -> DatasetName {
    let paths: Vec<PathBuf> = paths.iter().map(|path| absolute(path)).collect();
    let name = match paths.as_slice() {
        [path] => path.clone(),
        _ => {
            let holds_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
            let mut folders = paths
                .iter()
                .take(1)
                .flat_map(|path| path.ancestors().skip(1));
            let shared = folders.find(holds_all).unwrap_or(Path::new("/"));
            let rests = paths
                .iter()
                .filter_map(|path| path.strip_prefix(shared).ok());
            let rests: Vec<_> = rests.map(Path::to_string_lossy).collect();
            shared.join(format!("{{{}}}", rests.join(",")))
        }
    };
    DatasetName {
        namespace: "file".into(),
        name: name.to_string_lossy().into_owned(),
    }
}

/// The existing paths that a path or pattern stands for. A path that exists is never a pattern.
pub(crate) fn expand(path: &Path) -> Result<Vec<PathBuf>> {
    if path.try_exists().map_err(cannot("read", path))? {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for pattern in alternatives(&path.to_string_lossy())? {
        let mut matches = vec![PathBuf::new()];
        for component in Path::new(&pattern).components() {
            let pattern = component.as_os_str().to_string_lossy();
            let mut deeper = Vec::new();
            for folder in &matches {
                add_matches(folder, &pattern, &mut deeper)?;
            }
            matches = deeper;
        }
        found.extend(matches);
    }
    found.sort();
    found.dedup();
    Ok(found)
}

fn add_matches(folder: &Path, pattern: &str, out: &mut Vec<PathBuf>) -> Result<()> {
    let literal = folder.join(pattern);
    if literal.exists() {
        out.push(literal);
        return Ok(());
    }
    let listed = Path::new(".").join(folder);
    if !pattern.contains(['*', '?', '[']) || !listed.is_dir() {
        return Ok(());
    }
    // Hadoop negates a class with `^`, and takes `**` for `*`.
    let matcher = glob::Pattern::new(&pattern.replace("[^", "[!").replace("**", "*"))
        .map_err(|error| Error::plain(format!("invalid pattern `{pattern}`: {}", error.msg)))?;
    for entry in fs::read_dir(&listed).map_err(cannot("list", folder))? {
        let name = entry.map_err(cannot("list", folder))?.file_name();
        let text = name.to_string_lossy();
        if matcher.matches(&text) && (!is_hidden(&text) || is_hidden(pattern)) {
            out.push(folder.join(name));
        }
    }
    Ok(())
}

/// Multiplies out `{a,b}`, innermost first.
fn alternatives(pattern: &str) -> Result<Vec<String>> {
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = open.pop() {
        let parts = pattern.split_once('}').and_then(|(head, after)| {
            let (before, choices) = head.rsplit_once('{')?;
            Some((before, choices, after))
        });
        match parts {
            Some((before, choices, after)) => {
                let choices = choices.split(',');
                open.extend(choices.map(|choice| format!("{before}{choice}{after}")));
            }
            None => done.push(pattern),
        }
        if open.len() + done.len() > MOST_ALTERNATIVES {
            return Err(Error::plain(format!(
                "a pattern's braces may stand for at most {MOST_ALTERNATIVES} paths"
            )));
        }
    }
    Ok(done)
}
