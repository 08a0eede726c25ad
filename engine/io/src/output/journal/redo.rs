//! Finishes the commits in a dead run's journal.

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use tributary_plan::{Error, Result, Settings};

use super::contents::{self, Contents, JOURNAL, LogEntry, OtherOutput, Step, VERSION, at_target};
use crate::files::commit::record::{JOURNAL_POINTER, Target};
use crate::files::disk::{is_ours, lock};
use crate::files::{Location, cannot, stays_inside};
use crate::output::staging::Staging;

/// A journal with outputs that could not be finished. It stays until a run has reported them.
pub(in crate::output) struct Unfinished {
    /// The URLs of all the run's outputs.
    pub datasets: Vec<String>,
    pub behind: Vec<Uncommitted>,
    /// The journal's copies and pointers, the primary copy first.
    pub files: Vec<Location>,
}

pub(in crate::output) struct Uncommitted {
    pub description: String,
    pub dataset: String,
    /// The run died during this very commit, which may or may not have happened.
    pub is_in_doubt: bool,
}

pub(in crate::output) fn has_local_journal(folder: &Path) -> bool {
    !list_local(folder).is_empty()
}

/// The journals in a folder. They are listed under the folder's lock, since a live run locks its
/// journal only just after it has made it.
pub(in crate::output) fn local_journals(folder: &Path) -> Vec<Location> {
    match has_local_journal(folder).then(|| lock(folder)) {
        Some(Ok(_lock)) => list_local(folder),
        _ => Vec::new(),
    }
}

fn list_local(folder: &Path) -> Vec<Location> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_journal =
        |it: &fs::DirEntry| (it.file_name().as_encoded_bytes()).starts_with(JOURNAL.as_bytes());
    let journals = entries.filter(is_journal);
    journals
        .map(|entry| Location::local(entry.path()))
        .collect()
}

/// The journal that a file in a store's work folder is or points to, if it does either.
pub(in crate::output) fn journal_at(
    file: &Location,
    settings: &Settings,
) -> Result<Option<Location>> {
    let mut journal = file.clone();
    if file.name().starts_with(JOURNAL_POINTER) {
        let Some(url) = file.read()?.filter(|url| !url.is_empty()) else {
            return Ok(None);
        };
        journal = Location::parse(&String::from_utf8_lossy(&url), settings)?;
    }
    let is_writable = journal
        .store
        .as_ref()
        .is_none_or(|store| store.has_folders());
    Ok((journal.name().starts_with(JOURNAL) && is_writable).then_some(journal))
}

/// Whether a file in a store's work folder is or points to a journal that is still there.
pub(in crate::output) fn leads_to_journal(file: &Location, settings: &Settings) -> bool {
    let journal = journal_at(file, settings).ok().flatten();
    journal.is_some_and(|it| it.exists().unwrap_or(true))
}

/// Commits the outputs in a dead run's journal, and removes the journal. If some cannot be
/// committed, the journal stays and those are returned.
pub(in crate::output) fn finish(
    journal: &Location,
    settings: &Settings,
) -> Result<Option<Unfinished>> {
    match journal.as_local() {
        Some(copy) => finish_local(copy, settings),
        None => {
            let Some((mut contents, steps)) = journal.read()?.as_deref().and_then(contents::parse)
            else {
                return Ok(None);
            };
            // Anyone who can write to the store can forge this journal, so its local paths are
            // ignored.
            (contents.local, contents.copies) = (Vec::new(), Vec::new());
            redo(&contents, &steps, journal, settings)
        }
    }
}

fn finish_local(copy: &Path, settings: &Settings) -> Result<Option<Unfinished>> {
    let Some((lock, text)) = read_local(copy)? else {
        return Ok(None);
    };
    drop(lock);
    let primary = contents::parse(&text).and_then(|(it, _)| it.copies.into_iter().next());
    if let Some(primary) = primary
        && let Some((_lock, text)) = read_local(&primary)?
        && let Some((contents, steps)) = contents::parse(&text)
    {
        return redo(&contents, &steps, &Location::local(primary), settings);
    }
    contents::remove(&Location::local(copy));
    Ok(None)
}

/// Locks and reads a copy, and so waits while its run is alive. `None` if it is gone by then.
/// `None` too if it is another user's, who could otherwise move folders with our permissions.
fn read_local(copy: &Path) -> Result<Option<(File, Vec<u8>)>> {
    let Ok(mut file) = File::open(copy) else {
        return Ok(None);
    };
    let failed = cannot("read", copy);
    if !is_ours(&file.metadata().map_err(&failed)?) {
        return Ok(None);
    }
    let mut text = Vec::new();
    (file.lock().and_then(|()| file.read_to_end(&mut text))).map_err(&failed)?;
    Ok(copy.exists().then_some((file, text)))
}

fn redo(
    contents: &Contents,
    steps: &[Step],
    primary: &Location,
    settings: &Settings,
) -> Result<Option<Unfinished>> {
    if contents.version > VERSION {
        let problem = format!("{primary} was left by a later version, which must finish it");
        return Err(Error::plain(problem));
    }
    let in_context = |error: Error| error.context(format!("finishing the commit in {primary}"));
    contents.local.iter().try_for_each(Staging::finish)?;
    for commit in &contents.in_stores {
        let finish = |target: Target| commit.run_if_journaled(target);
        at_target(commit, settings, finish).map_err(in_context)?;
    }
    let mut behind = Vec::new();
    for other in &contents.others {
        behind.extend(redo_other(other, steps, primary, settings).map_err(in_context)?);
    }
    let mut files = vec![primary.clone()];
    files.extend(contents.copies.iter().skip(1).map(Location::local));
    for url in &contents.pointers {
        let pointer = Location::parse(url, settings)?;
        if pointer.store.is_some() && pointer.name().starts_with(JOURNAL_POINTER) {
            files.push(pointer);
        }
    }
    if behind.is_empty() {
        files.iter().for_each(contents::remove);
        return Ok(None);
    }
    let datasets = contents.datasets.clone();
    Ok(Some(Unfinished {
        datasets,
        behind,
        files,
    }))
}

fn redo_other(
    other: &OtherOutput,
    steps: &[Step],
    primary: &Location,
    settings: &Settings,
) -> Result<Option<Uncommitted>> {
    let is_done = steps.contains(&Step::Done(other.committed_by))
        || match &other.log_entry {
            Some(entry) => redo_log_entry(entry, primary, settings)?,
            None => false,
        };
    Ok((!is_done).then(|| Uncommitted {
        description: other.description.clone(),
        dataset: other.dataset.clone(),
        is_in_doubt: steps.contains(&Step::Begun(other.committed_by)),
    }))
}

/// Makes a log entry, unless it is there already. False if another writer has taken its version, or
/// a file that it needs is gone.
fn redo_log_entry(entry: &LogEntry, primary: &Location, settings: &Settings) -> Result<bool> {
    let table = Location::parse(&entry.table, settings)?;
    let within = |url: &str| {
        let name = url.strip_prefix(&entry.table)?.strip_prefix('/')?;
        stays_inside(name.as_ref()).then(|| table.join(name))
    };
    let is_allowed = table.store.is_some() || primary.store.is_none();
    let Some(file) = within(&entry.file).filter(|_| is_allowed) else {
        return Ok(false);
    };
    if let Some(text) = file.read()? {
        return Ok(text == entry.text.as_bytes());
    }
    for url in &entry.needs {
        if !within(url).map_or(Ok(false), |file| file.exists())? {
            return Ok(false);
        }
    }
    file.create(entry.text.as_bytes())
}
