//! Expands Hadoop's glob patterns, on the local disk and in a store.

use std::fs;
use std::path::{Path, PathBuf};

use tributary_plan::{Error, Result};

use super::{Location, cannot, is_hidden};
use crate::store::{Entry, Store};

/// How many paths the braces of one pattern may stand for.
const MOST_ALTERNATIVES: usize = 100_000;
const WILDCARDS: [char; 3] = ['*', '?', '['];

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
    if !pattern.contains(WILDCARDS) || !listed.is_dir() {
        return Ok(());
    }
    let matches = matcher(pattern)?;
    for entry in fs::read_dir(&listed).map_err(cannot("list", folder))? {
        let name = entry.map_err(cannot("list", folder))?.file_name();
        if matches(&name.to_string_lossy()) {
            out.push(folder.join(name));
        }
    }
    Ok(())
}

/// Tests a name against one part of a pattern.
fn matcher(pattern: &str) -> Result<impl Fn(&str) -> bool> {
    // Hadoop negates a class with `^`, and takes `**` for `*`.
    let matcher = glob::Pattern::new(&pattern.replace("[^", "[!").replace("**", "*"))
        .map_err(|error| Error::plain(format!("invalid pattern `{pattern}`: {}", error.msg)))?;
    Ok(move |name: &str| matcher.matches(name) && (!is_hidden(name) || is_hidden(pattern)))
}

/// As [`expand`], in a store. Only the folders in which a wildcard stands are listed.
pub(super) fn expand_remote(store: &dyn Store, place: &Location) -> Result<Vec<Entry>> {
    let entry = |path: &Path| store.entry(path).map_err(place.at(path).cannot("read"));
    let text = place.path.to_string_lossy();
    let is_pattern = store.has_folders() && (text.contains(WILDCARDS) || text.contains('{'));
    let as_written = entry(&place.path)?;
    if as_written.is_some() || !is_pattern {
        return Ok(Vec::from_iter(as_written));
    }
    let mut found = Vec::new();
    for pattern in alternatives(&text)? {
        // These are the paths that match so far, each with its entry if a listing has supplied
        // that.
        let mut matches: Vec<(PathBuf, Option<Entry>)> = vec![("/".into(), None)];
        for part in pattern.split('/').filter(|part| !part.is_empty()) {
            matches.retain(|(_, entry)| entry.as_ref().is_none_or(|it| it.is_folder));
            let folders = std::mem::take(&mut matches).into_iter();
            if !part.contains(WILDCARDS) {
                matches.extend(folders.map(|(folder, _)| (folder.join(part), None)));
                continue;
            }
            let is_match = matcher(part)?;
            for (folder, _) in folders {
                let children = store.children(&folder);
                let mut children = children.map_err(place.at(folder).cannot("list"))?;
                children.retain(|child| is_match(&place.at(&child.path).name()));
                matches.extend(children.into_iter().map(|it| (it.path.clone(), Some(it))));
            }
        }
        for (path, listed) in matches {
            found.extend(listed.map_or_else(|| entry(&path), |it| Ok(Some(it)))?);
        }
    }
    // An empty object may mark a folder of the same name.
    found.sort_by(|a, b| a.path.cmp(&b.path).then(b.is_folder.cmp(&a.is_folder)));
    found.dedup_by(|a, b| a.path == b.path);
    Ok(found)
}

/// Whether a path or pattern can stand for something inside `folder`, going by their names alone.
pub(crate) fn may_lie_below(pattern: &Path, folder: &Path) -> Result<bool> {
    let is_below = |pattern: &String| {
        let mut parts = Path::new(pattern).iter().map(|it| it.to_string_lossy());
        let mut names = folder.iter().map(|it| it.to_string_lossy());
        let fits = |name: &str, part: &str| name == part || matcher(part).is_ok_and(|it| it(name));
        names.all(|name| parts.next().is_some_and(|part| fits(&name, &part)))
            && parts.next().is_some()
    };
    Ok(alternatives(&pattern.to_string_lossy())?
        .iter()
        .any(is_below))
}

/// Expands the braces of a pattern, so that `{a,b}/x` gives `a/x` and `b/x`. Inner braces go first.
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
