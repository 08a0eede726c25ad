//! Hashes of a run's job file and variables, by which `etl why` tells whether they have changed.
//!
//! Anyone who has a hash and its salt can test a guess of a password. So these are in no event, but
//! in a file beside the log that only its owner can read, with one line of JSON for each run.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::listener::append_line;

const FORMAT_VERSION: u32 = 1;
const OWNER_ONLY: u32 = 0o600;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digests {
    pub salt: String,
    /// SHA-256 of the salt and the job's text.
    pub job: String,
    /// For each variable, SHA-256 of the salt and its value.
    pub variables: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    version: u32,
    run: String,
    #[serde(flatten)]
    digests: Digests,
}

impl Digests {
    /// The file beside `log`. A log that is a pipe or a device has none.
    fn file_of(log: &Path) -> Option<PathBuf> {
        let log = log.canonicalize().ok().filter(|it| it.is_file())?;
        let mut path = log.into_os_string();
        path.push(".digests");
        Some(path.into())
    }

    pub fn save(&self, log: &Path, run_id: &str) -> io::Result<()> {
        let Some(path) = Self::file_of(log) else {
            return Ok(());
        };
        let line = Line {
            version: FORMAT_VERSION,
            run: run_id.to_owned(),
            digests: self.clone(),
        };
        append_line(File::options().mode(OWNER_ONLY), &path, &line)
    }

    /// `None` if none were saved for that run.
    pub fn load(log: &Path, run_id: &str) -> io::Result<Option<Self>> {
        let Some(path) = Self::file_of(log).filter(|it| it.exists()) else {
            return Ok(None);
        };
        for text in BufReader::new(File::open(path)?).split(b'\n') {
            // A line that a killed run tore is passed over.
            if let Ok(line) = serde_json::from_slice::<Line>(&text?)
                && line.version == FORMAT_VERSION
                && line.run == run_id
            {
                return Ok(Some(line.digests));
            }
        }
        Ok(None)
    }
}
