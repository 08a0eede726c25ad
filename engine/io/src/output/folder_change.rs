//! A commit with no rows: it writes one hidden file, such as a table's definition, or drops a folder.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use tributary_plan::{Batch, Chunk, Error, Result, Settings, Staged, WriteFacts};

use super::destination::Destination;
use super::journal::PreparedOutput;
use super::{guard, recovery};
use crate::files::Location;
use crate::files::commit::Keep;

/// A change to a folder, for [`super::commit_together`].
#[derive(Clone)]
pub struct FolderChange {
    pub folder: Location,
    pub removes: Removal,
    /// The name and text of a hidden file to put there.
    pub file: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Removal {
    Nothing,
    /// The hidden file of this name.
    File(String),
    /// All that the folder holds, and the folder itself unless it gets a file.
    All,
}

impl FolderChange {
    /// Stages the change, which no reader can see until it is committed. `None` if there is nothing
    /// to do.
    pub fn prepare(
        &self,
        description: String,
        settings: &Settings,
    ) -> Result<Option<PreparedOutput>> {
        recovery::recover(&self.folder, settings)?;
        let is_there = |(name, text): &(String, String)| {
            Ok::<_, Error>(self.folder.join(name).read()?.as_deref() == Some(text.as_bytes()))
        };
        let mut replaced = BTreeSet::new();
        let keep = match (&self.removes, &self.file) {
            (Removal::All, None) => Keep::NoFolder,
            (Removal::All, Some(_)) => Keep::Nothing,
            (Removal::Nothing, None) => return Ok(None),
            (_, Some(file)) if is_there(file)? => return Ok(None),
            (_, Some(_)) => Keep::InPlace,
            (Removal::File(name), None) => {
                replaced.insert(name.into());
                Keep::OtherPartitions
            }
        };
        guard::check_is_folder(&self.folder, keep)?;
        let mut destination = Destination::new(&self.folder, keep, settings)?;
        destination.seal(Vec::new(), self.file.as_slice(), replaced)?;
        Ok(Some(PreparedOutput {
            description,
            dataset: self.folder.dataset(),
            staged: Box::new(StagedChange(Mutex::new(destination))),
        }))
    }
}

struct StagedChange(Mutex<Destination>);

impl Staged for StagedChange {
    fn chunk_rows(&self) -> usize {
        1
    }

    fn encode(&self, _: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        Err(Error::internal("rows were given to a commit that has none"))
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        Ok(WriteFacts::default())
    }

    fn journal_entry(&self) -> Result<Option<String>> {
        let mut destination = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        destination.journal_entry()
    }

    fn commit(self: Box<Self>, _epoch: u64) -> Result<()> {
        let mut destination = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        destination.commit(&|| Ok(()))
    }
}
