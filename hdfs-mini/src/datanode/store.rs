//! One DataNode's replicas, on disk.
//!
//! `ID.data` holds a block's bytes. `ID.meta` holds its generation stamp (64 bits), its checksum's type and chunk size
//! (32 bits each) and then each chunk's CRC, all big-endian.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::checksum::{CRC_SIZE, Checksum};
use crate::proto::transfer::ChecksumInfo;
use crate::wire::{invalid, read_array};

const META_HEADER_SIZE: u64 = 16;

#[derive(Clone, Copy)]
pub(crate) struct Replica {
    pub stamp: u64,
    pub length: u64,
    pub checksum: Checksum,
    /// A client has told the NameNode that the bytes do not match their checksums.
    pub is_reported_corrupt: bool,
}

impl Replica {
    /// Where the meta file has the CRC of the chunk that holds the byte at `offset`.
    fn crc_position(&self, offset: u64) -> u64 {
        META_HEADER_SIZE + offset / self.checksum.chunk_size() * CRC_SIZE
    }
}

/// A run of whole chunks, of which only a block's last may be short.
pub(super) struct Chunks {
    pub data: Vec<u8>,
    pub crcs: Vec<u8>,
}

pub(crate) struct Store {
    folder: PathBuf,
    replicas: HashMap<u64, Replica>,
}

impl Store {
    pub(super) fn open(folder: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        let mut store = Self {
            folder,
            replicas: HashMap::new(),
        };
        for entry in fs::read_dir(&store.folder)? {
            let name = entry?.file_name();
            let id = name
                .to_str()
                .and_then(|name| name.strip_suffix(".meta")?.parse().ok());
            // A replica that cannot be loaded is skipped, as if it were lost. Other DataNodes may
            // still have the block.
            if let Some(id) = id
                && let Ok(replica) = store.load(id)
            {
                store.replicas.insert(id, replica);
            }
        }
        Ok(store)
    }

    fn load(&self, id: u64) -> io::Result<Replica> {
        let mut meta = File::open(self.meta_path(id))?;
        let stamp = u64::from_be_bytes(read_array(&mut meta)?);
        let checksum = Checksum::new(&ChecksumInfo {
            algorithm: i32::from_be_bytes(read_array(&mut meta)?),
            chunk_size: u32::from_be_bytes(read_array(&mut meta)?),
        })?;
        // The process may have ended between writing bytes and writing their CRCs.
        let chunks = (meta.metadata()?.len() - META_HEADER_SIZE) / CRC_SIZE;
        let length = fs::metadata(self.data_path(id))?
            .len()
            .min(chunks * checksum.chunk_size());
        Ok(Replica {
            stamp,
            length,
            checksum,
            is_reported_corrupt: false,
        })
    }

    fn data_path(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id}.data"))
    }

    fn meta_path(&self, id: u64) -> PathBuf {
        self.folder.join(format!("{id}.meta"))
    }

    /// The replica of block `id`. It is an error if its generation stamp is older than `stamp`.
    pub(crate) fn replica(&self, id: u64, stamp: u64) -> io::Result<Replica> {
        let current = self
            .replicas
            .get(&id)
            .filter(|replica| replica.stamp >= stamp);
        current.copied().ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::NotFound,
                format!("Replica not found for blk_{id}_{stamp}"),
            )
        })
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.replicas.values().map(|replica| replica.length).sum()
    }

    pub(super) fn create(&mut self, id: u64, stamp: u64, checksum: Checksum) -> io::Result<()> {
        let info = checksum.info();
        let header = [
            &stamp.to_be_bytes()[..],
            &info.algorithm.to_be_bytes(),
            &info.chunk_size.to_be_bytes(),
        ];
        fs::write(self.data_path(id), [])?;
        fs::write(self.meta_path(id), header.concat())?;
        self.replicas.insert(
            id,
            Replica {
                stamp,
                length: 0,
                checksum,
                is_reported_corrupt: false,
            },
        );
        Ok(())
    }

    /// Gives a replica a new generation stamp, after which the writer that has the old one is
    /// refused.
    pub(crate) fn set_generation_stamp(&mut self, id: u64, stamp: u64) -> io::Result<()> {
        let replica = self.replica(id, 0)?;
        write_at(&self.meta_path(id), 0, &stamp.to_be_bytes())?;
        self.replicas.insert(id, Replica { stamp, ..replica });
        Ok(())
    }

    /// Appends the part of `data` that the replica does not have yet. A client sends some bytes
    /// again after a flush or a failure.
    pub(super) fn write(
        &mut self,
        id: u64,
        stamp: u64,
        offset: u64,
        data: &[u8],
    ) -> io::Result<()> {
        let mut replica = self.replica(id, stamp)?;
        if replica.stamp != stamp {
            return Err(invalid(format!("blk_{id} has another writer")));
        }
        let known = replica.length.checked_sub(offset);
        let known = known.ok_or_else(|| invalid(format!("a packet leaves a gap in blk_{id}")))?;
        let Some(new @ [_, ..]) = data.get(known as usize..) else {
            return Ok(());
        };
        let checksum = replica.checksum;
        let room = replica.length.next_multiple_of(checksum.chunk_size()) - replica.length;
        let (rest_of_chunk, new_chunks) = new.split_at(new.len().min(room as usize));
        let position = replica.crc_position(replica.length);
        let mut crcs = Vec::new();
        if room > 0 {
            // We extend the stored CRC instead of computing it anew, so that damage to the chunk's
            // earlier bytes can still be detected.
            let crc = u32::from_be_bytes(read_array(&mut open_at(&self.meta_path(id), position)?)?);
            crcs.extend(checksum.extend(crc, rest_of_chunk).to_be_bytes());
        }
        crcs.extend(checksum.of_chunks(new_chunks));
        write_at(&self.data_path(id), replica.length, new)?;
        write_at(&self.meta_path(id), position, &crcs)?;
        replica.length += new.len() as u64;
        self.replicas.insert(id, replica);
        Ok(())
    }

    /// The chunks that cover `start..end`, where `start` is the offset of a chunk.
    pub(super) fn read(&self, id: u64, start: u64, end: u64) -> io::Result<Chunks> {
        let replica = self.replica(id, 0)?;
        if end > replica.length {
            return Err(invalid(format!(
                "blk_{id} has only {} bytes",
                replica.length
            )));
        }
        let chunk_size = replica.checksum.chunk_size();
        let length = end.next_multiple_of(chunk_size).min(replica.length) - start;
        let crcs_length = length.div_ceil(chunk_size) * CRC_SIZE;
        Ok(Chunks {
            data: read_at(&self.data_path(id), start, length)?,
            crcs: read_at(
                &self.meta_path(id),
                replica.crc_position(start),
                crcs_length,
            )?,
        })
    }

    pub(crate) fn truncate(&mut self, id: u64, length: u64) -> io::Result<()> {
        let replica = self.replica(id, 0)?;
        if length >= replica.length {
            return Ok(());
        }
        let start = length - length % replica.checksum.chunk_size();
        let last = self.read(id, start, length)?;
        // A damaged chunk keeps its old CRC, and so stays damaged.
        if replica.checksum.verifies(&last.data, &last.crcs) {
            let crc = replica
                .checksum
                .of_chunks(&last.data[..(length - start) as usize]);
            write_at(&self.meta_path(id), replica.crc_position(start), &crc)?;
        }
        open_at(&self.data_path(id), 0)?.set_len(length)?;
        self.replicas.insert(id, Replica { length, ..replica });
        Ok(())
    }

    pub(crate) fn remove(&mut self, id: u64) -> io::Result<()> {
        if self.replicas.remove(&id).is_some() {
            fs::remove_file(self.meta_path(id))?;
            fs::remove_file(self.data_path(id))?;
        }
        Ok(())
    }

    pub(crate) fn report(&mut self, id: u64) {
        if let Some(replica) = self.replicas.get_mut(&id) {
            replica.is_reported_corrupt = true;
        }
    }

    /// Changes a byte in every chunk, so that any read of the replica meets the damage.
    pub(crate) fn corrupt(&mut self, id: u64) -> io::Result<()> {
        let chunk_size = self.replica(id, 0)?.checksum.chunk_size();
        let mut data = fs::read(self.data_path(id))?;
        for byte in data.iter_mut().step_by(chunk_size as usize) {
            *byte = byte.wrapping_add(1);
        }
        fs::write(self.data_path(id), data)
    }

    pub(super) fn copy_to(&self, id: u64, stamp: u64, target: &mut Self) -> io::Result<()> {
        let replica = self.replica(id, stamp)?;
        fs::copy(self.data_path(id), target.data_path(id))?;
        fs::copy(self.meta_path(id), target.meta_path(id))?;
        target.replicas.insert(id, replica);
        Ok(())
    }
}

fn open_at(path: &Path, position: u64) -> io::Result<File> {
    let mut file = File::options().read(true).write(true).open(path)?;
    file.seek(SeekFrom::Start(position))?;
    Ok(file)
}

fn read_at(path: &Path, position: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    open_at(path, position)?.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn write_at(path: &Path, position: u64, bytes: &[u8]) -> io::Result<()> {
    open_at(path, position)?.write_all(bytes)
}
