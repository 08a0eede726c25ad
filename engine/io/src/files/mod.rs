//! Local files: finding them, naming them and reading them by position.

mod listing;
mod partitions;
mod paths;

use std::fs::{File, Metadata};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;
use std::{fmt, io};

use tributary_plan::{Error, FileIdentity, Result};

pub(crate) use listing::{Listing, ListingOptions, is_hidden};
pub(crate) use partitions::{Partitions, partition_folder};
pub(crate) use paths::{absolute, dataset_name, expand, local_path, resolve};

/// Zeros after a buffer's contents, so that a loop may load a whole vector at its last byte.
pub(crate) const PADDING: usize = 64;

/// Turns the system's error into ours, which names the action and the path.
pub(crate) fn cannot<'a>(action: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Error + 'a {
    move |error| Error::plain(format!("cannot {action} {}: {error}", path.display()))
}

/// A file as it was when it was listed.
#[derive(Clone, Debug)]
pub(crate) struct DataFile {
    pub path: PathBuf,
    pub bytes: u64,
    /// Nanoseconds since 1970.
    pub modified: i64,
}

impl DataFile {
    pub fn new(path: PathBuf, metadata: &Metadata) -> Self {
        Self {
            path,
            bytes: metadata.len(),
            modified: modified(metadata),
        }
    }

    /// A schema, a footer or a cut holds only for the file that it was taken from.
    pub fn open(&self) -> Result<OpenFile> {
        let file = File::open(&self.path).map_err(cannot("read", &self.path))?;
        let now = file.metadata().map_err(cannot("read", &self.path))?;
        if (now.len(), modified(&now)) != (self.bytes, self.modified) {
            return Err(
                Error::plain(format!("{self} has changed since it was opened"))
                    .with_help("run the job or create the view again"),
            );
        }
        Ok(OpenFile {
            file,
            path: self.path.clone(),
            bytes: self.bytes,
        })
    }

    pub fn identity(&self) -> FileIdentity {
        FileIdentity {
            path: absolute(&self.path).to_string_lossy().into_owned(),
            bytes: self.bytes,
            modified: self.modified,
        }
    }
}

impl fmt::Display for DataFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path.display().fmt(f)
    }
}

fn modified(metadata: &Metadata) -> i64 {
    let time = metadata.modified().unwrap_or(UNIX_EPOCH);
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    since.as_nanos() as i64
}

pub(crate) struct OpenFile {
    file: File,
    path: PathBuf,
    pub bytes: u64,
}

impl OpenFile {
    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.append(range, &mut bytes)?;
        Ok(bytes)
    }

    /// Adds the bytes of `range` to `out`, without clearing the memory first.
    pub fn append(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let failed = cannot("read", &self.path);
        if range.start > range.end || range.end > self.bytes {
            return Err(failed(io::ErrorKind::UnexpectedEof.into()));
        }
        let mut offset = range.start;
        out.reserve((range.end - offset) as usize);
        while offset < range.end {
            let room = &mut out.spare_capacity_mut()[..(range.end - offset) as usize];
            let read = match rustix::io::pread(&self.file, room, offset) {
                Ok(([], _)) => return Err(failed(io::ErrorKind::UnexpectedEof.into())),
                Ok((filled, _)) => filled.len(),
                Err(rustix::io::Errno::INTR) => continue,
                Err(error) => return Err(failed(error.into())),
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

    pub fn into_file(self) -> File {
        self.file
    }
}
