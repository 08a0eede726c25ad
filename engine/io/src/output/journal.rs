//! Lets the next run finish a commit that was cut between two outputs.
//!
//! Before the first output is committed, a list of all of them is put beside each. The copy beside
//! the first is written last, and decides: once it is whole, the job counts as committed. The
//! copies are locked while their run lives.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tributary_plan::{Error, Result, Staged};

use super::staging::{Pledge, Staging};
use crate::files::cannot;

const JOURNAL: &str = ".tributary-journal-";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    /// The deciding one first.
    copies: Vec<PathBuf>,
    outputs: Vec<Pledge>,
}

/// Keep it until every output is committed.
#[derive(Default)]
pub struct Journal {
    copies: Vec<(PathBuf, File)>,
}

impl Journal {
    /// The outputs must be prepared. One alone needs no journal.
    pub fn begin<'a>(outputs: impl IntoIterator<Item = &'a dyn Staged>) -> Result<Self> {
        let entries = outputs
            .into_iter()
            .filter_map(|output| output.journal_entry().transpose());
        let pledge = |entry: Result<String>| serde_json::from_str(&entry?).map_err(Error::internal);
        Self::of(entries.map(pledge).collect::<Result<_>>()?)
    }

    pub(super) fn of(outputs: Vec<Pledge>) -> Result<Self> {
        let mut journal = Self::default();
        if outputs.len() < 2 {
            return Ok(journal);
        }
        let name = format!("{JOURNAL}{}", uuid::Uuid::new_v4().simple());
        let mut copies = Vec::new();
        for copy in outputs
            .iter()
            .map(|output| output.target.with_file_name(&name))
        {
            if !copies.contains(&copy) {
                copies.push(copy);
            }
        }
        let contents = Contents {
            version: VERSION,
            copies,
            outputs,
        };
        let text = serde_json::to_vec(&contents).map_err(Error::internal)?;
        for copy in contents.copies.iter().rev() {
            journal.write(copy, &text).map_err(cannot("write", copy))?;
        }
        Ok(journal)
    }

    /// Under the folder's lock, so that no recovery meets the copy before it is locked.
    fn write(&mut self, copy: &Path, text: &[u8]) -> io::Result<()> {
        let folder = super::staging::lock(copy.parent().unwrap_or(copy))?;
        let mut file = File::create_new(copy)?;
        file.lock()?;
        self.copies.push((copy.to_owned(), file.try_clone()?));
        file.write_all(text)?;
        file.sync_all()?;
        folder.sync_all()
    }

    /// As a killed process would: the locks go, and the files stay.
    #[cfg(test)]
    pub(super) fn abandon(mut self) {
        self.copies.clear();
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // One that stays names nothing that is left to do, and the next run removes it.
        self.copies
            .iter()
            .rev()
            .for_each(|(copy, _)| drop(fs::remove_file(copy)));
    }
}

pub(super) fn journals_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut journals = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(JOURNAL.as_bytes())
        {
            journals.push(entry.path());
        }
    }
    Ok(journals)
}

/// Waits for whoever holds the copy. `None` if it is gone by then, or is another user's, whose
/// word is no reason to move our folders.
fn read(copy: &Path) -> io::Result<Option<(File, Vec<u8>)>> {
    let Ok(mut file) = File::open(copy) else {
        return Ok(None);
    };
    if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
        return Ok(None);
    }
    file.lock()?;
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    Ok(copy.exists().then_some((file, text)))
}

/// Finishes what a dead run decided to commit, and removes its journal.
pub(super) fn finish(copy: &Path) -> Result<()> {
    let parsed = |copy: &Path| -> Result<Option<(File, Option<Contents>)>> {
        let found = read(copy).map_err(cannot("read", copy))?;
        Ok(found.map(|(lock, text)| (lock, serde_json::from_slice(&text).ok())))
    };
    let Some((lock, contents)) = parsed(copy)? else {
        return Ok(());
    };
    drop(lock);
    if let Some(Contents {
        version: VERSION..,
        copies,
        ..
    }) = &contents
        && let Some((_lock, Some(decided))) =
            copies.first().map_or(Ok(None), |first| parsed(first))?
    {
        if decided.version > VERSION {
            return Err(Error::plain(format!(
                "{} was left by a later version, which must finish it",
                copy.display()
            )));
        }
        decided.outputs.into_iter().try_for_each(Staging::finish)?;
        decided
            .copies
            .iter()
            .for_each(|copy| drop(fs::remove_file(copy)));
    }
    drop(fs::remove_file(copy));
    Ok(())
}
