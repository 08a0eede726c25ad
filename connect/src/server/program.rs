//! The program that a server is started for, and the places in it that its plans name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tributary::plan::{HashMap, Origin, SourceText};
use tributary::{Error, Result};

use super::record::Recorder;

/// A PySpark program that runs on this machine, as the server's own user.
pub struct Program {
    pub(super) sources: Sources,
    /// `None` while an earlier run is replayed.
    pub(super) recorder: Option<Recorder>,
}

impl Program {
    /// The record of its run, for `why`, is kept beside the lineage log `log`.
    pub fn new(file: &Path, log: &Path) -> Result<Self> {
        let file = canonical(file)?;
        Ok(Self {
            recorder: Some(Recorder::new(&file, log)),
            sources: Sources::beside(&file),
        })
    }

    pub(super) fn replayed(file: &Path) -> Result<Self> {
        Ok(Self {
            recorder: None,
            sources: Sources::beside(&canonical(file)?),
        })
    }

    pub(super) fn finish(&self) {
        self.recorder.iter().for_each(Recorder::prune);
    }
}

pub(super) fn canonical(file: &Path) -> Result<PathBuf> {
    let unreadable = |error| Error::plain(format!("cannot read {}: {error}", file.display()));
    file.canonicalize().map_err(unreadable)
}

/// The lines of the program and of its modules.
pub(super) struct Sources {
    /// A file in this folder is named by its path from there.
    folder: PathBuf,
    /// Each file's lines, by the path that call sites have.
    files: Mutex<HashMap<String, Vec<String>>>,
}

impl Sources {
    pub fn beside(program: &Path) -> Self {
        Self {
            folder: program.parent().unwrap_or(program).to_owned(),
            files: Mutex::default(),
        }
    }

    /// The text of the line at `FILE:LINE`, without its indentation.
    pub fn line(&self, call_site: &str) -> Option<String> {
        let (file, number) = split(call_site)?;
        let mut files = self.files.lock();
        let lines = files.entry(file.to_owned()).or_insert_with(|| {
            let text = std::fs::read_to_string(file).unwrap_or_default();
            text.lines().map(|line| line.trim().to_owned()).collect()
        });
        lines.get(number - 1).cloned()
    }

    /// `FILE:LINE` as a place that shows `text`.
    pub fn place(&self, call_site: &str, text: String) -> Option<Origin> {
        let (file, number) = split(call_site)?;
        let name = Path::new(file)
            .strip_prefix(&self.folder)
            .unwrap_or(file.as_ref());
        let range = 0..text.len();
        let source = SourceText {
            text,
            file: Some(name.display().to_string()),
            lines_before: number - 1,
            step: Some(format!("{}:{number}", name.display())),
            ..SourceText::default()
        };
        Some(Origin::new(&Arc::new(source), range))
    }
}

fn split(call_site: &str) -> Option<(&str, usize)> {
    let (file, number) = call_site.lines().next()?.rsplit_once(':')?;
    Some((file, number.parse().ok().filter(|it| *it > 0)?))
}
