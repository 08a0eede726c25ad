//! The log of the files that a stream has read. It lies in the checkpoint, and has a line of JSON
//! for each file.
//!
//! The stream's offset holds the log's length. If a run crashes after it appends to the log but
//! before it commits, the next run ignores those lines.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tributary_plan::{Error, HashMap, Result};

use crate::files::cannot;

/// The log is rewritten without its obsolete lines only if that drops more than this many.
const MIN_LINES_TO_COMPACT: usize = 100;

/// The offset of a file stream, as the checkpoint stores it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FileOffset {
    /// How many files the stream has read since it began.
    pub files: u64,
    /// Whether `cleanSource` was on when the latest files were read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cleaned: bool,
    /// The number in the name of the current log file. Its valid length and checksum follow.
    log: u64,
    bytes: u64,
    crc32: u32,
}

/// A file as it was when the stream read it.
#[derive(Clone, Copy)]
pub(super) struct SeenFile {
    pub bytes: u64,
    /// The file's modification time, in nanoseconds since 1970.
    pub modified: i64,
    /// When the stream read the file, in seconds since 1970.
    pub read_at: i64,
    /// It tells a file that was replaced from one that was only touched. Release 0.1.0 stored none.
    pub checksum: Option<u32>,
}

/// A file's size, modification time, time of reading and checksum, as a line of the log has them.
#[derive(Serialize, Deserialize)]
struct Entry(u64, i64, i64, #[serde(default)] Option<u32>);

#[derive(Default)]
pub(super) struct FileLog {
    folder: PathBuf,
    /// The files that were read, by their paths below the stream's folder.
    pub files: HashMap<String, SeenFile>,
    pub offset: FileOffset,
    lines: usize,
    unsynced: Option<File>,
}

fn line(name: &str, seen: &SeenFile, out: &mut Vec<u8>) -> Result<()> {
    let entry = (
        name,
        Entry(seen.bytes, seen.modified, seen.read_at, seen.checksum),
    );
    serde_json::to_writer(&mut *out, &entry).map_err(Error::internal)?;
    out.push(b'\n');
    Ok(())
}

impl FileLog {
    pub fn open(folder: &Path, offset: FileOffset) -> Result<Self> {
        Self::read(folder, offset, |_| ())
    }

    /// Moves on to a later offset that an earlier run has reached, and gives the names of the files
    /// in between, in the order in which they were read.
    pub fn advance_to(&mut self, offset: FileOffset) -> Result<Vec<String>> {
        let (count, mut names) = (offset.files - self.offset.files, Vec::new());
        *self = Self::read(&self.folder, offset, |name| names.push(name.to_owned()))?;
        Ok(names.split_off(names.len().saturating_sub(count as usize)))
    }

    fn read(folder: &Path, offset: FileOffset, mut visit: impl FnMut(&str)) -> Result<Self> {
        let mut file_log = Self {
            folder: folder.to_owned(),
            offset,
            ..Self::default()
        };
        let path = file_log.path(offset.log);
        let mut bytes = match offset.bytes {
            0 => Vec::new(),
            _ => fs::read(&path).map_err(cannot("read the checkpoint's file", &path))?,
        };
        bytes.truncate(offset.bytes as usize);
        if crc32fast::hash(&bytes) != offset.crc32 {
            let path = path.display();
            let message = format!("the checkpoint is damaged: {path}: its checksum is wrong");
            return Err(Error::plain(message));
        }
        for entry in serde_json::Deserializer::from_slice(&bytes).into_iter() {
            let (name, Entry(bytes, modified, at, checksum)): (String, _) =
                entry.map_err(Error::internal)?;
            visit(&name);
            file_log.files.insert(
                name,
                SeenFile {
                    bytes,
                    modified,
                    read_at: at,
                    checksum,
                },
            );
            file_log.lines += 1;
        }
        Ok(file_log)
    }

    fn path(&self, log: u64) -> PathBuf {
        self.folder.join(format!("files-{log}.jsonl"))
    }

    pub fn add(&mut self, new: impl IntoIterator<Item = (String, SeenFile)>) -> Result<()> {
        let mut text = Vec::new();
        if self.lines > 2 * self.files.len() + MIN_LINES_TO_COMPACT {
            self.offset = FileOffset {
                files: self.offset.files,
                log: self.offset.log + 1,
                ..FileOffset::default()
            };
            self.lines = self.files.len();
            let mut kept = self.files.iter();
            kept.try_for_each(|(name, seen)| line(name, seen, &mut text))?;
        }
        for (name, seen) in new {
            line(&name, &seen, &mut text)?;
            self.files.insert(name, seen);
            self.lines += 1;
            self.offset.files += 1;
        }
        let path = self.path(self.offset.log);
        self.append(&path, &text).map_err(cannot("write", &path))?;
        let mut checksum = crc32fast::Hasher::new_with_initial(self.offset.crc32);
        checksum.update(&text);
        self.offset.crc32 = checksum.finalize();
        self.offset.bytes += text.len() as u64;
        Ok(())
    }

    fn append(&mut self, path: &Path, text: &[u8]) -> io::Result<()> {
        let mut file = File::options().create(true).append(true).open(path)?;
        file.set_len(self.offset.bytes)?;
        file.write_all(text)?;
        if self.offset.bytes == 0 {
            for folder in self.folder.ancestors().take(2) {
                File::open(folder)?.sync_all()?;
            }
        }
        self.unsynced = Some(file);
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        let synced = self.unsynced.take().map_or(Ok(()), |log| log.sync_data());
        synced.map_err(cannot("write", &self.path(self.offset.log)))
    }

    /// Removes the log file that came before that of `committed`, which no run will read again.
    pub fn drop_log_before(&self, committed: FileOffset) {
        if let Some(earlier) = committed.log.checked_sub(1) {
            let _ = fs::remove_file(self.path(earlier));
        }
    }
}
