//! Keeps a checkpoint in an object store or on HDFS, as a copy of the local folder that the stream
//! works in.
//!
//! ```text
//! stream.json    only the format's version, 3
//! records/N      a Manifest: the stream's record, and the parts of each of its files
//! parts/UUID     a piece of a file, which never changes
//! ```
//!
//! A store has no locks. Each manifest has the next number and is written only if that is free, so of
//! two processes that use one checkpoint, one fails at its next write.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tributary_io::Location;
use tributary_plan::{Error, Result};
use uuid::Uuid;

use super::disk::{cannot_write, damaged, in_use, other_version};

const VERSION: u32 = 3;
const RECORDS: &str = "records";
const PARTS: &str = "parts";
/// Bounds the memory that a transfer takes, and what is sent again of a file that has grown.
const PART_BYTES: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Manifest {
    /// It makes the manifests of two processes differ, so that each can tell its own.
    writer: String,
    record: String,
    /// The files by their paths below the checkpoint's folder.
    files: BTreeMap<String, Vec<Part>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    /// Its name under `parts/`.
    id: String,
    bytes: usize,
    crc32: u32,
}

impl Manifest {
    fn parts(&self) -> BTreeSet<String> {
        self.files
            .values()
            .flatten()
            .map(|it| it.id.clone())
            .collect()
    }
}

pub(super) struct Mirror {
    place: Location,
    folder: PathBuf,
    /// The latest manifest, and its number. There is none before number 1.
    manifest: Manifest,
    number: u64,
    /// The length and the time that each local file had when it was last copied.
    copied: BTreeMap<String, (u64, SystemTime)>,
}

fn version_at(marker: &Location) -> Result<Option<u32>> {
    let text = marker.read()?;
    Ok(text.and_then(|it| Some(serde_json::from_slice::<Versioned>(&it).ok()?.version)))
}

/// Whether the checkpoint is in a store, or was copied from one. `marker` names the file that has its
/// version.
pub(super) fn is_needed(place: &Location, marker: &str) -> Result<bool> {
    Ok(!place.is_local() || version_at(&place.join(marker))? == Some(VERSION))
}

impl Mirror {
    /// Fills the empty `folder` with the latest checkpoint at `place`, whose record gets the name `record`.
    pub fn download(place: &Location, folder: &Path, record: &str) -> Result<Self> {
        let marker = place.join(record);
        match version_at(&marker)? {
            Some(VERSION) => {}
            Some(version) => return Err(other_version(place, version)),
            None if marker.exists()? => {
                return Err(damaged(marker.to_string().as_ref(), "it has no version"));
            }
            None => marker.write(
                &serde_json::to_vec(&Versioned { version: VERSION }).map_err(Error::internal)?,
            )?,
        }
        let mut mirror = Self {
            place: place.clone(),
            folder: folder.to_owned(),
            manifest: Manifest::default(),
            number: 0,
            copied: BTreeMap::new(),
        };
        mirror.number = mirror.numbers()?.last().copied().unwrap_or(0);
        if mirror.number > 0 {
            // A stream that is running removes what is being read here.
            mirror
                .fetch(record)
                .or_else(|error| mirror.check_is_held().and(Err(error)))?;
        }
        mirror.manifest.writer = Uuid::new_v4().to_string();
        Ok(mirror)
    }

    fn fetch(&mut self, record: &str) -> Result<()> {
        let broken = |file: &Location, why: &str| damaged(file.to_string().as_ref(), why);
        let read = |file: &Location| file.read()?.ok_or_else(|| broken(file, "it is missing"));
        let latest = self.manifest_at(self.number);
        self.manifest = serde_json::from_slice(&read(&latest)?)
            .map_err(|it| broken(&latest, &it.to_string()))?;
        for (name, parts) in &self.manifest.files {
            let stays_inside = |name: &String| {
                Path::new(name)
                    .components()
                    .all(|it| matches!(it, Component::Normal(_)))
            };
            if !stays_inside(name) || !parts.iter().all(|it| stays_inside(&it.id)) {
                return Err(broken(&latest, "it names a file outside the checkpoint"));
            }
            let path = self.folder.join(name);
            let created = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| File::create(&path));
            let mut file = created.map_err(cannot_write(&path))?;
            for part in parts {
                let stored = self.place.join(PARTS).join(&part.id);
                let bytes = read(&stored)?;
                if crc32fast::hash(&bytes) != part.crc32 {
                    return Err(broken(&stored, "its checksum is wrong"));
                }
                file.write_all(&bytes).map_err(cannot_write(&path))?;
            }
        }
        self.copied = self.local_files()?;
        let path = self.folder.join(record);
        fs::write(&path, &self.manifest.record).map_err(cannot_write(&path))
    }

    fn manifest_at(&self, number: u64) -> Location {
        self.place.join(RECORDS).join(format!("{number:020}"))
    }

    fn numbers(&self) -> Result<BTreeSet<u64>> {
        let names = self.place.join(RECORDS).names()?;
        Ok(names.iter().filter_map(|it| it.parse().ok()).collect())
    }

    /// The files in the folder's subfolders, each with its length and its time.
    fn local_files(&self) -> Result<BTreeMap<String, (u64, SystemTime)>> {
        let list = || {
            let (mut files, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
            while let Some(below) = folders.pop() {
                for entry in fs::read_dir(self.folder.join(&below))? {
                    let entry = entry?;
                    let (name, facts) = (below.join(entry.file_name()), entry.metadata()?);
                    if facts.is_dir() {
                        folders.push(name);
                    } else if below != Path::new("") {
                        files.insert(name.display().to_string(), (facts.len(), facts.modified()?));
                    }
                }
            }
            Ok(files)
        };
        list().map_err(cannot_write(&self.folder))
    }

    /// Copies what has changed in the folder, and then makes that the checkpoint, with this record.
    pub fn upload(&mut self, record: &str) -> Result<()> {
        let (present, mut files) = (self.local_files()?, BTreeMap::new());
        for (name, facts) in &present {
            let known = self.manifest.files.get(name).map_or(&[][..], Vec::as_slice);
            let parts = match self.copied.get(name) == Some(facts) {
                true => known.to_vec(),
                false => self.upload_file(&self.folder.join(name), known)?,
            };
            files.insert(name.clone(), parts);
        }
        self.publish(record, files)?;
        self.copied = present;
        Ok(())
    }

    /// As [`Mirror::upload`], for a record that needs no new file. The next batch may be writing to
    /// the folder meanwhile.
    pub fn upload_record(&mut self, record: &str) -> Result<()> {
        self.publish(record, self.manifest.files.clone())
    }

    /// Sends those parts of a file that differ from the `known` ones.
    fn upload_file(&self, path: &Path, known: &[Part]) -> Result<Vec<Part>> {
        let (file, mut parts) = (File::open(path).map_err(cannot_write(path))?, Vec::new());
        loop {
            let mut contents = Vec::new();
            let bytes = (&file)
                .take(PART_BYTES)
                .read_to_end(&mut contents)
                .map_err(cannot_write(path))?;
            if bytes == 0 {
                return Ok(parts);
            }
            let crc32 = crc32fast::hash(&contents);
            let same = known
                .get(parts.len())
                .filter(|it| (it.bytes, it.crc32) == (bytes, crc32));
            let id = same.map_or_else(|| Uuid::new_v4().to_string(), |it| it.id.clone());
            if same.is_none() {
                self.place.join(PARTS).join(&id).write(&contents)?;
            }
            parts.push(Part { id, bytes, crc32 });
        }
    }

    fn publish(&mut self, record: &str, files: BTreeMap<String, Vec<Part>>) -> Result<()> {
        let manifest = Manifest {
            writer: self.manifest.writer.clone(),
            record: record.to_owned(),
            files,
        };
        let (number, text) = (
            self.number + 1,
            serde_json::to_vec(&manifest).map_err(Error::internal)?,
        );
        let is_created = self.manifest_at(number).create(&text)?;
        // The number is free too if another process has gone past it, and removed its own.
        let mut numbers = self.numbers()?;
        if !is_created || numbers.pop_last() != Some(number) {
            return Err(in_use(&self.place));
        }
        let unused = &self.manifest.parts() - &manifest.parts();
        (self.manifest, self.number) = (manifest, number);
        numbers
            .into_iter()
            .try_for_each(|old| self.manifest_at(old).remove())?;
        self.remove_parts(unused)
    }

    /// Fails if another process has written a manifest since our last.
    pub fn check_is_held(&self) -> Result<()> {
        match self.numbers()?.last() == Some(&self.number) {
            true => Ok(()),
            false => Err(in_use(&self.place)),
        }
    }

    /// Removes the parts of files that are gone from the folder, and those that a crashed run sent and
    /// never named in a manifest.
    pub fn remove_orphaned_parts(&mut self) -> Result<()> {
        if self.local_files()? != self.copied {
            self.upload(&self.manifest.record.clone())?;
        }
        let stored = BTreeSet::from_iter(self.place.join(PARTS).names()?);
        self.check_is_held()?;
        self.remove_parts(&stored - &self.manifest.parts())
    }

    fn remove_parts(&self, names: BTreeSet<String>) -> Result<()> {
        names
            .iter()
            .try_for_each(|name| self.place.join(PARTS).join(name).remove())
    }
}
