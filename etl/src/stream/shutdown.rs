//! The marker file of `gracefulShutdownPath`: deleting it ends the stream.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tributary::stream::StopSignal;
use tributary::{Error, Result};

pub(super) struct ShutdownMarker {
    file: PathBuf,
    delay: Duration,
}

impl ShutdownMarker {
    /// Creates the file. Its name is the same in every run, so the next run reuses the one that a
    /// killed run left.
    pub fn create(folder: &Path, name: &str, delay: Duration) -> Result<Self> {
        let is_plain = |c: char| c.is_alphanumeric() || c == '-';
        let file = folder.join(name.replace(|c| !is_plain(c), "_") + ".running");
        let text = "Delete this file to end the stream after its batch in hand.\n";
        let made = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(&file, text));
        made.map_err(|error| Error::plain(format!("cannot write {}: {error}", file.display())))?;
        Ok(Self { file, delay })
    }

    /// Stops the stream once the file is deleted. It returns when the stream has been stopped, in
    /// this way or another.
    pub fn watch(&self, stream: &StopSignal) {
        while !stream.wait(self.delay) {
            if self.file.try_exists().is_ok_and(|exists| !exists) {
                stream.stop();
            }
        }
    }
}

impl Drop for ShutdownMarker {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.file);
    }
}
