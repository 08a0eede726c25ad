//! Where events go.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde::Serialize;

use crate::RunEvent;

/// Receives each event of each run, on the thread that runs it.
pub trait Listener: Send + Sync {
    /// A failure is reported, and neither fails the run nor keeps the event from other listeners.
    fn on_event(&self, event: &RunEvent) -> io::Result<()>;

    /// The local file that it writes, which no output may overwrite.
    fn file(&self) -> Option<&Path> {
        None
    }
}

/// Appends one line of JSON for each event. Any number of processes may share the file.
#[derive(Clone, Debug)]
pub struct FileListener {
    path: PathBuf,
}

impl FileListener {
    /// The file and its folder are made when the first event comes.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    fn append(&self, event: &RunEvent) -> io::Result<()> {
        if let Some(folder) = self.path.parent() {
            fs::create_dir_all(folder)?;
        }
        append_line(&mut File::options(), &self.path, event)
    }
}

/// Adds a line of JSON to a file that other processes may be adding to.
pub(crate) fn append_line(
    options: &mut OpenOptions,
    path: &Path,
    value: &impl Serialize,
) -> io::Result<()> {
    let mut file = options.create(true).read(true).append(true).open(path)?;
    file.lock()?;
    let mut line = Vec::new();
    if ends_in_torn_line(&mut file)? {
        line.push(b'\n');
    }
    serde_json::to_writer(&mut line, value)?;
    line.push(b'\n');
    file.write_all(&line)
}

/// Whether the file ends in half a line, which a killed writer left. The next event must then start
/// on a new line.
fn ends_in_torn_line(file: &mut File) -> io::Result<bool> {
    if file.metadata()?.len() == 0 {
        return Ok(false);
    }
    let mut last = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut last)?;
    Ok(last != *b"\n")
}

impl Listener for FileListener {
    fn on_event(&self, event: &RunEvent) -> io::Result<()> {
        let placed = |error: io::Error| {
            io::Error::new(error.kind(), format!("{}: {error}", self.path.display()))
        };
        self.append(event).map_err(placed)
    }

    fn file(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

/// Keeps events for tests to look at. Its clones share them.
#[derive(Clone, Debug, Default)]
pub struct MemoryListener {
    events: Arc<Mutex<Vec<RunEvent>>>,
}

impl MemoryListener {
    pub fn events(&self) -> Vec<RunEvent> {
        let events = self.events.lock();
        events.unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Listener for MemoryListener {
    fn on_event(&self, event: &RunEvent) -> io::Result<()> {
        let mut events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        events.push(event.clone());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parallel_writers_after_a_torn_line_leave_whole_lines() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lineage.jsonl");
        fs::write(&path, r#"{"eventType": "COMP"#).unwrap();
        let event = RunEvent::start("tests", &"long name ".repeat(10_000));
        std::thread::scope(|threads| {
            for _ in 0..8 {
                threads.spawn(|| FileListener::new(&path).on_event(&event).unwrap());
            }
        });
        let log = fs::read_to_string(&path).unwrap();
        let is_whole = |line: &str| serde_json::from_str::<RunEvent>(line).is_ok();
        let whole: Vec<_> = log.lines().map(is_whole).collect();
        assert_eq!(whole, [&[false][..], &[true; 8]].concat());
    }
}
