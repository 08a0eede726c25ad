//! The record of a program's run, from which `why` plans its writes again.
//!
//! It is a file of JSON lines in the folder `LOG.records`, which only its owner can read. The first
//! line has the format's version. Each of the others is a [`Step`]: a setting, a command that has
//! defined something, or a write. Credentials are left out.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tributary::plan::Source;
use tributary::{Error, Result};

use super::private;

const VERSION: u64 = 1;

/// Steps wait in memory for the next write, unless they take more than this.
const MAX_UNSAVED_BYTES: usize = 16 << 20;

/// How many earlier records a run looks at, to remove those whose writes it has all done again.
const RECORDS_PRUNED: usize = 8;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Step {
    /// A program may have several sessions, each with settings and views of its own.
    pub session: String,
    /// The keys that it has set, or unset.
    pub settings: Vec<(String, Option<String>)>,
    /// The encoded `Command`, in Base64.
    pub command: Option<String>,
    /// The id that the client was given for the frame that the command has made.
    pub stored_as: Option<String>,
    /// The clock, in microseconds since 1970, and the first random seed.
    pub now: i64,
    pub seed: u64,
    /// The program's line at each of the command's call sites.
    pub lines: BTreeMap<String, String>,
    pub writes: Vec<Written>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Written {
    /// The dataset's URL.
    pub dataset: String,
    /// What [`input_versions`] gave for the rows.
    pub inputs: BTreeMap<String, String>,
}

impl Step {
    pub fn set_command(&mut self, encoded: &[u8]) {
        self.command = Some(BASE64_STANDARD.encode(encoded));
    }

    pub fn encoded_command(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.command.as_ref()?).ok()
    }
}

/// For each file or versioned table that these sources read, a text that changes when it does.
pub(super) fn input_versions(sources: &[std::sync::Arc<dyn Source>]) -> BTreeMap<String, String> {
    let mut versions = BTreeMap::new();
    for source in sources {
        let files = source.files().into_iter();
        versions
            .extend(files.map(|it| (it.path, format!("{} bytes at {}", it.bytes, it.modified))));
        if let Some((dataset, version)) = source.dataset().zip(source.version()) {
            versions.insert(dataset.url(), format!("version {version}"));
        }
    }
    versions
}

/// The folder of one program's records.
pub(super) fn folder(program: &Path, log: &Path) -> PathBuf {
    let digest = Sha256::digest(program.as_os_str().as_encoded_bytes());
    log.with_added_extension("records")
        .join(const_hex::encode(&digest[..16]))
}

/// The records in a folder, the latest first.
pub(super) fn latest_first(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|it| it.path()));
    paths.sort_by(|a, b| b.cmp(a));
    paths
}

/// A last line that a crash has cut short is passed over.
pub(super) fn read(path: &Path) -> Result<Vec<Step>> {
    let unreadable = |error| Error::plain(format!("cannot read {}: {error}", path.display()));
    let text = fs::read_to_string(path).map_err(unreadable)?;
    let mut lines = text.lines();
    let header = lines
        .next()
        .and_then(|it| serde_json::from_str::<serde_json::Value>(it).ok());
    if header.is_some_and(|it| it["version"] != VERSION) {
        return Err(Error::plain(format!(
            "{} was written by a later version of etl",
            path.display()
        )));
    }
    Ok(lines
        .map_while(|line| serde_json::from_str(line).ok())
        .collect())
}

pub(super) struct Recorder {
    path: PathBuf,
    state: Mutex<State>,
}

struct State {
    /// The lines that are not in the file yet. They wait for the next write.
    unsaved: Vec<u8>,
    written: BTreeSet<String>,
}

impl Recorder {
    pub fn new(program: &Path, log: &Path) -> Self {
        // These ids sort by time.
        let name = format!("{}.jsonl", uuid::Uuid::now_v7());
        let header = json!({"version": VERSION, "program": program.display().to_string()});
        Self {
            path: folder(program, log).join(name),
            state: Mutex::new(State {
                unsaved: format!("{header}\n").into(),
                written: BTreeSet::new(),
            }),
        }
    }

    /// The step has happened, so a record that cannot be saved is only a warning.
    pub fn add(&self, step: &Step) {
        let state = &mut *self.state.lock();
        let mut add = || {
            serde_json::to_writer(&mut state.unsaved, step)?;
            state.unsaved.push(b'\n');
            state
                .written
                .extend(step.writes.iter().map(|it| it.dataset.clone()));
            match step.writes.is_empty() && state.unsaved.len() < MAX_UNSAVED_BYTES {
                true => Ok(()),
                false => private::open_to_append(&self.path)?
                    .write_all(&std::mem::take(&mut state.unsaved)),
            }
        };
        if let Err(error) = add() {
            log::warn!(
                "`why` will not know this run: cannot write {}: {error}",
                self.path.display()
            );
        }
    }

    /// Removes recent records that no question can lead to any more.
    pub fn prune(&self) {
        let written = &self.state.lock().written;
        let Some(folder) = self.path.parent().filter(|_| !written.is_empty()) else {
            return;
        };
        let earlier = latest_first(folder)
            .into_iter()
            .filter(|it| *it < self.path);
        for path in earlier.take(RECORDS_PRUNED) {
            let is_done_again =
                |step: &Step| step.writes.iter().all(|it| written.contains(&it.dataset));
            if read(&path).is_ok_and(|steps| steps.iter().all(is_done_again)) {
                let _ = fs::remove_file(path);
            }
        }
    }
}
