//! A stream's checkpoint: a folder that records its progress, and that one process locks at a time.
//!
//! ```text
//! stream.json    the version, a checksum and a Record; replaced in one step
//! state/         the segments that the record names
//! inputs/N/      whatever an input keeps for itself
//! ```
//!
//! Before a batch's output is committed, the record gains the position that follows it as
//! `pending`. After a crash, the output says whether it has that batch, and so which of the two
//! positions holds. No batch is ever computed twice for an output that already has it, so a query
//! need not be deterministic. That position then becomes `done`, while the next batch is under way.
//!
//! A checkpoint in a store is worked on in a temporary folder of this form, which a [`Mirror`] copies.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tributary_io::{Location, Offset};
use tributary_plan::{Error, Result, Settings};

use super::disk::{
    cannot_write, damaged, in_use, other_version, panicked, sync_folder, write_synced,
};
use super::fingerprint::Fingerprints;
use super::mirror::{self, Mirror};
use super::segment::SegmentFile;
use super::spark;

/// The format's version. Version 2 is the first that was released.
const VERSION: u32 = 2;
/// The file that tells a checkpoint of ours from one of Spark's.
pub const RECORD: &str = "stream.json";
const NEXT_RECORD: &str = "stream.json.next";
const LOCK: &str = "lock";

#[derive(Serialize, Deserialize)]
struct Envelope {
    version: u32,
    /// The checksum of the JSON text of `stream`.
    crc32: u32,
    stream: Box<RawValue>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Record {
    /// The id under which outputs record this stream's batches. The module `identity` makes it.
    pub id: String,
    pub inputs: Vec<InputName>,
    /// The signature of each state.
    #[serde(rename = "groupings")]
    pub signatures: Vec<Vec<String>>,
    /// The formulas behind each state. Release 0.1.0 stored none.
    #[serde(default)]
    pub formulas: Vec<Fingerprints>,
    /// How many batches Spark had run, if the stream went on from its checkpoint.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spark_batches: Option<u64>,
    pub done: Position,
    pub pending: Option<Position>,
}

/// Identifies an input, so that its stored offset is never applied to another dataset.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InputName {
    pub format: String,
    pub dataset: Option<String>,
    /// A relative path as it was written, which stays the same when a whole project moves.
    pub path: Option<String>,
}

/// The stream's progress between two batches. Times are microseconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// How many batches are committed, which is also the number of the next.
    pub batches: u64,
    pub inputs: Vec<InputPosition>,
    /// The watermark that the last batch ran with.
    pub closed: Option<i64>,
    /// How many rows have been aggregated. Functions that depend on order number the next rows from
    /// here.
    pub rows_grouped: i64,
    pub states: Vec<Vec<SegmentFile>>,
    /// The latest event time so far at each watermark that a step of the query sets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub latest: Vec<Option<i64>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct InputPosition {
    /// The name of the input's own folder under `inputs/`.
    pub folder: usize,
    pub offset: Offset,
    /// The latest event time so far.
    pub latest: Option<i64>,
}

impl Position {
    fn names(&self, segment: &OsStr) -> bool {
        let mut named = self.states.iter().flatten();
        named.any(|file| segment == &*file.name)
    }
}

impl InputName {
    pub fn is(&self, other: &Self) -> bool {
        self.format == other.format
            && (self.dataset == other.dataset || self.path.is_some() && self.path == other.path)
    }
}

impl Display for InputName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let words = [Some(&self.format), self.dataset.as_ref()];
        let words: Vec<_> = words.into_iter().flatten().map(String::as_str).collect();
        f.write_str(&words.join(" "))
    }
}

pub(super) struct Checkpoint {
    /// Where the user keeps the checkpoint. It is `folder`, unless there is a `mirror`.
    place: Location,
    folder: PathBuf,
    mirror: Option<Arc<Mutex<Mirror>>>,
    /// The thread that records the last batch as done.
    commit_thread: Option<JoinHandle<Result<()>>>,
    /// The locked file that keeps other processes out. The operating system releases the lock
    /// however this process ends.
    _lock: File,
    _temporary: Option<tempfile::TempDir>,
}

/// Writes the record, and gives its text.
fn write_record(folder: &Path, record: &Record) -> Result<String> {
    let stream = serde_json::value::to_raw_value(record).map_err(Error::internal)?;
    let envelope = Envelope {
        version: VERSION,
        crc32: crc32fast::hash(stream.get().as_bytes()),
        stream,
    };
    let text = serde_json::to_string(&envelope).map_err(Error::internal)?;
    let (next, path) = (folder.join(NEXT_RECORD), folder.join(RECORD));
    write_synced(&next, |mut file| file.write_all(text.as_bytes()))?;
    fs::rename(&next, &path).map_err(cannot_write(&path))?;
    sync_folder(folder).map(|()| text)
}

impl Checkpoint {
    /// Opens and locks a checkpoint. Without a folder, it uses a temporary one that is removed at
    /// the end.
    pub fn open(given: Option<&Path>, settings: &Settings) -> Result<Self> {
        let parse = |path: &Path| match path.to_str() {
            Some(text) => Location::parse(text, settings),
            None => Ok(Location::local(path)),
        };
        let place = given.map(parse).transpose()?;
        place.iter().try_for_each(check_is_checkpoint)?;
        let is_mirrored = place
            .as_ref()
            .map_or(Ok(false), |it| mirror::is_needed(it, RECORD))?;
        let (folder, temporary) = match place.as_ref().and_then(Location::as_local) {
            Some(folder) if !is_mirrored => (folder.to_owned(), None),
            _ => {
                let parent = Path::new(&settings.spill_folder);
                let made = tempfile::tempdir_in(parent).map_err(cannot_write(parent))?;
                (made.path().to_owned(), Some(made))
            }
        };
        let place = place.unwrap_or_else(|| Location::local(&folder));
        fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        let lock = File::create(folder.join(LOCK)).map_err(cannot_write(&folder))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => in_use(&place),
            TryLockError::Error(error) => cannot_write(&folder)(error),
        })?;
        let mirror = is_mirrored.then(|| Mirror::download(&place, &folder, RECORD));
        Ok(Self {
            mirror: mirror.transpose()?.map(|it| Arc::new(it.into())),
            place,
            folder,
            commit_thread: None,
            _lock: lock,
            _temporary: temporary,
        })
    }

    pub fn place(&self) -> &Location {
        &self.place
    }

    /// Fails if another process has taken the checkpoint over, which only one in a store allows.
    pub fn check_is_held(&self) -> Result<()> {
        self.mirror
            .iter()
            .try_for_each(|it| it.lock().check_is_held())
    }

    /// Reads the record. It gives `None` if no stream has run here.
    pub fn read(&self) -> Result<Option<Record>> {
        let path = self.folder.join(RECORD);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return match self.folder.join("inputs").exists() {
                    true => Err(damaged(&path, "it is missing")),
                    false => Ok(None),
                };
            }
            read => read.map_err(|error| damaged(&path, error))?,
        };
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let invalid = |error| damaged(&path, error);
        let Versioned { version } = serde_json::from_slice(&bytes).map_err(invalid)?;
        if version != VERSION {
            return Err(other_version(&self.place, version));
        }
        let Envelope { crc32, stream, .. } = serde_json::from_slice(&bytes).map_err(invalid)?;
        if crc32fast::hash(stream.get().as_bytes()) != crc32 {
            return Err(damaged(&path, "its checksum is wrong"));
        }
        serde_json::from_str(stream.get())
            .map(Some)
            .map_err(invalid)
    }

    /// Replaces the record. Call [`Checkpoint::wait_for_commit`] first, or two writes could
    /// overlap.
    pub fn write(&self, record: &Record) -> Result<()> {
        let text = write_record(&self.folder, record)?;
        self.mirror
            .iter()
            .try_for_each(|it| it.lock().upload(&text))
    }

    /// Writes the record on another thread, and then removes the segments that `before` used and
    /// the record no longer does.
    pub fn start_commit(&mut self, record: Record, before: Position) -> Result<()> {
        let (folder, segments) = (self.folder.clone(), self.state_folder()?);
        let mirror = self.mirror.clone();
        self.commit_thread = Some(std::thread::spawn(move || {
            let text = write_record(&folder, &record)?;
            mirror
                .iter()
                .try_for_each(|it| it.lock().upload_record(&text))?;
            let old = before.states.iter().flatten();
            let mut unused = old.filter(|file| !record.done.names(file.name.as_ref()));
            unused.try_for_each(|file| {
                fs::remove_file(segments.join(&file.name)).map_err(cannot_write(&segments))
            })
        }));
        Ok(())
    }

    pub fn wait_for_commit(&mut self) -> Result<()> {
        let outcome = self.commit_thread.take().map(JoinHandle::join);
        outcome.map_or(Ok(()), |it| it.unwrap_or_else(|_| Err(panicked())))
    }

    pub fn state_folder(&self) -> Result<PathBuf> {
        self.made("state")
    }

    /// Creates an input's own folder. Write a record first: `inputs/` without a record is taken for
    /// a damaged checkpoint.
    pub fn input_folder(&self, input: usize) -> Result<PathBuf> {
        self.made(&format!("inputs/{input}"))
    }

    fn made(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join(name);
        fs::create_dir_all(&folder).map_err(cannot_write(&folder))?;
        Ok(folder)
    }

    /// Removes the segments that a crashed run wrote but never committed. Write a record first.
    pub fn remove_orphaned_segments(&self, position: &Position) -> Result<()> {
        let folder = self.state_folder()?;
        for entry in fs::read_dir(&folder).map_err(cannot_write(&folder))? {
            let entry = entry.map_err(cannot_write(&folder))?;
            if !position.names(&entry.file_name()) {
                fs::remove_file(entry.path()).map_err(cannot_write(&folder))?;
            }
        }
        self.mirror
            .iter()
            .try_for_each(|it| it.lock().remove_orphaned_parts())
    }
}

/// Waits for the last write, so that the lock is held until it has ended.
impl Drop for Checkpoint {
    fn drop(&mut self) {
        // If the write failed, the batch stays pending, and the next run resolves it.
        let _ = self.wait_for_commit();
    }
}

/// Refuses a folder that holds something other than a checkpoint that we can go on from.
fn check_is_checkpoint(place: &Location) -> Result<()> {
    let names = place.names()?;
    if names
        .iter()
        .any(|name| [RECORD, LOCK].contains(&name.as_str()))
    {
        return Ok(());
    }
    spark::check_has_no_state(place)?;
    let is_foreign =
        |name: &&String| !name.starts_with('.') && !spark::NAMES.contains(&name.as_str());
    match names.iter().find(is_foreign) {
        None => Ok(()),
        Some(name) => Err(
            Error::plain(format!("{place} is not a checkpoint: it holds `{name}`"))
                .with_help("give a new or empty folder as the `checkpointLocation`"),
        ),
    }
}
