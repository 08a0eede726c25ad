//! Names, folders and files that the machine's other users can neither guess nor read.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;

use tributary::{Error, Result};

/// 192 bits from the system's generator, in hexadecimal.
pub(super) fn random_name() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|error| Error::plain(format!("cannot get random bytes: {error}")))?;
    Ok(const_hex::encode(bytes))
}

/// Makes the folder and those above it, as far as they are missing.
pub(super) fn create_folder(path: &Path) -> io::Result<()> {
    let mut folders = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
    folders.recursive(true).create(path)
}

pub(super) fn open_to_append(path: &Path) -> io::Result<File> {
    path.parent().map(create_folder).transpose()?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}
