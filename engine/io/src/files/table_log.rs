//! Folders that hold a table with a log, whose files must not be taken for a plain dataset.
//!
//! This is known here, and not only to each format's connector, so that a build without the
//! connector refuses such a folder too.

use tributary_plan::{Error, Result};

use super::{Location, absolute, parse_folder};

/// A format whose tables have a log.
pub struct TableLog {
    /// The name of the log's folder, in the table's.
    pub folder: &'static str,
    pub format: &'static str,
    /// The format's name in messages.
    title: &'static str,
    error_class: &'static str,
}

pub const TABLE_LOGS: [TableLog; 1] = [TableLog {
    folder: "_delta_log",
    format: "delta",
    title: "Delta",
    error_class: "DELTA_INVALID_FORMAT",
}];

impl TableLog {
    pub(super) fn named(folder: &std::ffi::OsStr) -> Option<&'static Self> {
        TABLE_LOGS.iter().find(|log| log.folder == folder)
    }

    fn at(table: &Location) -> Result<Option<&'static Self>> {
        for log in &TABLE_LOGS {
            if has_entry(table, log.folder)? {
                return Ok(Some(log));
            }
        }
        Ok(None)
    }

    /// Its files include those that it has since replaced, and only its log can add to them.
    pub(super) fn refusal(&self, table: &Location) -> Error {
        let Self { title, format, .. } = self;
        let problem = format!("{table} is a {title} table, which cannot be used as plain files");
        Error::new(self.error_class, problem)
            .with_help(format!("use the format `{format}` on that folder"))
    }
}

/// The format of the table in a folder, if that has a log.
pub fn format_at(folder: &Location) -> Result<Option<&'static str>> {
    Ok(TableLog::at(folder)?.map(|log| log.format))
}

/// Whether a folder holds the folder of a log with this name.
pub(super) fn has_entry(folder: &Location, name: &str) -> Result<bool> {
    let log = folder.path.join(name);
    match &folder.store {
        None => Ok(log.is_dir()),
        Some(store) if !store.has_folders() => Ok(false),
        Some(store) => match store.entry(&log) {
            // One who may read a file need not be allowed to look around it.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(false),
            found => Ok(found.map_err(folder.cannot("read"))?.is_some()),
        },
    }
}

/// Refuses a folder that is a table with a log, or a partition of one.
pub(crate) fn check_is_outside_logged_table(folder: &Location) -> Result<()> {
    for path in absolute(&folder.path).ancestors() {
        let candidate = folder.at(path);
        if let Some(log) = TableLog::at(&candidate)? {
            return Err(log.refusal(&candidate));
        }
        if parse_folder(&candidate.name()).is_none() {
            break;
        }
    }
    Ok(())
}
