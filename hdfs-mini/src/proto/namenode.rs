//! The requests and responses of `ClientProtocol`.

use prost::Message;

use super::hdfs::{
    DatanodeInfo, ExtendedBlock, FileStatus, LocatedBlock, LocatedBlocks, Permission,
};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PathRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlockLocationsRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint64, required, tag = "2")]
    pub offset: u64,
    #[prost(uint64, required, tag = "3")]
    pub length: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListingRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(bytes = "vec", required, tag = "2")]
    pub start_after: Vec<u8>,
    #[prost(bool, required, tag = "3")]
    pub need_locations: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MkdirsRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub permission: Permission,
    #[prost(bool, required, tag = "3")]
    pub create_parent: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RenameRequest {
    #[prost(string, required, tag = "1")]
    pub from: String,
    #[prost(string, required, tag = "2")]
    pub to: String,
    #[prost(bool, required, tag = "3")]
    pub overwrite: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct DeleteRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(bool, required, tag = "2")]
    pub recursive: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SetPermissionRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub permission: Permission,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SetOwnerRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, optional, tag = "2")]
    pub owner: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub group: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SetTimesRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    /// The new modification time, or a negative number to leave it unchanged.
    #[prost(int64, required, tag = "2")]
    pub modified: i64,
    #[prost(int64, required, tag = "3")]
    pub accessed: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SetReplicationRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint32, required, tag = "2")]
    pub replication: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CreateRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(message, required, tag = "2")]
    pub permission: Permission,
    #[prost(string, required, tag = "3")]
    pub client: String,
    #[prost(uint32, required, tag = "4")]
    pub flags: u32,
    #[prost(bool, required, tag = "5")]
    pub create_parent: bool,
    #[prost(uint32, required, tag = "6")]
    pub replication: u32,
    #[prost(uint64, required, tag = "7")]
    pub block_size: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AppendRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(uint32, required, tag = "3")]
    pub flags: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AddBlockRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(message, optional, tag = "3")]
    pub previous: Option<ExtendedBlock>,
    #[prost(message, repeated, tag = "4")]
    pub excluded: Vec<DatanodeInfo>,
    #[prost(uint64, required, tag = "5")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AbandonBlockRequest {
    #[prost(message, required, tag = "1")]
    pub block: ExtendedBlock,
    #[prost(string, required, tag = "3")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AdditionalDatanodeRequest {
    #[prost(message, required, tag = "2")]
    pub block: ExtendedBlock,
    #[prost(message, repeated, tag = "3")]
    pub existing: Vec<DatanodeInfo>,
    #[prost(message, repeated, tag = "4")]
    pub excluded: Vec<DatanodeInfo>,
    #[prost(uint32, required, tag = "5")]
    pub count: u32,
    #[prost(string, required, tag = "6")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NewStampRequest {
    #[prost(message, required, tag = "1")]
    pub block: ExtendedBlock,
    #[prost(string, required, tag = "2")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UpdatePipelineRequest {
    #[prost(string, required, tag = "1")]
    pub client: String,
    #[prost(message, required, tag = "3")]
    pub new_block: ExtendedBlock,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FsyncRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(sint64, optional, tag = "3")]
    pub last_block_length: Option<i64>,
    #[prost(uint64, required, tag = "4")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CompleteRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(string, required, tag = "2")]
    pub client: String,
    #[prost(message, optional, tag = "3")]
    pub last: Option<ExtendedBlock>,
    #[prost(uint64, required, tag = "4")]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TruncateRequest {
    #[prost(string, required, tag = "1")]
    pub path: String,
    #[prost(uint64, required, tag = "2")]
    pub length: u64,
    #[prost(string, required, tag = "3")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RenewLeaseRequest {
    #[prost(string, required, tag = "1")]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BadBlocksRequest {
    #[prost(message, repeated, tag = "1")]
    pub blocks: Vec<LocatedBlock>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BoolResponse {
    #[prost(bool, required, tag = "1")]
    pub result: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NumberResponse {
    #[prost(uint64, required, tag = "1")]
    pub number: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    pub status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlockResponse {
    #[prost(message, required, tag = "1")]
    pub block: LocatedBlock,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct BlockLocationsResponse {
    #[prost(message, required, tag = "1")]
    pub locations: LocatedBlocks,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AppendResponse {
    #[prost(message, optional, tag = "1")]
    pub last_block: Option<LocatedBlock>,
    #[prost(message, required, tag = "2")]
    pub status: FileStatus,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ListingResponse {
    #[prost(message, optional, tag = "1")]
    pub listing: Option<Listing>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Listing {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<FileStatus>,
    #[prost(uint32, required, tag = "2")]
    pub remaining: u32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ServerDefaultsResponse {
    #[prost(message, required, tag = "1")]
    pub defaults: ServerDefaults,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ServerDefaults {
    #[prost(uint64, required, tag = "1")]
    pub block_size: u64,
    #[prost(uint32, required, tag = "2")]
    pub bytes_per_checksum: u32,
    #[prost(uint32, required, tag = "3")]
    pub packet_size: u32,
    #[prost(uint32, required, tag = "4")]
    pub replication: u32,
    #[prost(uint32, required, tag = "5")]
    pub buffer_size: u32,
    #[prost(int32, required, tag = "8")]
    pub checksum_type: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ContentSummaryResponse {
    #[prost(message, required, tag = "1")]
    pub summary: ContentSummary,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ContentSummary {
    #[prost(uint64, required, tag = "1")]
    pub length: u64,
    #[prost(uint64, required, tag = "2")]
    pub files: u64,
    #[prost(uint64, required, tag = "3")]
    pub folders: u64,
    #[prost(int64, required, tag = "4")]
    pub quota: i64,
    #[prost(uint64, required, tag = "5")]
    pub space_consumed: u64,
    #[prost(int64, required, tag = "6")]
    pub space_quota: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QuotaUsageResponse {
    #[prost(message, required, tag = "1")]
    pub usage: QuotaUsage,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QuotaUsage {
    #[prost(uint64, required, tag = "1")]
    pub files_and_folders: u64,
    #[prost(int64, required, tag = "2")]
    pub quota: i64,
    #[prost(uint64, required, tag = "3")]
    pub space_consumed: u64,
    #[prost(int64, required, tag = "4")]
    pub space_quota: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StatsResponse {
    #[prost(uint64, required, tag = "1")]
    pub capacity: u64,
    #[prost(uint64, required, tag = "2")]
    pub used: u64,
    #[prost(uint64, required, tag = "3")]
    pub remaining: u64,
    #[prost(uint64, required, tag = "4")]
    pub under_replicated_blocks: u64,
    #[prost(uint64, required, tag = "5")]
    pub corrupt_blocks: u64,
    #[prost(uint64, required, tag = "6")]
    pub missing_blocks: u64,
}
