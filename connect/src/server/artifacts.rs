//! The files that a client has uploaded: Python modules, data files, and large local relations.

use std::fs;
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tempfile::NamedTempFile;
use tributary::{Error, Result};
use tributary_connect_proto::artifacts::{AddArtifactsRequest, ArtifactChunk, ArtifactSummary};

use super::errors::malformed;
use super::limits::{MAX_ARTIFACT_BYTES, exceeded};
use super::private;

/// A session's folder, which only its owner can read. It is made when it is first needed, and
/// removed with the session.
pub(super) struct Artifacts {
    folder: PathBuf,
    bytes: AtomicU64,
}

impl Drop for Artifacts {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl Artifacts {
    pub fn new(parent: &Path) -> Result<Self> {
        // The name is random, so that no other user can make the folder first.
        let name = format!("tributary-session-{}", private::random_name()?);
        Ok(Self {
            folder: parent.join(name),
            bytes: AtomicU64::new(0),
        })
    }

    /// It may not exist yet.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn new_file(&self) -> Result<NamedTempFile> {
        private::create_folder(&self.folder).map_err(cannot_store)?;
        // A reader would pass over a file with the usual prefix, a dot.
        NamedTempFile::with_prefix_in("file-", &self.folder).map_err(cannot_store)
    }

    /// Where the artifact of this name is, or would be.
    fn path(&self, name: &str) -> Result<PathBuf> {
        // An archive's name may end in `#` and the folder that it is to be unpacked in.
        let stays_inside = name.split('#').all(|part| {
            let mut steps = Path::new(part).components();
            !part.is_empty() && steps.all(|it| matches!(it, Component::Normal(_)))
        });
        match name.split_once('/') {
            _ if !stays_inside || name.contains(['\\', '\0']) => Err(Error::plain(
                "an artifact's name must be a path inside the session's folder",
            )
            .with_detail(name)),
            Some(("archives" | "cache" | "files" | "pyfiles", rest)) if !rest.is_empty() => {
                Ok(self.folder().join(name))
            }
            Some(("jars" | "classes", _)) => Err(Error::unsupported("an artifact of Java code")),
            Some(("forward_to_fs", _)) => Err(Error::unsupported(
                "copying a client's file to the server's file system",
            )),
            _ => Err(Error::unsupported("this kind of artifact").with_detail(name)),
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        self.path(name).is_ok_and(|path| path.is_file())
    }

    /// The rows or the schema of a local relation, by the hash that the client has named them by.
    pub fn cached(&self, hash: &str) -> Result<Vec<u8>> {
        let gone = |_| Error::plain("the rows that `createDataFrame` has uploaded are not here");
        fs::read(self.path(&format!("cache/{hash}"))?).map_err(gone)
    }
}

/// One `AddArtifacts` call, which may bring several artifacts, each in several requests.
#[derive(Default)]
pub(super) struct Upload {
    unfinished: Option<Incoming>,
    summaries: Vec<ArtifactSummary>,
}

/// An artifact is written under a temporary name, and takes its own only once it is whole.
struct Incoming {
    name: String,
    file: NamedTempFile,
    chunks_left: i64,
    is_intact: bool,
}

impl Upload {
    pub fn add(&mut self, artifacts: &Artifacts, request: AddArtifactsRequest) -> Result<()> {
        for artifact in request.batch.into_iter().flat_map(|it| it.artifacts) {
            self.begin(artifacts, artifact.name, 1)?;
            self.append(artifacts, &artifact.data.unwrap_or_default())?;
        }
        if let Some(begin) = request.begin_chunk {
            self.begin(artifacts, begin.name, begin.num_chunks)?;
            self.append(artifacts, &begin.initial_chunk.unwrap_or_default())?;
        }
        request
            .chunk
            .map_or(Ok(()), |chunk| self.append(artifacts, &chunk))
    }

    fn begin(&mut self, artifacts: &Artifacts, name: String, chunks: i64) -> Result<()> {
        self.check_is_whole()?;
        artifacts.path(&name)?;
        self.unfinished = Some(Incoming {
            file: artifacts.new_file()?,
            name,
            chunks_left: chunks.max(1),
            is_intact: true,
        });
        Ok(())
    }

    fn append(&mut self, artifacts: &Artifacts, chunk: &ArtifactChunk) -> Result<()> {
        let mut incoming = self
            .unfinished
            .take()
            .ok_or_else(|| malformed("a chunk belongs to no artifact"))?;
        let bytes = chunk.data.len() as u64;
        if artifacts.bytes.fetch_add(bytes, Relaxed) + bytes > MAX_ARTIFACT_BYTES {
            return Err(exceeded(
                "the size in bytes of a session's artifacts",
                MAX_ARTIFACT_BYTES,
            ));
        }
        incoming.is_intact &= i64::from(crc32fast::hash(&chunk.data)) == chunk.crc;
        incoming.file.write_all(&chunk.data).map_err(cannot_store)?;
        incoming.chunks_left -= 1;
        if incoming.chunks_left > 0 {
            self.unfinished = Some(incoming);
            return Ok(());
        }
        if incoming.is_intact {
            let path = artifacts.path(&incoming.name)?;
            path.parent()
                .map(fs::create_dir_all)
                .transpose()
                .map_err(cannot_store)?;
            incoming
                .file
                .persist(path)
                .map_err(|it| cannot_store(it.error))?;
        }
        self.summaries.push(ArtifactSummary {
            name: incoming.name,
            is_crc_successful: incoming.is_intact,
        });
        Ok(())
    }

    fn check_is_whole(&self) -> Result<()> {
        match &self.unfinished {
            Some(_) => Err(malformed("an artifact lacks its last chunks")),
            None => Ok(()),
        }
    }

    pub fn finish(self) -> Result<Vec<ArtifactSummary>> {
        self.check_is_whole().map(|()| self.summaries)
    }
}

fn cannot_store(error: std::io::Error) -> Error {
    Error::plain(format!("cannot store an artifact: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_folder() {
        let artifacts = Artifacts::new(&std::env::temp_dir()).unwrap();
        for name in [
            "files/../../x",
            "/etc/x",
            "../files/x",
            "archives/a.zip#../x",
            "files/",
            "x",
        ] {
            assert!(artifacts.path(name).is_err(), "{name}");
        }
        assert!(
            artifacts
                .path("pyfiles/a.py")
                .unwrap()
                .starts_with(artifacts.folder())
        );
    }
}
