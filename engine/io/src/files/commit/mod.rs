//! How a dataset's folder goes from its old files to its new ones, and how a reader finds one or
//! the other.
//!
//! Neither a disk nor a store can change several files in one step. A commit therefore begins by
//! writing a record of all that it will do. Readers use the record to choose between the old files
//! and the new, and after a crash the next writer uses it to finish the commit.
//!
//! - [`in_place`] is that commit on the local disk, where locks keep readers and writers apart.
//! - [`record`] is that commit in a store, which has no locks. There, [`history`] numbers the
//!   commits, and [`snapshot`] uses the numbers to tell whether a listing was disturbed.

pub(crate) mod history;
pub(crate) mod in_place;
pub(crate) mod record;
pub(crate) mod snapshot;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tributary_plan::Error;

use super::parse_folder;

/// The empty file by which other programs know that a dataset is whole.
pub(crate) const SUCCESS: &str = "_SUCCESS";

/// Added to an error that comes after a commit's record was made. A user who took the error for
/// a failed commit would run the job again, and append its rows twice.
const COMMIT_HAS_BEGUN: &str =
    "the commit has begun, and the next run that writes there will finish it";

/// What a commit keeps of a dataset that is there already. Journals and records store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Keep {
    /// The commit fails if there is a dataset: the mode `errorifexists`.
    NothingIsThere,
    /// All old files are removed: an overwrite.
    Nothing,
    /// The folder itself is removed too, as when a table is dropped.
    NoFolder,
    /// If there is a dataset, the new files are discarded: the mode `ignore`.
    OldDataset,
    /// An append.
    AllFiles,
    /// A dynamic overwrite, which replaces only the partitions that it writes.
    OtherPartitions,
    /// As `AllFiles`, but `_SUCCESS` stays in place throughout, as for a stream's batch.
    InPlace,
}

impl Keep {
    pub fn keeps_files(self) -> bool {
        matches!(self, Self::AllFiles | Self::OtherPartitions | Self::InPlace)
    }

    pub fn removes_files(self) -> bool {
        matches!(self, Self::Nothing | Self::NoFolder | Self::OtherPartitions)
    }
}

pub(crate) fn already_exists(place: impl Display) -> Error {
    Error::new("PATH_ALREADY_EXISTS", format!("{place} already exists"))
        .with_parameter("outputPath", place)
        .with_help("set the mode to overwrite, append or ignore")
}

fn is_partition(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    parse_folder(&name.to_string_lossy()).is_some()
}

/// A path or pattern may name only a part of a dataset, such as one partition. This gives the
/// folders above it that may be that dataset's root, where its commits are recorded. `matches` are
/// the paths that the pattern stands for, as far as they are known.
fn enclosing_folders<'a>(
    pattern: &Path,
    matches: impl IntoIterator<Item = &'a Path>,
) -> BTreeSet<PathBuf> {
    let is_literal =
        |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
    let literal: PathBuf = pattern.iter().take_while(is_literal).collect();
    let mut folders = BTreeSet::new();
    for found in matches {
        let above = found.ancestors().skip(1);
        let matched = above.take_while(|folder| folder.starts_with(&literal));
        folders.extend(matched.filter(|it| !is_partition(it)).map(PathBuf::from));
    }
    if literal != pattern {
        folders.insert(literal.clone());
    }
    let partitions = literal.ancestors().take_while(|it| is_partition(it));
    folders.extend(partitions.filter_map(Path::parent).map(PathBuf::from));
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_or_a_pattern_lies_in_a_dataset() {
        let enclosing = |pattern: &str, matches: &[&str]| {
            let folders = enclosing_folders(pattern.as_ref(), matches.iter().map(Path::new));
            Vec::from_iter(folders.iter().map(|it| it.display().to_string()))
        };
        assert_eq!(enclosing("/lake/t", &["/lake/t"]), [""; 0]);
        assert_eq!(enclosing("/t/y=1/d=2", &[]), ["/t", "/t/y=1"]);
        assert_eq!(enclosing("/t/*/*.csv", &["/t/d=1/a.csv"]), ["/t"]);
        assert_eq!(
            enclosing("/lake/*/d=1", &["/lake/t/d=1"]),
            ["/lake", "/lake/t"]
        );
    }
}
