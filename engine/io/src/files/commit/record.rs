//! The commit in a store, which can make one file appear at once, but not a folder.
//!
//! A commit begins when its record is made in the dataset's work folder; see [`super::history`].
//! The record lists all that is to be done, and each step is idempotent, so any run that finds a
//! record can finish the commit. No lock is held, and none can be left behind. New files appear
//! before any old one is removed, so a reader who consults the record always finds all of the old
//! files or all of the new.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tributary_plan::{Error, HashSet, Result};

use super::history::{History, marker_name, record_name};
use super::{COMMIT_HAS_BEGUN, Keep, SUCCESS, already_exists};
use crate::files::{Location, WORK_FOLDER, is_hidden, prune_above, stays_inside};
use crate::store::{Entry, PendingUpload, Store, for_each_at_once};

/// The prefix of a journal pointer: a file in the work folder that names the journal in which a
/// commit waits. It is removed when that commit is done. The word is part of the stored format.
pub(crate) const JOURNAL_POINTER: &str = "pledge-";
const VERSION: u32 = 2;

const REQUESTS_AT_ONCE: usize = 16;
/// How long a run waits for another to finish its own commit, before it takes that commit over.
pub(crate) const GRACE_SECONDS: i64 = 4;
pub(crate) const POLL: Duration = Duration::from_millis(100);
const PUBLISH_ATTEMPTS: u32 = 3;
/// A commit of this age has no live run behind it, and the store may have expired its uploads.
const ABANDONED_SECONDS: i64 = 3600;

/// A dataset's folder in a store.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub store: &'a dyn Store,
    pub place: &'a Location,
}

/// The contents of a commit record.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Commit {
    version: u32,
    /// The commit's id, which is also part of the name of each of its new files.
    pub id: String,
    /// The dataset's URL.
    pub target: String,
    /// Seconds since 1970.
    began: i64,
    pub keep: Keep,
    pub files: Vec<PendingUpload>,
    /// The partitions that a dynamic overwrite replaces.
    pub replaced: BTreeSet<PathBuf>,
    /// The names and texts of hidden files, such as `_SUCCESS`, which are written last.
    #[serde(rename = "notes")]
    pub metadata_files: Vec<(String, String)>,
    /// Multipart uploads of the `metadata_files` that are not empty. A plain write that arrives
    /// late would put an old text over a newer one, while an upload can be completed only once.
    #[serde(default)]
    pub metadata_uploads: Vec<PendingUpload>,
    /// Whether the commit is in a job's journal. It is then applied only while its journal pointer
    /// exists, so that the job and a run that recovers it cannot both apply it.
    #[serde(rename = "is_pledged")]
    pub is_journaled: bool,
}

/// The record of a commit that is not over.
pub(crate) struct Pending {
    pub commit: Commit,
    number: u64,
    record: Location,
}

impl<'a> Target<'a> {
    pub fn of(place: &'a Location) -> Option<Self> {
        let store = place.store.as_deref()?;
        Some(Self { store, place })
    }

    pub fn work(&self, name: impl AsRef<Path>) -> Location {
        self.place.join(WORK_FOLDER).join(name)
    }

    pub fn journal_pointer(&self, id: &str) -> Location {
        self.work(format!("{JOURNAL_POINTER}{id}"))
    }

    /// All files in the dataset's folder, hidden ones too, except those in the work folder.
    pub fn files(&self) -> Result<Vec<Entry>> {
        let files = (self.store).files_under(&self.place.path, |name| name != WORK_FOLDER);
        files.map_err(self.place.cannot("list"))
    }

    pub fn remove(&self, files: &[PathBuf]) -> Result<()> {
        let removed = self.store.remove(files);
        removed.map_err(self.place.cannot("remove files from"))?;
        prune_above(self.store, files, &self.place.path);
        Ok(())
    }

    pub fn history(&self) -> Result<History> {
        History::read(self.store, self.place)
    }

    /// The commit that is under way. `None` if there is none, or if its record has been removed
    /// since `history` was read.
    pub fn pending(&self, history: &History) -> Result<Option<Pending>> {
        let Some(record) = history.pending_record().map(|name| self.work(name)) else {
            return Ok(None);
        };
        let Some(text) = record.read()? else {
            return Ok(None);
        };
        let commit = serde_json::from_slice::<Commit>(&text).ok();
        let commit = commit.filter(|it| it.version <= VERSION && it.is_within(&self.place.path));
        let problem = || format!("{record} was left by a later version, or for another folder");
        Ok(Some(Pending {
            commit: commit.ok_or_else(|| Error::plain(problem()))?,
            number: history.last() + 1,
            record,
        }))
    }

    /// Waits for or finishes each commit that is under way, and returns the history once none is.
    /// `is_dead` says whether the run with a given commit id is known to have died, so that there
    /// is no need to wait for it.
    pub fn finish_pending(&self, is_dead: impl Fn(&str) -> bool) -> Result<History> {
        loop {
            let history = self.history()?;
            if history.pending_record().is_none() {
                return Ok(history);
            }
            let Some(pending) = self.pending(&history)? else {
                continue;
            };
            if history.find(&pending.commit.id).is_none() {
                let help = "a commit that cannot be finished is undone once it is an hour old";
                let finished = pending.wait_or_finish(*self, is_dead(&pending.commit.id));
                finished.map_err(|it| it.context("finishing an earlier commit").with_help(help))?;
            }
            // A numbered record is removed by the run that made it. The unnumbered record of
            // version 1 must go now, or it would count as the next commit's.
            if pending.record.name() != record_name(pending.number) {
                self.remove(&[pending.record.path])?;
            }
        }
    }
}

impl Pending {
    fn wait_or_finish(&self, target: Target, is_dead: bool) -> Result<()> {
        let deadline = self.commit.began.min(now()) + GRACE_SECONDS;
        while !is_dead && now() < deadline {
            sleep(POLL);
            if target.history()?.last() >= self.number {
                return Ok(());
            }
        }
        self.finish(target).map(drop)
    }

    /// Whether the commit is still under way.
    pub fn is_current(&self, target: Target) -> Result<bool> {
        let pending = target.pending(&target.history()?)?;
        Ok(pending.is_some_and(|it| it.number == self.number && it.commit.id == self.commit.id))
    }

    /// Applies the commit and writes its marker. False if another run has finished it first.
    fn finish(&self, target: Target) -> Result<bool> {
        let commit = &self.commit;
        let pointer = target.journal_pointer(&commit.id);
        if (!commit.is_journaled || pointer.exists()?) && !self.apply(target)? {
            return Ok(false);
        }
        if commit.is_journaled {
            target.remove(&[pointer.path])?;
        }
        let marker = marker_name(self.number, commit.keep.removes_files(), &commit.id);
        target.work(marker).write(b"").map(|()| true)
    }

    /// Publishes the new files, removes those that they replace, and writes the hidden ones. False if
    /// another run has finished the commit first.
    fn apply(&self, target: Target) -> Result<bool> {
        let (commit, folder) = (&self.commit, &target.place.path);
        let mut others = Vec::new();
        let mut is_partly_published = false;
        if !matches!(commit.keep, Keep::AllFiles | Keep::InPlace) {
            let own = commit.own_paths(folder);
            others.extend(target.files()?.into_iter().map(|it| it.path));
            let is_new = |path: &PathBuf| path.to_string_lossy().contains(&commit.id);
            is_partly_published = others.iter().any(is_new);
            others.retain(|path| !own.contains(path));
            // If this commit is still under way after the listing, no later commit has begun. So we
            // cannot take a later commit's files for old ones, and remove them.
            if !self.is_current(target)? {
                return Ok(false);
            }
        }
        // If an earlier attempt has published a file, it found the folder empty. To give up now, for
        // what has appeared since, would leave a part of the rows there.
        let needs_empty_folder = matches!(commit.keep, Keep::NothingIsThere | Keep::OldDataset);
        if needs_empty_folder && !others.is_empty() && !is_partly_published {
            commit.discard(target);
            return Ok(true);
        }
        let writes_success = commit.metadata_files.iter().any(|it| it.0 == SUCCESS);
        if writes_success && commit.keep != Keep::InPlace {
            target.remove(&[folder.join(SUCCESS)])?;
        }
        match publish(target, &commit.files) {
            Ok(()) => {}
            Err(_) if !self.is_current(target)? => return Ok(false),
            Err(_) if commit.must_be_undone(target)? => {
                return commit.undo(target).map(|()| true);
            }
            Err(error) => return Err(error),
        }
        others.retain(|path| commit.replaces(folder, path));
        // A table's definition goes before its rows, so that it is never found without them.
        let is_metadata = |path: &PathBuf| is_hidden(&target.place.at(path).name());
        let (metadata, data): (Vec<_>, Vec<_>) = others.into_iter().partition(is_metadata);
        target.remove(&metadata)?;
        target.remove(&data)?;
        self.write_metadata(target)
    }

    fn write_metadata(&self, target: Target) -> Result<bool> {
        for (name, text) in &self.commit.metadata_files {
            let file = target.place.join(name);
            let mut uploads = self.commit.metadata_uploads.iter();
            let upload = uploads.find(|it| it.path == file.path);
            if upload.is_some_and(|it| target.store.publish(it).is_ok()) {
                continue;
            }
            if !self.is_current(target)? {
                return Ok(false);
            }
            file.write(text.as_bytes())?;
        }
        Ok(true)
    }
}

fn has_begun(error: Error) -> Error {
    error.with_help(COMMIT_HAS_BEGUN)
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

impl Commit {
    pub fn new(id: &str, target: &Location, keep: Keep) -> Self {
        Self {
            version: VERSION,
            id: id.into(),
            target: target.url(),
            began: 0,
            keep,
            files: Vec::new(),
            replaced: BTreeSet::new(),
            metadata_files: Vec::new(),
            metadata_uploads: Vec::new(),
            is_journaled: false,
        }
    }

    /// Whether all the paths in the commit lie inside `folder`. Anyone who can write to the folder
    /// can forge a record, so it must not make us change files elsewhere.
    pub fn is_within(&self, folder: &Path) -> bool {
        let is_inside = |path: &Path| path.strip_prefix(folder).is_ok_and(stays_inside);
        let is_staged_inside =
            |it: &PendingUpload| !it.is_temporary_file || is_inside(it.id.as_ref());
        let mut files = self.files.iter().chain(&self.metadata_uploads);
        files.all(|file| is_inside(&file.path) && is_staged_inside(file))
            && (self.metadata_files.iter()).all(|(name, _)| stays_inside(name.as_ref()))
            && stays_inside(self.id.as_ref())
    }

    /// Commits on behalf of a dead run, unless the commit is done already. Unlike [`Commit::run`],
    /// it does not fail if the save mode forbids the write, since that is no fault of the present
    /// run.
    pub fn run_if_journaled(&self, target: Target) -> Result<()> {
        match target.journal_pointer(&self.id).exists()? {
            true => self.begin_and_finish(target, &|| Ok(())),
            false => Ok(()),
        }
    }

    /// `check_conflicts` is called when no other commit is under way, and none gets in after it.
    pub fn run(&self, target: Target, check_conflicts: &dyn Fn() -> Result<()>) -> Result<()> {
        self.begin_and_finish(target, check_conflicts)?;
        match (self.keep, self.files.first()) {
            (Keep::NothingIsThere, Some(file)) if !target.place.at(&file.path).exists()? => {
                Err(already_exists(target.place))
            }
            _ => Ok(()),
        }
    }

    /// Waits for any other commit, makes the next record, and applies it.
    fn begin_and_finish(&self, target: Target, check: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut own_records = Vec::new();
        let mut expired = loop {
            let history = target.finish_pending(|_| false)?;
            if let Some(finished) = history.find(&self.id) {
                own_records.push(record_name(finished.number).into());
                break Vec::new();
            }
            check()?;
            let number = history.last() + 1;
            let pending = Pending {
                commit: Self {
                    began: now(),
                    ..self.clone()
                },
                number,
                record: target.work(record_name(number)),
            };
            let text = serde_json::to_vec(&pending.commit).map_err(Error::internal)?;
            let is_made = pending.record.create(&text)?;
            // Having made the record does not show that it is our turn: if our request was slow, the
            // commit with this number may be over by now.
            let is_current = pending.is_current(target);
            let is_current = is_current.map_err(|it| if is_made { has_begun(it) } else { it })?;
            if is_made || is_current {
                own_records.push(record_name(number).into());
            }
            if is_current && pending.finish(target).map_err(has_begun)? {
                break history.expired_markers(jiff::Timestamp::now().as_nanosecond() as i64);
            }
        };
        expired.append(&mut own_records);
        let expired = Vec::from_iter(expired.iter().map(|name| target.work(name).path));
        // The commit stands. What cannot be removed now is harmless, and a later run removes it.
        let _ = target.remove(&expired);
        if self.keep == Keep::NoFolder {
            let _ = remove_history(target, &self.id);
        }
        Ok(())
    }

    fn must_be_undone(&self, target: Target) -> Result<bool> {
        if now() - self.began < ABANDONED_SECONDS {
            return Ok(false);
        }
        Ok(!self.is_published(target)?)
    }

    fn discard(&self, target: Target) {
        discard(target, &self.files);
        discard(target, &self.metadata_uploads);
    }

    /// Rolls back a commit whose new files have not all appeared. No old file is removed before
    /// they have, so this leaves the old dataset whole.
    fn undo(&self, target: Target) -> Result<()> {
        self.discard(target);
        target.remove(&Vec::from_iter(self.files.iter().map(|it| it.path.clone())))
    }

    pub fn own_paths(&self, folder: &Path) -> HashSet<PathBuf> {
        let metadata = self.metadata_files.iter().map(|it| folder.join(&it.0));
        let files = self.files.iter().map(|it| it.path.clone());
        files.chain(metadata).collect()
    }

    /// Whether all the new files have appeared.
    pub fn is_published(&self, target: Target) -> Result<bool> {
        let listed: HashSet<PathBuf> = target.files()?.into_iter().map(|it| it.path).collect();
        Ok(self.files.iter().all(|it| listed.contains(&it.path)))
    }

    /// Whether the commit removes this old file.
    pub fn replaces(&self, folder: &Path, file: &Path) -> bool {
        let Ok(within) = file.strip_prefix(folder) else {
            return false;
        };
        let is_replaced = |above: &Path| above != "" && self.replaced.contains(above);
        match self.keep {
            Keep::Nothing | Keep::NoFolder => true,
            Keep::OtherPartitions => within.ancestors().any(is_replaced),
            _ => false,
        }
    }
}

/// Removes the markers of a dropped dataset, unless a commit has followed the one that dropped it.
fn remove_history(target: Target, id: &str) -> Result<()> {
    let history = target.history()?;
    let is_last = history
        .find(id)
        .is_some_and(|it| it.number == history.last());
    if is_last && history.pending_record().is_none() {
        let markers = history.expired_markers(i64::MAX).into_iter();
        target.remove(&Vec::from_iter(markers.map(|name| target.work(name).path)))?;
        target.store.prune(&target.place.path);
    }
    Ok(())
}

/// Makes uploaded files visible. A file that exists already counts as published: another run has
/// done it, or our own request did and its reply was lost.
pub(crate) fn publish(target: Target, files: &[PendingUpload]) -> Result<()> {
    for_each_at_once(Vec::from_iter(files), REQUESTS_AT_ONCE, |file| {
        let (place, mut attempts) = (target.place.at(&file.path), 1);
        loop {
            match target.store.publish(file) {
                Ok(()) => return Ok(()),
                Err(_) if place.exists()? => return Ok(()),
                Err(error) if attempts == PUBLISH_ATTEMPTS => {
                    return Err(place.cannot("commit")(error));
                }
                // Another run may be publishing it at this moment.
                Err(_) => sleep(POLL * 5 * attempts),
            }
            attempts += 1;
        }
    })?;
    prune_temporary_folder(target, files);
    Ok(())
}

/// Aborts uploads. False if that fails, and they then stay until a later run discards them.
pub(crate) fn discard(target: Target, files: &[PendingUpload]) -> bool {
    let discard = |file| target.store.discard(file);
    let outcome = for_each_at_once(Vec::from_iter(files), REQUESTS_AT_ONCE, discard);
    outcome
        .inspect(|()| prune_temporary_folder(target, files))
        .is_ok()
}

/// Removes the hidden folder that held the temporary files, on a store that has real folders.
fn prune_temporary_folder(target: Target, files: &[PendingUpload]) {
    let temporary = files.iter().find(|it| it.is_temporary_file);
    let temporary = Vec::from_iter(temporary.map(|it| PathBuf::from(&it.id)));
    prune_above(target.store, &temporary, &target.place.path);
}
