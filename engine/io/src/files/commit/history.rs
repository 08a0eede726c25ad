//! The commit history of a dataset in a store. It is read from the file names in the dataset's work
//! folder, so one listing gives all of it.
//!
//! Commit `n` begins when a run makes the record `_commit-n`, which only one run can do. It ends
//! when anyone makes the empty marker `_done-n-KIND-ID`. Numbers only rise, and the latest marker
//! always stays. So a request that arrives late or twice can touch only the record or the marker of
//! a commit that is over, and never those of the next.

use std::io::ErrorKind;
use std::path::PathBuf;

use tributary_plan::Result;

use crate::files::{Location, WORK_FOLDER};
use crate::store::{Entry, Store};

const RECORD: &str = "_commit-";
const MARKER: &str = "_done-";
/// The record of format version 1, which has no number. It counts as the next commit's.
const UNNUMBERED_RECORD: &str = "commit";

/// Markers stay this long, so that a reader can tell what was committed while it listed the folder.
const MARKER_NANOSECONDS: i64 = 600 * 1_000_000_000;
/// Every commit lists the markers, so their number is bounded even if a stream commits very often.
const MOST_MARKERS: usize = 32;

/// A commit that is over, as the name of its marker describes it.
#[derive(Clone, PartialEq)]
pub(crate) struct Finished {
    pub number: u64,
    pub id: String,
    pub removed_files: bool,
    /// Nanoseconds since 1970.
    modified: i64,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct History {
    /// The commits that have a marker, in ascending order of their numbers.
    finished: Vec<Finished>,
    /// The numbers of the records that are there.
    records: Vec<u64>,
    has_unnumbered_record: bool,
}

pub(crate) fn record_name(number: u64) -> String {
    format!("{RECORD}{number:010}")
}

pub(crate) fn marker_name(number: u64, removed_files: bool, id: &str) -> String {
    let kind = if removed_files { "replace" } else { "append" };
    format!("{MARKER}{number:010}-{kind}-{id}")
}

fn parse_marker(name: &str, modified: i64) -> Option<Finished> {
    let (number, rest) = name.strip_prefix(MARKER)?.split_once('-')?;
    let (kind, id) = rest.split_once('-')?;
    Some(Finished {
        number: number.parse().ok()?,
        id: id.to_owned(),
        removed_files: kind != "append",
        modified,
    })
}

impl History {
    pub fn read(store: &dyn Store, dataset: &Location) -> Result<Self> {
        let work = dataset.join(WORK_FOLDER);
        let entries = store.children(&work.path).map_err(work.cannot("list"))?;
        Ok(Self::of(&entries))
    }

    /// As [`History::read`], but empty if access is denied: a reader may be allowed to list a
    /// partition and not the dataset around it.
    pub fn read_if_allowed(store: &dyn Store, dataset: &Location) -> Result<Self> {
        let work = dataset.join(WORK_FOLDER);
        match store.children(&work.path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(Self::default()),
            entries => Ok(Self::of(&entries.map_err(work.cannot("list"))?)),
        }
    }

    /// Parses the listing of a work folder.
    pub fn of<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let mut history = Self::default();
        for entry in entries {
            let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
            let record = name.strip_prefix(RECORD).and_then(|it| it.parse().ok());
            history.records.extend::<Option<u64>>(record);
            history.finished.extend(parse_marker(&name, entry.modified));
            history.has_unnumbered_record |= name == UNNUMBERED_RECORD;
        }
        history.finished.sort_by_key(|it| it.number);
        history.records.sort_unstable();
        history
    }

    /// The number of the last commit that is over, or 0.
    pub fn last(&self) -> u64 {
        self.finished.last().map_or(0, |it| it.number)
    }

    pub fn find(&self, id: &str) -> Option<&Finished> {
        self.finished.iter().find(|it| it.id == id)
    }

    /// The commits after `number`. `None` if the markers of some are gone.
    pub fn since(&self, number: u64) -> Option<&[Finished]> {
        let later = &self.finished[self.finished.partition_point(|it| it.number <= number)..];
        (number + later.len() as u64 == self.last()).then_some(later)
    }

    /// The name of the record of the commit that is under way, if one is.
    pub fn pending_record(&self) -> Option<String> {
        let next = self.last() + 1;
        match self.records.contains(&next) {
            true => Some(record_name(next)),
            false => (self.has_unnumbered_record).then(|| UNNUMBERED_RECORD.into()),
        }
    }

    /// Whether readers and later commits depend on the file of this name, however old it is.
    pub fn needs(&self, name: &str) -> bool {
        parse_marker(name, 0).is_some_and(|it| it.number == self.last())
            || self.pending_record().is_some_and(|it| it == name)
    }

    /// The names of the markers that may be removed once a later one exists. A marker stays as long
    /// as its record does, since the run that made the record needs it to learn that the commit is
    /// over.
    pub fn expired_markers(&self, now: i64) -> Vec<PathBuf> {
        let surplus = self.finished.len().saturating_sub(MOST_MARKERS);
        let markers = self.finished.iter().enumerate();
        let expired = markers.filter(|(position, it)| {
            (*position < surplus || now - it.modified > MARKER_NANOSECONDS)
                && !self.records.contains(&it.number)
        });
        let name = |it: &Finished| marker_name(it.number, it.removed_files, &it.id).into();
        expired.map(|(_, marker)| name(marker)).collect()
    }
}
