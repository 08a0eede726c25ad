//! Writes the files of a checkpoint so that they survive a crash, and builds the errors about them.

use std::fmt::Display;
use std::fs::File;
use std::io;
use std::path::Path;

use tributary_io::Location;
use tributary_plan::{Error, Result};

pub(super) fn damaged(path: &Path, why: impl Display) -> Error {
    let message = format!("the checkpoint is damaged: {}: {why}", path.display());
    Error::plain(message).with_help(
        "restore the folder, or give a new `checkpointLocation` and a new output to start again",
    )
}

pub(super) fn in_use(place: &Location) -> Error {
    let message = format!("another stream is using the checkpoint {place}");
    Error::new("CONCURRENT_STREAM_LOG_UPDATE", message)
        .with_help("stop it, or give each output a `checkpointLocation` of its own")
}

pub(super) fn other_version(place: &Location, version: u32) -> Error {
    Error::plain(format!(
        "the checkpoint {place} has format version {version}, and this release reads version 2 in a \
         mounted folder and version 3 anywhere"
    ))
}

pub(super) fn panicked() -> Error {
    Error::internal("writing a stream's checkpoint met a fault")
}

pub(super) fn cannot_write(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        Error::plain(format!(
            "cannot write the checkpoint {}: {error}",
            path.display()
        ))
    }
}

pub(super) fn sync_folder(folder: &Path) -> Result<()> {
    let synced = File::open(folder).and_then(|folder| folder.sync_all());
    synced.map_err(cannot_write(folder))
}

/// Creates a file, lets `write` fill it, and syncs its contents. Its name survives a crash only
/// once its folder has been synced too.
pub(super) fn write_synced<T>(
    path: &Path,
    write: impl FnOnce(&File) -> io::Result<T>,
) -> Result<T> {
    let written = File::create(path).and_then(|file| {
        let outcome = write(&file)?;
        file.sync_data().map(|()| outcome)
    });
    written.map_err(cannot_write(path))
}
