//! Files, on the local disk or in a store: finding them, naming them and reading them by position.

mod changes;
pub(crate) mod commit;
pub(crate) mod disk;
mod listing;
mod location;
pub(crate) mod names;
mod partitions;
mod paths;
mod patterns;
mod spark_metadata;
mod table_log;
mod walk;

use std::fs::{File, Metadata};
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use tributary_plan::{Error, FileIdentity, Result};

use crate::store::{Download, Entry, RemoteFile, RemoteReader};

pub(crate) use listing::{FolderValues, Listing, ListingOptions, ListingRequest, hive_acid_table};
pub use location::{Location, dataset_at};
pub(crate) use location::{dataset_name, prune_above};
pub use names::parse_folder;
pub(crate) use names::{WORK_FOLDER, escape, is_hidden, partition_folder};
pub(crate) use partitions::Partitions;
pub use partitions::infer_partition_type;
pub(crate) use paths::{absolute, resolve, stays_inside};
pub(crate) use patterns::{expand, may_lie_below};
pub use spark_metadata::{SPARK_METADATA, spark_stream_output};
pub(crate) use spark_metadata::{check_is_outside_spark_stream, files_read_by_spark};
pub(crate) use table_log::check_is_outside_logged_table;
pub use table_log::{TABLE_LOGS, TableLog, format_at};

/// This many zeros follow the contents of a padded buffer, so that a loop may load a whole SIMD
/// vector at its last byte.
pub(crate) const PADDING: usize = 64;

/// Turns the system's error into ours, which names the action and the path.
pub(crate) fn cannot<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| Error::plain(format!("cannot {action} {}: {error}", path.display()))
}

/// A file as it was when it was listed.
#[derive(Clone)]
pub(crate) struct DataFile {
    pub location: Location,
    pub bytes: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
    access: Access,
}

#[derive(Clone)]
enum Access {
    Local,
    /// A local file that lies at this path until a commit that was cut short is finished.
    Arriving(PathBuf),
    /// A local file that a table's log names. The log's modification time may differ from the file
    /// system's, so it is not checked.
    Logged,
    Remote(Arc<RemoteFile>),
}

impl DataFile {
    pub fn new(location: Location, metadata: &Metadata) -> Self {
        Self {
            location,
            bytes: metadata.len(),
            modified: modified(metadata),
            access: Access::Local,
        }
    }

    /// A file that a commit will move from `now` to `location`.
    fn arriving(location: Location, now: PathBuf) -> Result<Self> {
        let metadata = now.metadata().map_err(cannot("read", &now))?;
        Ok(Self {
            access: Access::Arriving(now),
            ..Self::new(location, &metadata)
        })
    }

    /// What a listing or a log says of a file on the disk or store of `root`.
    pub fn of_entry(root: &Location, entry: Entry) -> Self {
        Self {
            location: root.at(&entry.path),
            bytes: entry.bytes,
            modified: entry.modified,
            access: match &root.store {
                Some(store) => Access::Remote(Arc::new(RemoteFile::new(store.clone(), entry))),
                None => Access::Logged,
            },
        }
    }

    pub fn path(&self) -> &Path {
        &self.location.path
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.access, Access::Remote(_))
    }

    /// Starts to fetch ranges of a file in a store. As long as the result is kept, every reader of
    /// the file is served from it.
    pub fn download(&self, ranges: impl FnOnce() -> Vec<Range<u64>>) -> Download {
        match &self.access {
            Access::Remote(file) => file.download(ranges()),
            _ => Download::default(),
        }
    }

    /// Opens the file, and fails if it has changed since it was listed. The schema, footer and
    /// split points that were taken from it would no longer hold.
    pub fn open(&self) -> Result<OpenFile> {
        let handle = match &self.access {
            Access::Remote(file) => Handle::Remote(RemoteReader::new(file.clone())),
            _ => Handle::Local(self.open_local()?),
        };
        Ok(OpenFile {
            handle,
            location: self.location.clone(),
            bytes: self.bytes,
        })
    }

    fn open_local(&self) -> Result<File> {
        let failed = self.location.cannot("read");
        let file = match &self.access {
            Access::Arriving(path) => File::open(path).or_else(|_| File::open(self.path())),
            _ => File::open(self.path()),
        };
        let file = file.map_err(&failed)?;
        let now = file.metadata().map_err(&failed)?;
        let is_touched = !matches!(self.access, Access::Logged) && modified(&now) != self.modified;
        if now.len() != self.bytes || is_touched {
            return Err(
                Error::plain(format!("{self} has changed since it was opened"))
                    .with_help("run the job or create the view again"),
            );
        }
        Ok(file)
    }

    pub fn identity(&self) -> FileIdentity {
        FileIdentity {
            path: self.location.absolute().to_string(),
            bytes: self.bytes,
            modified: self.modified,
        }
    }
}

/// Caches the small files that are in a store. As long as the result is kept, each is fetched once,
/// however often it is read.
pub(crate) fn keep_small_files(files: &[DataFile]) -> Vec<Download> {
    const LARGEST: u64 = 256 << 10;
    let mut room: u64 = 128 << 20;
    let small = files.iter().filter(|file| file.bytes <= LARGEST);
    let reserve = |file: &DataFile| {
        room = room.checked_sub(file.bytes)?;
        match &file.access {
            Access::Remote(remote) => remote.reserve(),
            _ => None,
        }
    };
    small.map_while(reserve).collect()
}

impl fmt::Display for DataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.location.fmt(f)
    }
}

pub(crate) fn modified(metadata: &Metadata) -> i64 {
    let time = metadata.modified().unwrap_or(UNIX_EPOCH);
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_nanos() as i64
}

pub(crate) struct OpenFile {
    handle: Handle,
    location: Location,
    pub bytes: u64,
}

enum Handle {
    Local(File),
    Remote(RemoteReader),
}

impl OpenFile {
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(range, &mut bytes)?;
        Ok(bytes)
    }

    /// Adds the bytes of `range` to `out`, without clearing the memory first.
    pub fn append(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let failed = self.location.cannot("read");
        if range.start > range.end || range.end > self.bytes {
            return Err(failed(io::ErrorKind::UnexpectedEof.into()));
        }
        out.reserve((range.end - range.start) as usize);
        match &self.handle {
            Handle::Local(file) => append_local(file, range, out).map_err(failed),
            Handle::Remote(reader) => reader.append(range, out).map_err(failed),
        }
    }

    /// All of the file, from its start.
    pub fn into_stream(self) -> Box<dyn Read + Send> {
        match self.handle {
            Handle::Local(file) => Box::new(file),
            Handle::Remote(reader) => Box::new(RemoteStream {
                reader,
                unread: 0..self.bytes,
            }),
        }
    }
}

/// Reads a range of the file into the spare capacity of `out`, which must have room for it.
///
/// The `unsafe` spares filling that room with zeros first. With the zeros, reads of 384 kB from the
/// page cache were measured to take about 1.3 times as long.
fn append_local(file: &File, range: Range<u64>, out: &mut Vec<u8>) -> io::Result<()> {
    let mut offset = range.start;
    while offset < range.end {
        let room = &mut out.spare_capacity_mut()[..(range.end - offset) as usize];
        let read = match rustix::io::pread(file, room, offset) {
            Ok(([], _)) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok((filled, _)) => filled.len(),
            Err(rustix::io::Errno::INTR) => continue,
            Err(error) => return Err(error.into()),
        };
        #[allow(unsafe_code)]
        // SAFETY: `pread` filled the first `read` bytes of the spare capacity.
        unsafe {
            out.set_len(out.len() + read);
        }
        offset += read as u64;
    }
    Ok(())
}

struct RemoteStream {
    reader: RemoteReader,
    unread: Range<u64>,
}

impl Read for RemoteStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.unread.start;
        let (end, mut bytes) = (self.unread.end.min(start + buffer.len() as u64), Vec::new());
        self.reader.append(start..end, &mut bytes)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.unread.start = end;
        Ok(bytes.len())
    }
}
