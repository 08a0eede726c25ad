//! The log in which Spark's streaming file sink names the files that it has committed.
//!
//! A batch that fails leaves its files behind, and its second attempt writes the same rows again.
//! Only the folder `_spark_metadata` tells them apart. It has a file for each batch, named by the
//! batch's number. Every few batches, a file `N.compact` repeats all that came before.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tributary_plan::{Error, HashMap, HashSet, Result};

use super::{DataFile, Location, absolute, parse_folder};
pub use crate::store::names::SPARK_METADATA;

const VERSION_LINE: &str = "v1";
const COMPACT_SUFFIX: &str = ".compact";

/// A line of a batch's file.
#[derive(Deserialize)]
struct LogEntry {
    /// A URI.
    path: String,
    #[serde(default)]
    action: String,
    /// The batch that read the file, in the log of a source.
    #[serde(default, rename = "batchId")]
    batch: u64,
}

/// The committed files of one folder.
pub(super) struct SinkLog {
    folder: Location,
    /// By file name, the full paths that the files had when they were written.
    committed: HashMap<OsString, Vec<PathBuf>>,
}

impl SinkLog {
    pub fn read(folder: Location) -> Result<Self> {
        let log = folder.join(SPARK_METADATA);
        let mut committed: HashMap<OsString, Vec<PathBuf>> = HashMap::default();
        for name in current_batches(&log)? {
            for entry in read_batch(&log.join(name))? {
                let path = PathBuf::from(&*percent_decode_str(&entry.path).decode_utf8_lossy());
                let name = path.file_name().unwrap_or_default().to_owned();
                let paths = committed.entry(name).or_default();
                paths.retain(|earlier| *earlier != path);
                if entry.action != "delete" {
                    paths.push(path);
                }
            }
        }
        Ok(Self { folder, committed })
    }

    /// The log's entry for a file in the folder. The folder may have been moved or copied since
    /// it was written, so only the path below it is compared.
    fn entry(&self, below_folder: &Path) -> Option<&PathBuf> {
        let paths = self.committed.get(below_folder.file_name()?)?;
        paths.iter().find(|path| path.ends_with(below_folder))
    }

    /// Leaves out the files in the folder that were never committed.
    pub fn keep_committed(&self, files: &mut Vec<DataFile>) {
        let folder = absolute(&self.folder.path);
        files.retain(|file| match absolute(file.path()).strip_prefix(&folder) {
            Ok(below) => self.entry(below).is_some(),
            Err(_) => true,
        });
    }

    /// Fails if a committed file is not among `files`, which hold all of the folder.
    pub fn check_none_is_missing(&self, files: &[DataFile]) -> Result<()> {
        let entry = |file: &DataFile| self.entry(file.path().strip_prefix(&self.folder.path).ok()?);
        let found: HashSet<&PathBuf> = files.iter().filter_map(entry).collect();
        let committed = self.committed.values().flatten();
        let Some(missing) = committed.filter(|path| !found.contains(path)).min() else {
            return Ok(());
        };
        let problem = format!(
            "{} lacks {}, which its `{SPARK_METADATA}` names as committed",
            self.folder,
            missing.display()
        );
        Err(Error::new("FAILED_READ_FILE", problem)
            .with_help("restore the file, or read the others with a pattern, such as `*`"))
    }
}

/// The paths, without their scheme and host, of the files that Spark's file source has read up to
/// and including a batch. The source keeps a log of the same form in the stream's checkpoint.
pub(crate) fn files_read_by_spark(log: &Location, last_batch: u64) -> Result<HashSet<PathBuf>> {
    let (mut paths, mut has_last_batch) = (HashSet::default(), false);
    for name in current_batches(log)? {
        for entry in read_batch(&log.join(name))? {
            has_last_batch |= entry.batch == last_batch;
            if entry.batch <= last_batch {
                let path = match entry.path.split_once("://") {
                    Some((_, rest)) => rest.find('/').map_or("/", |at| &rest[at..]),
                    None => entry.path.trim_start_matches("file:"),
                };
                paths.insert(PathBuf::from(
                    &*percent_decode_str(path).decode_utf8_lossy(),
                ));
            }
        }
    }
    match has_last_batch {
        true => Ok(paths),
        false => Err(damaged(log, format!("batch {last_batch} is missing"))),
    }
}

/// The names of the last compact file, and of the batches after it.
fn current_batches(log: &Location) -> Result<Vec<String>> {
    let mut batches = BTreeMap::new();
    for name in log.names()? {
        let number = name.strip_suffix(COMPACT_SUFFIX).unwrap_or(&name);
        if let Ok(number) = number.parse::<u64>() {
            batches.insert(number, name);
        }
    }
    let mut compact = batches.iter().filter(|it| it.1.ends_with(COMPACT_SUFFIX));
    let first = compact.next_back().map_or(0, |(number, _)| *number);
    let current = batches.split_off(&first);
    match (first..=u64::MAX)
        .zip(current.keys())
        .find(|(a, b)| a != *b)
    {
        Some((missing, _)) => Err(damaged(log, format!("batch {missing} is missing"))),
        None => Ok(current.into_values().collect()),
    }
}

fn read_batch(file: &Location) -> Result<Vec<LogEntry>> {
    let bytes = file.read()?.ok_or_else(|| damaged(file, "it is gone"))?;
    let text = String::from_utf8_lossy(&bytes);
    let mut lines = text.lines().filter(|line| !line.is_empty());
    if lines.next() != Some(VERSION_LINE) {
        return Err(damaged(file, "it is not of version 1"));
    }
    let parse = |line| serde_json::from_str(line).map_err(|_| damaged(file, "a line is no entry"));
    lines.map(parse).collect()
}

fn damaged(place: &Location, problem: impl std::fmt::Display) -> Error {
    let problem = format!("the log of Spark's stream cannot be read: {problem}");
    Error::new("FAILED_READ_FILE", problem).context(place)
}

/// The folder that has a log, among `folder` and those of which it is a partition.
pub(super) fn find_logged_folder(folder: &Location) -> Result<Option<Location>> {
    for path in absolute(&folder.path).ancestors() {
        let candidate = folder.at(path);
        if super::table_log::has_entry(&candidate, SPARK_METADATA)? {
            return Ok(Some(candidate));
        }
        if parse_folder(&candidate.name()).is_none() {
            break;
        }
    }
    Ok(None)
}

/// Refuses to write files that no reader would see, because the log of Spark's stream does not
/// name them. A write that does not `keep_files` removes the log of its own folder, so it may go on.
pub(crate) fn check_is_outside_spark_stream(place: &Location, keeps_files: bool) -> Result<()> {
    let first = match keeps_files {
        true => place.clone(),
        false if parse_folder(&place.name()).is_some() => place.parent(),
        false => return Ok(()),
    };
    find_logged_folder(&first)?.map_or(Ok(()), |folder| Err(spark_stream_output(folder)))
}

/// The error for adding files to a folder that has the log of a Spark stream.
pub fn spark_stream_output(folder: impl std::fmt::Display) -> Error {
    let problem = format!(
        "{folder} is the output of a Spark stream, and readers see only the files that its \
         `{SPARK_METADATA}` names"
    );
    Error::plain(problem).with_help(
        "write to another folder; or stop Spark's stream, and convert the folder to plain files \
         by reading it and overwriting all of it with its own rows",
    )
}
