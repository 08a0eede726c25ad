//! `AddArtifacts` and `ArtifactStatus`: files that a client uploads.

use std::collections::BTreeMap;

use prost::Message;
use prost::bytes::Bytes;

use crate::common::{Flag, UserContext};

#[derive(Clone, PartialEq, Message)]
pub struct AddArtifactsRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, optional, tag = "7")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub batch: Option<ArtifactBatch>,
    #[prost(message, optional, tag = "4")]
    pub begin_chunk: Option<BeginChunkedArtifact>,
    #[prost(message, optional, tag = "5")]
    pub chunk: Option<ArtifactChunk>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArtifactBatch {
    #[prost(message, repeated, tag = "1")]
    pub artifacts: Vec<SingleChunkArtifact>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SingleChunkArtifact {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub data: Option<ArtifactChunk>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArtifactChunk {
    #[prost(bytes = "bytes", tag = "1")]
    pub data: Bytes,
    #[prost(int64, tag = "2")]
    pub crc: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BeginChunkedArtifact {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int64, tag = "2")]
    pub total_bytes: i64,
    #[prost(int64, tag = "3")]
    pub num_chunks: i64,
    #[prost(message, optional, tag = "4")]
    pub initial_chunk: Option<ArtifactChunk>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AddArtifactsResponse {
    #[prost(string, tag = "2")]
    pub session_id: String,
    #[prost(string, tag = "3")]
    pub server_side_session_id: String,
    #[prost(message, repeated, tag = "1")]
    pub artifacts: Vec<ArtifactSummary>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArtifactSummary {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "2")]
    pub is_crc_successful: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArtifactStatusesRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "5")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, repeated, tag = "4")]
    pub names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ArtifactStatusesResponse {
    #[prost(string, tag = "2")]
    pub session_id: String,
    #[prost(string, tag = "3")]
    pub server_side_session_id: String,
    #[prost(btree_map = "string, message", tag = "1")]
    pub statuses: BTreeMap<String, Flag>,
}
