//! Blocks, DataNodes and files, as both protocols describe them.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ExtendedBlock {
    #[prost(string, required, tag = "1")]
    pub pool: String,
    #[prost(uint64, required, tag = "2")]
    pub id: u64,
    /// The generation stamp, which grows when a replica's writer changes.
    #[prost(uint64, required, tag = "3")]
    pub stamp: u64,
    #[prost(uint64, required, tag = "4")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct DatanodeId {
    #[prost(string, required, tag = "1")]
    pub address: String,
    #[prost(string, required, tag = "2")]
    pub host: String,
    #[prost(string, required, tag = "3")]
    pub uuid: String,
    #[prost(uint32, required, tag = "4")]
    pub transfer_port: u32,
    #[prost(uint32, required, tag = "5")]
    pub info_port: u32,
    #[prost(uint32, required, tag = "6")]
    pub rpc_port: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct DatanodeInfo {
    #[prost(message, required, tag = "1")]
    pub id: DatanodeId,
    #[prost(string, required, tag = "8")]
    pub rack: String,
}

/// A block access token. It is always empty, since the cluster has no security, but clients require
/// the field.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Token {
    #[prost(bytes = "vec", required, tag = "1")]
    pub identifier: Vec<u8>,
    #[prost(bytes = "vec", required, tag = "2")]
    pub password: Vec<u8>,
    #[prost(string, required, tag = "3")]
    pub kind: String,
    #[prost(string, required, tag = "4")]
    pub service: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LocatedBlock {
    #[prost(message, required, tag = "1")]
    pub block: ExtendedBlock,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(message, repeated, tag = "3")]
    pub locations: Vec<DatanodeInfo>,
    #[prost(bool, required, tag = "4")]
    pub corrupt: bool,
    #[prost(message, required, tag = "5")]
    pub token: Token,
    #[prost(bool, repeated, tag = "6")]
    pub is_cached: Vec<bool>,
    #[prost(int32, repeated, tag = "7")]
    pub storage_types: Vec<i32>,
    #[prost(string, repeated, tag = "8")]
    pub storage_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LocatedBlocks {
    /// The file's length, not counting a last block that is still being written.
    #[prost(uint64, required, tag = "1")]
    pub file_length: u64,
    #[prost(message, repeated, tag = "2")]
    pub blocks: Vec<LocatedBlock>,
    #[prost(bool, required, tag = "3")]
    pub under_construction: bool,
    #[prost(message, optional, tag = "4")]
    pub last_block: Option<LocatedBlock>,
    #[prost(bool, required, tag = "5")]
    pub is_last_block_complete: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Permission {
    #[prost(uint32, required, tag = "1")]
    pub bits: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FileStatus {
    #[prost(int32, required, tag = "1")]
    pub file_type: i32,
    #[prost(string, required, tag = "2")]
    pub name: String,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
    #[prost(message, required, tag = "4")]
    pub permission: Permission,
    #[prost(string, required, tag = "5")]
    pub owner: String,
    #[prost(string, required, tag = "6")]
    pub group: String,
    #[prost(uint64, required, tag = "7")]
    pub modified: u64,
    #[prost(uint64, required, tag = "8")]
    pub accessed: u64,
    #[prost(uint32, required, tag = "10")]
    pub replication: u32,
    #[prost(uint64, required, tag = "11")]
    pub block_size: u64,
    #[prost(message, optional, tag = "12")]
    pub locations: Option<LocatedBlocks>,
    #[prost(uint64, required, tag = "13")]
    pub file_id: u64,
    #[prost(int32, required, tag = "14")]
    pub children: i32,
}
