//! The namespace on disk: a line with the format's version, and then one record for each call that changed it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use prost::Message;

use crate::wire::invalid;

const HEADER: &str = "hdfs-mini journal 1\n";

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Inode {
    #[prost(uint64, required, tag = "1")]
    pub id: u64,
    #[prost(uint64, required, tag = "2")]
    pub parent: u64,
    #[prost(string, required, tag = "3")]
    pub name: String,
    #[prost(bool, required, tag = "4")]
    pub is_folder: bool,
    #[prost(uint32, required, tag = "5")]
    pub permission: u32,
    #[prost(string, required, tag = "6")]
    pub owner: String,
    #[prost(string, required, tag = "7")]
    pub group: String,
    #[prost(uint64, required, tag = "8")]
    pub modified: u64,
    #[prost(uint64, required, tag = "9")]
    pub accessed: u64,
    #[prost(uint32, required, tag = "10")]
    pub replication: u32,
    #[prost(uint64, required, tag = "11")]
    pub block_size: u64,
    /// The client that holds the lease of an open file.
    #[prost(string, optional, tag = "12")]
    pub writer: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Block {
    #[prost(uint64, required, tag = "1")]
    pub id: u64,
    #[prost(uint64, required, tag = "2")]
    pub file: u64,
    #[prost(uint64, required, tag = "3")]
    pub offset: u64,
    #[prost(uint64, required, tag = "4")]
    pub stamp: u64,
    #[prost(uint64, required, tag = "5")]
    pub length: u64,
    #[prost(bool, required, tag = "6")]
    pub is_complete: bool,
}

/// One record of the journal: the new state of all that a call changed. Inodes, blocks and
/// generation stamps take their numbers from one counter.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Edit {
    #[prost(message, repeated, tag = "1")]
    pub inodes: Vec<Inode>,
    #[prost(message, repeated, tag = "2")]
    pub blocks: Vec<Block>,
    #[prost(uint64, repeated, tag = "3")]
    pub removed: Vec<u64>,
    #[prost(uint64, required, tag = "4")]
    pub last_number: u64,
}

pub(super) struct Journal(File);

impl Journal {
    /// Opens the journal at `path`. Its records are merged into a single edit, which becomes the
    /// first record of a new journal.
    pub(super) fn open(path: &Path) -> io::Result<(Self, Edit)> {
        let state = match fs::read(path) {
            Ok(bytes) => {
                replay(&bytes).map_err(|error| invalid(format!("{}: {error}", path.display())))?
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Edit::default(),
            Err(error) => return Err(error),
        };
        let fresh = path.with_extension("new");
        let mut journal = Self(File::create(&fresh)?);
        journal.0.write_all(HEADER.as_bytes())?;
        journal.append(&state)?;
        fs::rename(fresh, path)?;
        Ok((journal, state))
    }

    pub(super) fn append(&mut self, edit: &Edit) -> io::Result<()> {
        self.0.write_all(&edit.encode_length_delimited_to_vec())
    }
}

fn replay(bytes: &[u8]) -> io::Result<Edit> {
    let records = bytes.strip_prefix(HEADER.as_bytes());
    let mut rest = records.ok_or_else(|| invalid("not a journal of this version of hdfs-mini"))?;
    let (mut inodes, mut blocks, mut last_number) = (BTreeMap::new(), BTreeMap::new(), 0);
    // A last record that is cut short belongs to a call that was never answered.
    while let Ok(length) = prost::decode_length_delimiter(&mut rest)
        && let Some(record) = rest.split_off(..length)
    {
        let edit = Edit::decode(record)?;
        inodes.extend(edit.inodes.into_iter().map(|inode| (inode.id, inode)));
        blocks.extend(edit.blocks.into_iter().map(|block| (block.id, block)));
        for id in edit.removed {
            inodes.remove(&id);
            blocks.remove(&id);
        }
        last_number = edit.last_number;
    }
    Ok(Edit {
        inodes: inodes.into_values().collect(),
        blocks: blocks.into_values().collect(),
        removed: Vec::new(),
        last_number,
    })
}
