//! Sends a file's bytes to the disk while more are being made, so that its last sync is short.

use std::fs::File;
use std::io;
use std::thread::JoinHandle;

/// The bounds on the bytes written between two syncs. The gap starts small and grows with the file,
/// so that a small file is synced early too.
const FEWEST_BYTES: u64 = 256 << 10;
const MOST_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct EarlySync {
    synced: u64,
    unsynced: u64,
    under_way: Option<JoinHandle<io::Result<()>>>,
}

impl EarlySync {
    pub fn note_write(&mut self, file: &File, bytes: usize) -> io::Result<()> {
        self.unsynced += bytes as u64;
        let is_due = self.unsynced >= (self.synced / 4).clamp(FEWEST_BYTES, MOST_BYTES);
        if is_due && self.under_way.as_ref().is_none_or(JoinHandle::is_finished) {
            self.finish()?;
            self.synced += std::mem::take(&mut self.unsynced);
            let file = file.try_clone()?;
            let thread = std::thread::Builder::new().spawn(move || file.sync_data());
            self.under_way = thread.ok();
        }
        Ok(())
    }

    /// Waits for the sync in the background. The kernel reports a failed write to one sync only, so
    /// this result must be checked as well as that of the last sync.
    pub fn finish(&mut self) -> io::Result<()> {
        let outcome = self.under_way.take().map(JoinHandle::join);
        outcome.and_then(Result::ok).unwrap_or(Ok(()))
    }
}
