//! The local commit that moves new files into a dataset's folder, as each batch of a stream does.
//!
//! One rename decides it: the staging folder takes a name by which every later run knows to finish
//! the move. A file is in one folder or the other, so no row can be seen twice. The parent folder
//! must be locked.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::parts::sync_all;
use super::staging::lock;
use crate::files::is_hidden;

const ARRIVING: &str = ".tributary-arriving-";

fn arriving_path(target: &Path) -> PathBuf {
    let name = target.file_name().unwrap_or_default().to_string_lossy();
    target.with_file_name(format!("{ARRIVING}{name}"))
}

/// All of `staging` must be on the disk.
pub(super) fn commit(staging: &Path, target: &Path, parent: &File) -> io::Result<()> {
    fs::rename(staging, arriving_path(target))?;
    parent.sync_all()?;
    finish(target)
}

/// Moves whatever a commit has left to move.
pub(super) fn finish(target: &Path) -> io::Result<()> {
    let arriving = arriving_path(target);
    if !arriving.exists() {
        return Ok(());
    }
    // A dataset that has been removed since is not to come back in part.
    if target.is_dir() {
        let (_lock, mut changed) = (lock(target)?, Vec::new());
        move_into(&arriving, target, &mut changed)?;
        sync_all(&changed)?;
    }
    fs::remove_dir_all(arriving)
}

/// In row order, and hidden files last, since they may say that the rows are there.
fn move_into(from: &Path, to: &Path, changed: &mut Vec<PathBuf>) -> io::Result<()> {
    let names = fs::read_dir(from)?.map(|entry| Ok(entry?.file_name()));
    let mut names: Vec<_> = names.collect::<io::Result<_>>()?;
    names.sort_by_cached_key(|name| (is_hidden(&name.to_string_lossy()), name.clone()));
    for name in names {
        let (from, to) = (from.join(&name), to.join(&name));
        match from.is_dir() && to.is_dir() {
            true => move_into(&from, &to, changed)?,
            false => fs::rename(from, to)?,
        }
    }
    changed.push(to.into());
    Ok(())
}
