//! The files under one root, in the order of their names.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use tributary_plan::{Error, Result};

use super::spark_metadata::SPARK_METADATA;
use super::{DataFile, Location, absolute, cannot, is_hidden, parse_folder};
use crate::output::{WORK_FOLDER, settled_files};
use crate::store::{Entry, Store};

/// No real layout is this deep, and a link that leads in a circle soon reaches the limit.
const DEEPEST_FOLDER: usize = 32;
const DELTA_LOG: &str = "_delta_log";

pub fn is_delta_table(folder: &Location) -> Result<bool> {
    has_entry(folder, DELTA_LOG)
}

/// Whether a folder holds the folder of a log with this name.
pub(super) fn has_entry(folder: &Location, name: &str) -> Result<bool> {
    let log = folder.path.join(name);
    match &folder.store {
        None => Ok(log.is_dir()),
        Some(store) if !store.has_folders() => Ok(false),
        Some(store) => match store.entry(&log) {
            // A user who may read a file need not be allowed to look at the folder around it.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(false),
            found => Ok(found.map_err(folder.cannot("read"))?.is_some()),
        },
    }
}

/// The error for using a Delta table as plain files. A reader would also get the files that the
/// table has replaced, and the table would not see a writer's files.
fn delta_as_files(table: &Location) -> Error {
    let problem = format!("{table} is a Delta table, which cannot be used as plain files");
    Error::new("DELTA_INVALID_FORMAT", problem).with_help("use the format `delta` on that folder")
}

/// Refuses a folder that is a Delta table, or a partition of one.
pub(crate) fn check_is_outside_delta(folder: &Location) -> Result<()> {
    for path in absolute(&folder.path).ancestors() {
        let candidate = folder.at(path);
        if is_delta_table(&candidate)? {
            return Err(delta_as_files(&candidate));
        }
        if parse_folder(&candidate.name()).is_none() {
            break;
        }
    }
    Ok(())
}

pub(super) struct Walk<'a> {
    /// Whether the files of a Delta table are taken like any others.
    pub takes_delta: bool,
    pub out: &'a mut Vec<DataFile>,
    /// The folders that were found to hold the log of a Spark stream.
    pub stream_outputs: BTreeSet<PathBuf>,
}

impl Walk<'_> {
    pub fn local(&mut self, path: PathBuf, depth: usize) -> Result<()> {
        let metadata = fs::metadata(&path).map_err(cannot("read", &path))?;
        if metadata.is_file() {
            self.out
                .push(DataFile::new(Location::local(path), &metadata));
            return Ok(());
        }
        if !metadata.is_dir() {
            let device = format!("reading from a pipe or device, as {} is,", path.display());
            return Err(Error::unsupported(device));
        }
        if depth > DEEPEST_FOLDER {
            return Err(Error::plain(format!(
                "{} lies more than {DEEPEST_FOLDER} folders deep",
                path.display()
            )));
        }
        let entries = fs::read_dir(&path).map_err(cannot("list", &path))?;
        let names: Result<Vec<_>, _> = entries.map(|entry| Ok(entry?.file_name())).collect();
        let mut names = names.map_err(cannot("list", &path))?;
        if !self.takes_delta && names.iter().any(|name| name == DELTA_LOG) {
            return Err(delta_as_files(&Location::local(path)));
        }
        if names.iter().any(|name| name == SPARK_METADATA) {
            self.stream_outputs.insert(path.clone());
        }
        names.retain(|name| !is_hidden(&name.to_string_lossy()));
        names.sort();
        names
            .into_iter()
            .try_for_each(|name| self.local(path.join(name), depth + 1))
    }

    pub fn remote(&mut self, store: &dyn Store, place: &Location, root: Entry) -> Result<()> {
        if !root.is_folder {
            self.out.push(DataFile::of_entry(place, root));
            return Ok(());
        }
        let enters = |name: &str| {
            !is_hidden(name) || [DELTA_LOG, SPARK_METADATA, WORK_FOLDER].contains(&name)
        };
        let mut files = settled_files(store, &place.at(&root.path), enters)?;
        let is_log = |path: &&Path| path.file_name() == Some(OsStr::new(DELTA_LOG));
        let mut above = files.iter().flat_map(|file| file.path.ancestors());
        let table = above.find(is_log).and_then(Path::parent);
        if let Some(table) = table.filter(|it| !self.takes_delta && it.starts_with(&root.path)) {
            return Err(delta_as_files(&place.at(table)));
        }
        let folders = files.iter().filter_map(|file| file.path.parent());
        let logs = folders.filter(|folder| folder.ends_with(SPARK_METADATA));
        self.stream_outputs
            .extend(logs.filter_map(Path::parent).map(PathBuf::from));
        files.retain(|file| {
            let mut below = file.path.iter().skip(root.path.iter().count());
            !below.any(|name| is_hidden(&name.to_string_lossy()))
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        let files = files.into_iter().map(|it| DataFile::of_entry(place, it));
        self.out.extend(files);
        Ok(())
    }
}
