//! The hidden folder in which a dataset is built, and the one rename that makes it visible.
//!
//! A run holds a lock on its staging folder while it lives, so one that is not locked is litter.
//! Staging, recovery and the commit also hold a lock on the parent folder, for a moment each.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tributary_plan::{Result, Settings};

use super::guard::already_exists;
use super::journal;
use super::parts::sync_all;
use super::progress::PROGRESS;
use super::{SUCCESS, moving};
use crate::files::{Location, cannot};

const STAGING: &str = ".tributary-staging-";
/// Where a file system cannot exchange two folders, the old one waits under this and its own name.
const REPLACED: &str = ".tributary-replaced-";

/// What the commit keeps of a dataset that is there already.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Keep {
    /// There must be none.
    NothingIsThere,
    Nothing,
    /// It stays as it is, and the new one is dropped.
    OldDataset,
    AllFiles,
    OtherPartitions,
    /// All files, and the folder itself. The new files are moved into it, in time that does not
    /// grow with the old.
    InPlace,
}

impl Keep {
    pub fn keeps_files(self) -> bool {
        matches!(self, Self::AllFiles | Self::OtherPartitions | Self::InPlace)
    }
}

pub(super) struct Staging {
    path: PathBuf,
    /// With no links in it.
    target: PathBuf,
    keep: Keep,
    /// The folders above the target that had to be made, deepest first.
    made: Vec<PathBuf>,
    /// Whether a dead run's commit may have linked some old files already.
    is_resumed: bool,
    _lock: File,
}

/// What another process needs to commit a staging folder.
#[derive(Serialize, Deserialize)]
pub(super) struct Pledge {
    path: PathBuf,
    /// Of the new dataset's folder. After the exchange, the old one has its path.
    inode: u64,
    pub target: PathBuf,
    keep: Keep,
    written: BTreeSet<PathBuf>,
}

fn parent_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

pub(super) fn lock(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    file.lock()?;
    Ok(file)
}

fn replaced_path(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    target.with_file_name(format!("{REPLACED}{name}"))
}

fn remove(path: &Path) -> io::Result<()> {
    match path.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    }
}

/// Finishes or undoes the commits of dead runs beside `target`, and removes their staging folders.
pub(super) fn recover(target: &Path, settings: &Settings) -> Result<()> {
    let parent = parent_of(target);
    let journals = lock(parent).and_then(|_lock| journal::journals_in(parent));
    journals
        .iter()
        .flatten()
        .try_for_each(|copy| journal::finish(&Location::local(copy), settings))?;
    let clean = || {
        let _lock = lock(parent)?;
        put_back_replaced(target)?;
        moving::finish(target)?;
        if !journal::journals_in(parent)?.is_empty() {
            // What looks like litter may be pledged.
            return Ok(());
        }
        for entry in fs::read_dir(parent)? {
            let entry = entry?;
            let is_staging = entry
                .file_name()
                .as_encoded_bytes()
                .starts_with(STAGING.as_bytes());
            if is_staging && File::open(entry.path()).is_ok_and(|it| it.try_lock().is_ok()) {
                // Another user's litter is no reason to fail.
                let _ = remove(&entry.path());
            }
        }
        Ok(())
    };
    match clean() {
        Err(error) if parent.is_dir() => Err(cannot("write to", parent)(error)),
        _ => Ok(()),
    }
}

fn put_back_replaced(target: &Path) -> io::Result<()> {
    let replaced = replaced_path(target);
    match (replaced.exists(), target.exists()) {
        (true, false) => fs::rename(replaced, target),
        (true, true) => remove(&replaced),
        (false, _) => Ok(()),
    }
}

impl Staging {
    pub fn new(target: PathBuf, keep: Keep) -> Result<Self> {
        let parent = parent_of(&target);
        let missing = parent.ancestors().take_while(|folder| !folder.exists());
        let made = missing.map(PathBuf::from).collect();
        let path = parent.join(format!("{STAGING}{}", uuid::Uuid::new_v4().simple()));
        let create = || {
            fs::create_dir_all(parent)?;
            let _parent = lock(parent)?;
            fs::create_dir(&path)?;
            lock(&path)
        };
        let _lock = create().map_err(cannot("write to", parent))?;
        Ok(Self {
            path,
            target,
            keep,
            made,
            is_resumed: false,
            _lock,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn pledge(&self, written: BTreeSet<PathBuf>) -> Result<Pledge> {
        let folder = fs::metadata(&self.path).map_err(cannot("commit", &self.target))?;
        Ok(Pledge {
            path: self.path.clone(),
            inode: folder.ino(),
            target: self.target.clone(),
            keep: self.keep,
            written,
        })
    }

    /// Commits for a dead run, unless that run did. If this fails, the pledge stands.
    pub fn finish(pledge: Pledge) -> Result<()> {
        let Pledge {
            path,
            inode,
            target,
            keep,
            written,
        } = pledge;
        if !fs::metadata(&path).is_ok_and(|folder| folder.ino() == inode) {
            return Ok(());
        }
        let _lock = lock(&path).map_err(cannot("commit", &target))?;
        // What has appeared there since is not for a dead run to replace, nor to fail a live one.
        let keep = if keep == Keep::NothingIsThere {
            Keep::OldDataset
        } else {
            keep
        };
        let mut staging = Self {
            path,
            target,
            keep,
            made: Vec::new(),
            is_resumed: true,
            _lock,
        };
        staging
            .commit(&written)
            .inspect_err(|_| staging.path = PathBuf::new())
    }

    /// `written` are the folders of the dataset that have new files.
    pub fn commit(&self, written: &BTreeSet<PathBuf>) -> Result<()> {
        let failed = cannot("commit", &self.target);
        let parent = lock(parent_of(&self.target)).map_err(&failed)?;
        put_back_replaced(&self.target).map_err(&failed)?;
        moving::finish(&self.target).map_err(&failed)?;
        let changed = match (self.target.exists(), self.keep) {
            (false, _) => fs::rename(&self.path, &self.target),
            (true, Keep::NothingIsThere) => return Err(already_exists(self.target.display())),
            (true, Keep::InPlace) => {
                return moving::commit(&self.path, &self.target, &parent).map_err(&failed);
            }
            (true, Keep::OldDataset) => return Ok(()),
            (true, _) => self.replace(written),
        };
        changed.and_then(|()| parent.sync_all()).map_err(&failed)?;
        sync_all(&Vec::from_iter(
            self.made.iter().map(|it| parent_of(it).into()),
        ))
        .map_err(&failed)
    }

    fn replace(&self, written: &BTreeSet<PathBuf>) -> io::Result<()> {
        // A run that writes one of the target's partitions as its own dataset locks this too.
        let old = lock(&self.target)?;
        if self.keep != Keep::Nothing {
            let mut folders = Vec::new();
            self.link_kept(Path::new(""), written, &mut folders)?;
            sync_all(&folders)?;
        }
        if old.metadata()?.is_dir() {
            fs::set_permissions(&self.path, old.metadata()?.permissions())?;
        }
        match renameat_with(CWD, &self.path, CWD, &self.target, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => self.replace_in_two_steps(),
            outcome => Ok(outcome?),
        }
    }

    fn replace_in_two_steps(&self) -> io::Result<()> {
        let replaced = replaced_path(&self.target);
        fs::rename(&self.target, &replaced)?;
        if let Err(error) = fs::rename(&self.path, &self.target) {
            return put_back_replaced(&self.target).and(Err(error));
        }
        fs::rename(&replaced, &self.path)
    }

    /// Gives the staging folder a hard link to each old file that stays.
    fn link_kept(
        &self,
        folder: &Path,
        written: &BTreeSet<PathBuf>,
        changed: &mut Vec<PathBuf>,
    ) -> io::Result<()> {
        let is_root = folder.as_os_str().is_empty();
        if self.keep == Keep::OtherPartitions && !is_root && written.contains(folder) {
            return Ok(());
        }
        let (old, new) = (self.target.join(folder), self.path.join(folder));
        if !new.is_dir() {
            fs::create_dir(&new)?;
        }
        for entry in fs::read_dir(&old)? {
            let entry = entry?;
            let (name, link) = (entry.file_name(), new.join(entry.file_name()));
            if name.as_encoded_bytes().starts_with(STAGING.as_bytes()) || is_root && name == SUCCESS
            {
                continue;
            }
            let is_progress = name.as_encoded_bytes().starts_with(PROGRESS.as_bytes());
            if is_progress && link.is_file() {
                continue;
            }
            if self.is_resumed && link.is_file() {
                fs::remove_file(&link)?;
            }
            if entry.file_type()?.is_dir() {
                self.link_kept(&folder.join(name), written, changed)?;
            } else if fs::hard_link(entry.path(), &link).is_err() {
                // Some file systems have no links, and others allow none to another user's file.
                io::copy(
                    &mut File::open(entry.path())?,
                    &mut File::create_new(&link)?,
                )?;
                changed.push(link);
            }
        }
        if !is_root {
            fs::set_permissions(&new, fs::metadata(old)?.permissions())?;
        }
        changed.push(new);
        Ok(())
    }
}

/// Before the commit this removes the new dataset, and after it the old one.
impl Drop for Staging {
    fn drop(&mut self) {
        // What cannot be removed now is litter for the next run.
        let _ = remove(&self.path);
        let _ = self.made.iter().try_for_each(fs::remove_dir);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dataset(path: &Path, file: &str) {
        fs::create_dir_all(path).unwrap();
        fs::write(path.join(file), "1").unwrap();
    }

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let names = entries.map(|it| it.unwrap().file_name().into_string().unwrap());
        BTreeSet::from_iter(names).into_iter().collect()
    }

    #[test]
    fn a_commit_cut_after_any_step_leaves_the_old_data_or_the_new() {
        for (steps, expected) in [
            (0, &["old"][..]),
            (1, &["old"]),
            (2, &["old"]),
            (3, &["new", "old"]),
        ] {
            let root = tempfile::tempdir().unwrap();
            let target = root.path().join("t");
            dataset(&target, "old");
            let mut staging = Staging::new(target.clone(), Keep::AllFiles).unwrap();
            dataset(staging.path(), "new");
            if steps > 0 {
                staging
                    .link_kept(Path::new(""), &BTreeSet::new(), &mut Vec::new())
                    .unwrap();
            }
            if steps > 1 {
                fs::rename(&target, replaced_path(&target)).unwrap();
            }
            if steps > 2 {
                fs::rename(staging.path(), &target).unwrap();
            }
            // As a killed process would: the lock goes, and the folder stays.
            staging.path = root.path().join("nothing");
            drop(staging);
            recover(&target, &Settings::default()).unwrap();
            assert_eq!(names(&target), expected, "after {steps} steps");
            assert_eq!(names(root.path()), ["t"]);
        }
    }

    #[test]
    fn the_next_run_finishes_a_commit_that_was_cut_between_outputs() {
        // The steps: the journal, the first commit, half of the second, and the rest of it.
        for steps in 0..=4 {
            let root = tempfile::tempdir().unwrap();
            let targets = ["a/t", "b/t"].map(|name| root.path().join(name));
            let mut stagings = targets.each_ref().map(|target| {
                dataset(target, "old");
                let staging = Staging::new(target.clone(), Keep::AllFiles).unwrap();
                dataset(staging.path(), "new");
                staging
            });
            let none = BTreeSet::new();
            if steps > 0 {
                let pledges = stagings.iter().map(|it| it.pledge(none.clone()).unwrap());
                journal::Journal::of(pledges.collect(), Vec::new(), &Settings::default())
                    .unwrap()
                    .abandon();
            }
            if steps > 1 {
                stagings[0].commit(&none).unwrap();
            }
            match steps {
                3 => stagings[1]
                    .link_kept(Path::new(""), &none, &mut Vec::new())
                    .unwrap(),
                4 => stagings[1].commit(&none).unwrap(),
                _ => {}
            }
            stagings.iter_mut().for_each(|it| it.path = PathBuf::new());
            drop(stagings);
            let expected = if steps == 0 {
                &["old"][..]
            } else {
                &["new", "old"]
            };
            for target in targets.iter().rev() {
                recover(target, &Settings::default()).unwrap();
                assert_eq!(
                    targets.each_ref().map(|it| names(it)),
                    [expected; 2],
                    "after {steps} steps"
                );
                assert_eq!(names(parent_of(target)), ["t"]);
            }
        }
    }

    #[test]
    fn recovery_spares_a_live_run() {
        let root = tempfile::tempdir().unwrap();
        let target = root.path().join("t");
        dataset(&target, "old");
        let staging = Staging::new(target.clone(), Keep::Nothing).unwrap();
        dataset(staging.path(), "new");
        recover(&target, &Settings::default()).unwrap();
        staging.replace_in_two_steps().unwrap();
        drop(staging);
        assert_eq!(
            (names(&target), names(root.path())),
            (vec!["new".into()], vec!["t".into()])
        );
    }
}
