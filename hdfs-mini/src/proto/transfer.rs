//! The messages of the data-transfer protocol, between clients and DataNodes.

use prost::Message;

use super::hdfs::{DatanodeInfo, ExtendedBlock};

pub(crate) const SUCCESS: i32 = 0;
pub(crate) const ERROR: i32 = 1;
pub(crate) const ERROR_CHECKSUM: i32 = 2;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlockHeader {
    #[prost(message, required, tag = "1")]
    pub block: ExtendedBlock,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OperationHeader {
    #[prost(message, required, tag = "1")]
    pub base: BlockHeader,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ChecksumInfo {
    #[prost(int32, required, tag = "1")]
    pub algorithm: i32,
    #[prost(uint32, required, tag = "2")]
    pub chunk_size: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReadBlock {
    #[prost(message, required, tag = "1")]
    pub header: OperationHeader,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
    #[prost(bool, optional, tag = "4")]
    pub send_checksums: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct WriteBlock {
    #[prost(message, required, tag = "1")]
    pub header: OperationHeader,
    /// The nodes that follow the receiver in the write pipeline.
    #[prost(message, repeated, tag = "2")]
    pub targets: Vec<DatanodeInfo>,
    #[prost(int32, required, tag = "4")]
    pub stage: i32,
    #[prost(uint64, required, tag = "6")]
    pub acknowledged_length: u64,
    #[prost(uint64, required, tag = "8")]
    pub new_stamp: u64,
    #[prost(message, required, tag = "9")]
    pub checksum: ChecksumInfo,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TransferBlock {
    #[prost(message, required, tag = "1")]
    pub header: OperationHeader,
    #[prost(message, repeated, tag = "2")]
    pub targets: Vec<DatanodeInfo>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ChecksumBlock {
    #[prost(message, required, tag = "1")]
    pub header: BlockHeader,
    #[prost(message, optional, tag = "2")]
    pub options: Option<BlockChecksumOptions>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlockChecksumOptions {
    #[prost(int32, required, tag = "1")]
    pub method: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct OperationResponse {
    #[prost(int32, required, tag = "1")]
    pub status: i32,
    #[prost(string, optional, tag = "2")]
    pub first_bad_link: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub block_checksum: Option<BlockChecksum>,
    #[prost(message, optional, tag = "4")]
    pub read: Option<ReadInfo>,
    #[prost(string, optional, tag = "5")]
    pub message: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReadInfo {
    #[prost(message, required, tag = "1")]
    pub checksum: ChecksumInfo,
    #[prost(uint64, required, tag = "2")]
    pub first_chunk_offset: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlockChecksum {
    #[prost(uint32, required, tag = "1")]
    pub chunk_size: u32,
    #[prost(uint64, required, tag = "2")]
    pub chunks: u64,
    #[prost(bytes = "vec", required, tag = "3")]
    pub digest: Vec<u8>,
    #[prost(int32, required, tag = "4")]
    pub algorithm: i32,
    #[prost(message, required, tag = "5")]
    pub options: BlockChecksumOptions,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PacketHeader {
    #[prost(sfixed64, required, tag = "1")]
    pub offset: i64,
    #[prost(sfixed64, required, tag = "2")]
    pub sequence: i64,
    #[prost(bool, required, tag = "3")]
    pub is_last: bool,
    #[prost(sfixed32, required, tag = "4")]
    pub length: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PipelineAck {
    #[prost(sint64, required, tag = "1")]
    pub sequence: i64,
    #[prost(int32, repeated, tag = "2")]
    pub statuses: Vec<i32>,
}
