//! A dataset that is being written: rows in, part files out, and the commit at their destination.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tributary_plan::{Batch, Chunk, Error, Result, Settings, Staged, WriteFacts};

use super::journal::Entry;
use super::parts::Parts;
use super::progress::Progress;
use super::split::{self, Splitter};
use super::staging::{Keep, Staging};
use super::upload::Upload;
use super::{Encoded, Encoder};
use crate::files::{self, Location};

/// A partitioned chunk is shared out among many files, so it is made larger.
const PARTITIONED_CHUNK_FACTOR: usize = 4;

pub(super) enum Destination {
    Local(Staging),
    Store(Upload),
}

impl Destination {
    pub fn new(place: &Location, keep: Keep, settings: &Settings) -> Result<Self> {
        match place.store.clone() {
            None => Staging::new(files::resolve(&place.path), keep).map(Self::Local),
            Some(store) => Upload::new(store, place.clone(), keep, settings).map(Self::Store),
        }
    }

    /// The local folder in which the files are written.
    pub fn folder(&self) -> PathBuf {
        match self {
            Self::Local(staging) => staging.path().into(),
            Self::Store(upload) => upload.path(),
        }
    }
}

pub(super) struct Written {
    pub parts: Parts,
    pub destination: Destination,
}

impl Written {
    fn hand_over_whole_files(&mut self) -> Result<()> {
        let mut whole = self.parts.take_closed().into_iter();
        match &mut self.destination {
            Destination::Local(_) => Ok(()),
            Destination::Store(upload) => whole.try_for_each(|(it, bytes)| upload.add(it, bytes)),
        }
    }
}

pub(super) struct StagedFiles {
    pub place: Location,
    pub encoder: Box<dyn Encoder>,
    pub splitter: Splitter,
    pub most_rows: usize,
    /// Whether a dataset without rows gets a file that tells its columns.
    pub needs_a_file: bool,
    /// The folder that a dynamic overwrite replaces even with no rows.
    pub replaced: PathBuf,
    /// The names and texts of hidden files that are committed with the rows.
    pub notes: Vec<(String, String)>,
    pub stream: Option<String>,
    pub written: Mutex<Written>,
}

impl StagedFiles {
    pub fn written(&self) -> MutexGuard<'_, Written> {
        self.written.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn replaced_folders(&self, parts: &Parts) -> Result<BTreeSet<PathBuf>> {
        let mut replaced = parts.written_folders()?;
        replaced.insert(self.replaced.clone());
        Ok(replaced)
    }

    /// Adds the hidden files to a local dataset, and waits until all of it is on the disk.
    fn seal(&self, staging: &Staging, parts: &mut Parts, notes: &[(String, String)]) -> Result<()> {
        let write = |(name, text): &(String, String)| fs::write(staging.path().join(name), text);
        let written = notes.iter().try_for_each(write);
        written.map_err(self.place.cannot("write to"))?;
        let filled = notes.iter().filter(|(_, text)| !text.is_empty());
        parts.sync(&Vec::from_iter(filled.map(|(name, _)| name.as_str())))
    }
}

impl Staged for StagedFiles {
    fn chunk_rows(&self) -> usize {
        match self.splitter.is_partitioned() {
            true => self.encoder.chunk_rows() * PARTITIONED_CHUNK_FACTOR,
            false => self.encoder.chunk_rows(),
        }
    }

    fn encode(&self, batches: &[Batch]) -> Result<Box<dyn Chunk + '_>> {
        let mut pieces = Vec::new();
        for (folder, batches) in self.splitter.split(batches) {
            for piece in split::at_most(batches, self.most_rows) {
                pieces.push((folder.clone(), self.encoder.encode(&piece)?));
            }
        }
        Ok(Box::new(EncodedChunk {
            staged: self,
            pieces,
        }))
    }

    fn prepare(&mut self) -> Result<WriteFacts> {
        let written = &mut *self.written();
        let facts = written.parts.finish(&*self.encoder, self.needs_a_file)?;
        written.hand_over_whole_files()?;
        match &mut written.destination {
            // A stream's last note is known only at the commit, and one sync then serves all.
            Destination::Local(_) if self.stream.is_some() => {}
            Destination::Local(staging) => self.seal(staging, &mut written.parts, &self.notes)?,
            Destination::Store(upload) => upload.flush()?,
        }
        Ok(facts)
    }

    fn journal_entry(&self) -> Result<Option<String>> {
        // A stream's checkpoint brings back a batch that was not committed.
        if self.stream.is_some() {
            return Ok(None);
        }
        let written = &mut *self.written();
        let replaced = self.replaced_folders(&written.parts)?;
        let entry = match &mut written.destination {
            Destination::Local(staging) => Entry::Local(staging.pledge(replaced)?),
            Destination::Store(upload) => {
                Entry::Store(upload.pledge(replaced, self.notes.clone())?)
            }
        };
        // A path that is not text cannot be pledged; its output is still committed whole.
        Ok(serde_json::to_string(&entry).ok())
    }

    fn commit(self: Box<Self>, epoch: u64) -> Result<()> {
        let written = &mut *self.written();
        let replaced = self.replaced_folders(&written.parts)?;
        let names = self.splitter.partition_names();
        let progress = Progress::new(epoch, written.parts.next_number(), &names);
        let progress = self.stream.iter().map(|stream| progress.note(stream));
        let progress = progress.collect::<Result<Vec<_>, Error>>()?;
        let notes = [&progress[..], &self.notes].concat();
        match &mut written.destination {
            Destination::Local(staging) => {
                if self.stream.is_some() {
                    self.seal(staging, &mut written.parts, &notes)?;
                }
                staging.commit(&replaced)
            }
            Destination::Store(upload) => upload.commit(replaced, notes),
        }
    }
}

struct EncodedChunk<'a> {
    staged: &'a StagedFiles,
    /// Each with its partition's folder.
    pieces: Vec<(PathBuf, Encoded)>,
}

impl Chunk for EncodedChunk<'_> {
    fn append(self: Box<Self>) -> Result<()> {
        let mut written = self.staged.written();
        for (folder, piece) in self.pieces {
            written.parts.append(folder, piece, &*self.staged.encoder)?;
        }
        written.hand_over_whole_files()
    }
}
