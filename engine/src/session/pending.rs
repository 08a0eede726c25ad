//! Writes that are planned and not yet committed.
//!
//! A script's writes are gathered into one run, so that they share their work and are committed
//! together. That ends at a statement which needs one of them done: it fails with
//! [`NEEDS_COMMIT`], having changed nothing, and is tried again after the commit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use parking_lot::MutexGuard;
use tributary_plan::{Error, Result};

use super::Session;
use crate::Output;
use crate::warehouse::{TableDefinition, local, path_of};

/// The class of the error for a statement that must wait for [`Session::defer`]red outputs.
pub const NEEDS_COMMIT: &str = "NEEDS_COMMIT";

#[derive(Default)]
pub(crate) struct Pending {
    written: Vec<PathBuf>,
    read: Vec<PathBuf>,
    /// In a rehearsal, the tables that would have been made or dropped, by folder.
    planned: Option<BTreeMap<PathBuf, Option<TableDefinition>>>,
}

impl Pending {
    pub fn is_rehearsal(&self) -> bool {
        self.planned.is_some()
    }

    pub fn planned_table(&self, folder: &Path) -> Option<Option<TableDefinition>> {
        self.planned.as_ref()?.get(folder).cloned()
    }

    /// Whether this is a rehearsal, so that noting the change is all there is to do.
    pub fn plan_table(&mut self, folder: &Path, definition: Option<&TableDefinition>) -> bool {
        let planned = self.planned.as_mut();
        let noted = planned.map(|it| it.insert(folder.into(), definition.cloned()));
        noted.is_some()
    }
}

/// A pattern stands for all that is in the folder above its first wildcard.
pub(super) fn overlaps(a: &Path, b: &Path) -> bool {
    let [a, b] = [a, b].map(|path| -> PathBuf {
        let is_plain =
            |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
        path.iter().take_while(is_plain).collect()
    });
    a.starts_with(&b) || b.starts_with(&a)
}

fn check_apart(path: &Path, pending: &[PathBuf]) -> Result<()> {
    match pending.iter().any(|it| overlaps(it, path)) {
        true => {
            let message = format!(
                "an earlier write must be committed before {} is used",
                path.display()
            );
            Err(Error::new(NEEDS_COMMIT, message))
        }
        false => Ok(()),
    }
}

impl Session {
    /// Notes an output that will be run later. Until [`Session::forget_deferred`], what would read
    /// or write its place fails with [`NEEDS_COMMIT`].
    #[doc(hidden)]
    pub fn defer(&self, output: &Output) -> Result<()> {
        let read = crate::events::inputs(std::slice::from_ref(output));
        if let Some(sink) = output.sink() {
            let written = path_of(&sink.dataset());
            self.check_is_committed(&written)?;
            // One run refuses to overwrite a folder that holds its other inputs.
            if self
                .pending()
                .read
                .iter()
                .any(|it| it.starts_with(&written) && *it != written)
            {
                self.check_is_unread(&written)?;
            }
            self.refresh_views_at(&written);
            self.refresh_views_of_server(&sink.dataset().namespace);
            self.pending().written.push(written);
        }
        self.pending().read.extend(read.iter().map(path_of));
        Ok(())
    }

    #[doc(hidden)]
    pub fn forget_deferred(&self) {
        let mut pending = self.pending();
        pending.written.clear();
        pending.read.clear();
    }

    /// While `work` runs, statements make and drop tables only in this session's mind, and one that
    /// makes a table takes it that the table is not there yet.
    #[doc(hidden)]
    pub fn rehearsing<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = self.pending().planned.clone();
        self.pending().planned.get_or_insert_default();
        let result = work();
        self.pending().planned = outer;
        result
    }

    pub(crate) fn pending(&self) -> MutexGuard<'_, Pending> {
        self.0.pending.lock()
    }

    pub(crate) fn check_is_committed(&self, path: &Path) -> Result<()> {
        check_apart(&local(&path.to_string_lossy()), &self.pending().written)
    }

    pub(crate) fn check_server_is_committed(&self, namespace: &str) -> Result<()> {
        check_apart(Path::new(namespace), &self.pending().written)
    }

    pub(crate) fn check_nothing_is_deferred(&self) -> Result<()> {
        match self.pending().written.is_empty() {
            true => Ok(()),
            false => Err(Error::new(NEEDS_COMMIT, "a write comes first")),
        }
    }

    pub(crate) fn check_is_unread(&self, path: &Path) -> Result<()> {
        check_apart(path, &self.pending().read)
    }
}
