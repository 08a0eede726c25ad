//! The format of a journal: one line of JSON with all of a run's outputs, and then a line for each
//! [`Step`]. Steps are logged for outputs such as databases, where recovery cannot see for itself
//! whether the commit happened.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tributary_plan::{Error, Result, Settings};

use crate::files::Location;
use crate::files::commit::record::{Commit, Target};
use crate::output::staging::LocalCommit;

/// The start of a journal's name.
pub(super) const JOURNAL: &str = ".tributary-journal-";
pub(super) const VERSION: u32 = 2;

/// What a [`tributary_plan::Staged::journal_entry`] is, before it is made text.
#[derive(Serialize, Deserialize)]
pub(in crate::output) enum Entry {
    Local(LocalCommit),
    Store(Commit),
    Log(LogEntry),
    /// Outputs with the same text here are in one transaction, which the first of them commits.
    Transaction(String),
}

/// The commit to a table with a log, such as Delta: one file with this `text`, which only one
/// writer can make. `table`, `file` and `needs` are URLs.
#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    pub table: String,
    pub file: String,
    pub text: String,
    /// The files that must exist before recovery makes the entry: its data files, and the entry
    /// before it.
    pub needs: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Contents {
    pub version: u32,
    /// The local copies, the primary one first.
    pub copies: Vec<PathBuf>,
    #[serde(rename = "outputs")]
    pub local: Vec<LocalCommit>,
    #[serde(default)]
    pub in_stores: Vec<Commit>,
    /// The outputs that are not folders of plain files.
    #[serde(default)]
    pub others: Vec<OtherOutput>,
    /// The URL of every output's dataset.
    #[serde(default)]
    pub datasets: Vec<String>,
    /// The URLs of the pointers that lead here from tables in stores.
    #[serde(default)]
    pub pointers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct OtherOutput {
    pub description: String,
    pub dataset: String,
    /// The position among the run's outputs of the one whose commit is this one's.
    pub committed_by: usize,
    /// What recovery needs to commit this output. `None` if no other process can commit it.
    pub log_entry: Option<LogEntry>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    Begun(usize),
    Done(usize),
}

impl Entry {
    /// `None` if a path is not valid UTF-8. That output is still committed atomically, but recovery
    /// cannot commit it.
    pub fn to_text(&self) -> Option<String> {
        serde_json::to_string(self).ok()
    }
}

impl LogEntry {
    /// For [`tributary_plan::Staged::journal_entry`].
    pub fn into_journal_entry(self) -> Option<String> {
        Entry::Log(self).to_text()
    }
}

/// The journal entry of an output that is committed by the same transaction as all others with this id.
pub fn shared_transaction(id: &str) -> Option<String> {
    Entry::Transaction(id.to_owned()).to_text()
}

/// `None` if the first line is incomplete, which means that the run died before its commit point.
pub(super) fn parse(text: &[u8]) -> Option<(Contents, Vec<Step>)> {
    let mut lines = text.split(|byte| *byte == b'\n');
    let contents = serde_json::from_slice(lines.next()?).ok()?;
    let steps = lines.filter_map(|line| serde_json::from_slice(line).ok());
    Some((contents, steps.collect()))
}

pub(super) fn at_target<T>(
    commit: &Commit,
    settings: &Settings,
    work: impl FnOnce(Target) -> Result<T>,
) -> Result<T> {
    let place = Location::parse(&commit.target, settings)?;
    let is_sound = |it: &Target| it.store.has_folders() && commit.is_within(&place.path);
    let damaged = || Error::plain(format!("a journal's entry for {place} is damaged"));
    work(Target::of(&place).filter(is_sound).ok_or_else(damaged)?)
}

/// Removes a journal or a pointer, locally or in a store. A failure is ignored: the file names
/// nothing that is left to do, and the next run removes it.
pub(super) fn remove(file: &Location) {
    let dataset = file.parent().parent();
    match Target::of(&dataset) {
        Some(target) => drop(target.remove(std::slice::from_ref(&file.path))),
        None => drop(std::fs::remove_file(&file.path)),
    }
}
