//! A dataset on its way to a store.
//!
//! Each file is written to a local spool folder. Once it is finished it is uploaded, but stays
//! invisible until the commit. A run holds a lock on its spool and logs its uploads there, so the
//! next run on the machine can tell that it died, and what it left in the store.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tributary_plan::{Error, Result, Settings};

use crate::files::commit::Keep;
use crate::files::commit::history::record_name;
use crate::files::commit::record::{self, Commit, Target};
use crate::files::disk::{is_ours, lock};
use crate::files::{Location, cannot};
use crate::store::{PendingUpload, Store, for_each_at_once};

const UPLOADS_FILE: &str = "tickets";
const FILES_AT_ONCE: usize = 8;
/// Finished files are held back until they have this many bytes, so that small ones are uploaded in
/// parallel.
const MOST_WAITING_BYTES: u64 = 128 << 20;

pub(super) struct Upload {
    store: Arc<dyn Store>,
    place: Location,
    spool: Spool,
    /// The finished files that are not uploaded yet, by their paths in the dataset.
    waiting: Vec<PathBuf>,
    waiting_bytes: u64,
    /// The commit record, to which each file is added as it is uploaded.
    commit: Commit,
    /// Set once the commit may have begun. Another run may then finish it, so the uploads must not
    /// be discarded.
    is_committing: bool,
}

pub(super) struct Spool {
    /// The id of the commit whose files it holds.
    pub id: String,
    path: PathBuf,
    _lock: File,
}

fn spool_prefix(place: &Location) -> String {
    let dataset = place.dataset();
    let hash = crc32fast::hash(format!("{} {}", dataset.namespace, dataset.name).as_bytes());
    format!("tributary-upload-{hash:08x}-")
}

impl Spool {
    /// The folder is renamed into place only once it is locked, so that no other run takes it for a
    /// dead run's.
    fn new(id: &str, place: &Location, folder: &Path) -> io::Result<Self> {
        let temporary = folder.join(format!("tributary-{id}"));
        let path = folder.join(format!("{}{id}", spool_prefix(place)));
        fs::create_dir_all(folder)?;
        DirBuilder::new().mode(0o700).create(&temporary)?;
        let _lock = lock(&temporary)?;
        fs::create_dir(temporary.join("files"))?;
        File::create(temporary.join(UPLOADS_FILE))?;
        fs::rename(temporary, &path)?;
        let id = id.to_owned();
        Ok(Self { id, path, _lock })
    }

    /// The spools of this user's dead runs that wrote to `place`.
    pub fn dead(place: &Location, folder: &Path) -> Vec<Self> {
        let prefix = spool_prefix(place);
        let take = |entry: fs::DirEntry| {
            let name = entry.file_name();
            let id = name.to_str()?.strip_prefix(&prefix)?.to_owned();
            let is_ours = is_ours(&entry.metadata().ok()?);
            let (path, _lock) = (entry.path(), File::open(entry.path()).ok()?);
            (is_ours && _lock.try_lock().is_ok()).then_some(Self { id, path, _lock })
        };
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(take).collect()
    }

    fn log_upload(&self, pending: &PendingUpload) -> io::Result<()> {
        let line = serde_json::to_string(pending)? + "\n";
        let mut file = File::options()
            .append(true)
            .open(self.path.join(UPLOADS_FILE))?;
        file.write_all(line.as_bytes())
    }

    /// Discards the run's uploads, and removes the spool. If the store cannot be reached, the list
    /// of uploads stays for the next run.
    pub fn clear(&self, target: Target) {
        let lines = fs::read_to_string(self.path.join(UPLOADS_FILE)).unwrap_or_default();
        let uploads = lines.lines().filter_map(|it| serde_json::from_str(it).ok());
        let mut uploads: Vec<PendingUpload> = uploads.collect();
        uploads.retain(|it| it.path.starts_with(&target.place.path));
        let _ = fs::remove_dir_all(self.path.join("files"));
        if record::discard(target, &uploads) {
            let mut left = vec![target.journal_pointer(&self.id).path];
            let history = target.history().unwrap_or_default();
            let record = history.find(&self.id).map(|it| record_name(it.number));
            left.extend(record.map(|name| target.work(name).path));
            let _ = target.remove(&left);
            target.store.prune(&target.place.path);
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

impl Upload {
    /// `id` is the commit's, and is part of the name of each of its files.
    pub fn new(
        id: &str,
        store: Arc<dyn Store>,
        place: Location,
        keep: Keep,
        settings: &Settings,
    ) -> Result<Self> {
        let folder = &settings.spill_folder;
        Ok(Self {
            spool: Spool::new(id, &place, folder).map_err(cannot("write to", folder))?,
            commit: Commit::new(id, &place, keep),
            store,
            place,
            waiting: Vec::new(),
            waiting_bytes: 0,
            is_committing: false,
        })
    }

    /// Where the files are to be written.
    pub fn path(&self) -> PathBuf {
        self.spool.path.join("files")
    }

    fn target(&self) -> Target<'_> {
        let (store, place) = (&*self.store, &self.place);
        Target { store, place }
    }

    /// Queues a finished file for upload.
    pub fn add(&mut self, file: PathBuf, bytes: u64) -> Result<()> {
        self.waiting.push(file);
        self.waiting_bytes += bytes;
        match self.waiting_bytes >= MOST_WAITING_BYTES {
            true => self.flush(),
            false => Ok(()),
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        let files = std::mem::take(&mut self.waiting);
        let mut uploads = vec![None; files.len()];
        let numbered = (self.commit.files.len()..).zip(&files).zip(&mut uploads);
        for_each_at_once(
            numbered.collect(),
            FILES_AT_ONCE,
            |((number, file), pending)| {
                let sent = self.send(number, file);
                *pending = Some(sent.map_err(self.place.cannot("write to"))?);
                Ok::<_, Error>(())
            },
        )?;
        self.commit.files.extend(uploads.into_iter().flatten());
        self.waiting_bytes = 0;
        Ok(())
    }

    fn begin(&self, number: usize, file: &Path) -> io::Result<PendingUpload> {
        let hidden = self.target().work(format!("{}/{number}", self.spool.id));
        (self.store).begin_upload(&self.place.path.join(file), &hidden.path)
    }

    fn send(&self, number: usize, file: &Path) -> io::Result<PendingUpload> {
        self.fill(self.begin(number, file)?, &self.path().join(file))
    }

    fn fill(&self, mut pending: PendingUpload, local: &Path) -> io::Result<PendingUpload> {
        self.spool.log_upload(&pending)?;
        self.store.upload(&mut pending, local)?;
        fs::remove_file(local)?;
        Ok(pending)
    }

    /// Adds the hidden files and the replaced partitions to the commit record. All data files must
    /// have been uploaded.
    pub fn seal(
        &mut self,
        replaced: BTreeSet<PathBuf>,
        metadata: &[(String, String)],
    ) -> Result<()> {
        for (name, text) in metadata.iter().filter(|(_, text)| !text.is_empty()) {
            let upload = self.send_metadata(name, text);
            let upload = upload.map_err(self.place.cannot("write to"))?;
            self.commit.metadata_uploads.extend(upload);
        }
        (self.commit.replaced, self.commit.metadata_files) = (replaced, metadata.to_vec());
        Ok(())
    }

    /// Uploads a hidden file. `None` in a store that uploads to temporary files, since publishing
    /// one of those cannot replace an existing file.
    fn send_metadata(&self, name: &str, text: &str) -> io::Result<Option<PendingUpload>> {
        let pending = self.begin(self.commit.files.len(), name.as_ref())?;
        if pending.is_temporary_file {
            return Ok(None);
        }
        let local = self.spool.path.join("metadata");
        fs::write(&local, text)?;
        self.fill(pending, &local).map(Some)
    }

    /// Writes the journal pointer, which lets another run make this commit if we die. Whoever
    /// commits removes the pointer, so the commit is made once.
    pub fn journal_entry(&mut self) -> Result<Commit> {
        self.commit.is_journaled = true;
        self.target().journal_pointer(&self.commit.id).write(b"")?;
        Ok(self.commit.clone())
    }

    pub fn commit(&mut self, check_conflicts: &dyn Fn() -> Result<()>) -> Result<()> {
        let is_refused = Cell::new(false);
        let check = || check_conflicts().inspect_err(|_| is_refused.set(true));
        let committed = self.commit.run(self.target(), &check);
        self.is_committing = !is_refused.get();
        self.end(committed)
    }

    /// Makes the files appear with no record, where a table's log decides what readers see.
    pub fn publish(&mut self) -> Result<()> {
        self.is_committing = true;
        self.end(record::publish(self.target(), &self.commit.files))
    }

    /// After a failure the spool stays, and the next run finishes or clears what it names.
    fn end(&self, outcome: Result<()>) -> Result<()> {
        outcome.inspect(|()| drop(fs::remove_dir_all(&self.spool.path)))
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if !self.is_committing {
            self.spool.clear(self.target());
        }
    }
}
