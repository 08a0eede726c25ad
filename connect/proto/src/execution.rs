//! `ExecutePlan`, and the calls that follow, resume or interrupt an operation.

use prost::bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use crate::commands::Plan;
use crate::common::{Flag, OneCachedRelation, OneRelation, Strings, Text, UserContext};
use crate::errors::Exception;
use crate::streams::{
    StreamingQueryCommandResult, StreamingQueryListenerEventsResult,
    StreamingQueryManagerCommandResult, WriteStreamOperationStartResult,
};
use crate::types::{DataType, Literal};

#[derive(Clone, PartialEq, Message)]
pub struct ExecutePlanRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "8")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, optional, tag = "6")]
    pub operation_id: Option<String>,
    #[prost(message, optional, tag = "3")]
    pub plan: Option<Plan>,
    #[prost(string, optional, tag = "4")]
    pub client_type: Option<String>,
    #[prost(message, repeated, tag = "5")]
    pub request_options: Vec<RequestOption>,
    #[prost(string, repeated, tag = "7")]
    pub tags: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct RequestOption {
    #[prost(message, optional, tag = "1")]
    pub reattach_options: Option<Flag>,
    #[prost(message, optional, tag = "2")]
    pub result_chunking_options: Option<ResultChunkingOptions>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ResultChunkingOptions {
    #[prost(bool, tag = "1")]
    pub allow_arrow_batch_chunking: bool,
    #[prost(int64, optional, tag = "2")]
    pub preferred_arrow_chunk_size: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExecutePlanResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "15")]
    pub server_side_session_id: String,
    #[prost(string, tag = "12")]
    pub operation_id: String,
    #[prost(string, tag = "13")]
    pub response_id: String,
    #[prost(message, repeated, tag = "6")]
    pub observed_metrics: Vec<ObservedMetrics>,
    #[prost(message, optional, tag = "7")]
    pub schema: Option<DataType>,
    #[prost(oneof = "ResponseKind", tags = "2, 5, 8, 9, 10, 11, 16, 14, 19")]
    pub kind: Option<ResponseKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum ResponseKind {
    #[prost(message, tag = "2")]
    ArrowBatch(ArrowBatch),
    #[prost(message, tag = "5")]
    SqlCommandResult(OneRelation),
    #[prost(message, tag = "8")]
    WriteStreamOperationStartResult(WriteStreamOperationStartResult),
    #[prost(message, tag = "9")]
    StreamingQueryCommandResult(StreamingQueryCommandResult),
    #[prost(message, tag = "10")]
    GetResourcesCommandResult(()),
    #[prost(message, tag = "11")]
    StreamingQueryManagerCommandResult(StreamingQueryManagerCommandResult),
    #[prost(message, tag = "16")]
    StreamingQueryListenerEventsResult(StreamingQueryListenerEventsResult),
    #[prost(message, tag = "14")]
    ResultComplete(()),
    #[prost(message, tag = "19")]
    CheckpointCommandResult(OneCachedRelation),
}

#[derive(Clone, PartialEq, Message)]
pub struct ArrowBatch {
    #[prost(int64, tag = "1")]
    pub row_count: i64,
    #[prost(bytes = "bytes", tag = "2")]
    pub data: Bytes,
    #[prost(int64, optional, tag = "3")]
    pub start_offset: Option<i64>,
    #[prost(int64, optional, tag = "4")]
    pub chunk_index: Option<i64>,
    #[prost(int64, optional, tag = "5")]
    pub num_chunks_in_batch: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ObservedMetrics {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, repeated, tag = "2")]
    pub values: Vec<Literal>,
    #[prost(string, repeated, tag = "3")]
    pub keys: Vec<String>,
    #[prost(int64, tag = "4")]
    pub plan_id: i64,
    #[prost(int32, optional, tag = "5")]
    pub root_error_idx: Option<i32>,
    #[prost(message, repeated, tag = "6")]
    pub errors: Vec<Exception>,
}

#[derive(Clone, PartialEq, Message)]
pub struct InterruptRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "7")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(enumeration = "InterruptType", tag = "4")]
    pub interrupt_type: i32,
    #[prost(string, optional, tag = "5")]
    pub operation_tag: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub operation_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum InterruptType {
    Unspecified = 0,
    All = 1,
    Tag = 2,
    OperationId = 3,
}

#[derive(Clone, PartialEq, Message)]
pub struct InterruptResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "3")]
    pub server_side_session_id: String,
    #[prost(string, repeated, tag = "2")]
    pub interrupted_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReattachExecuteRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "6")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, tag = "3")]
    pub operation_id: String,
    #[prost(string, optional, tag = "5")]
    pub last_response_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReleaseExecuteRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "7")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, tag = "3")]
    pub operation_id: String,
    #[prost(message, optional, tag = "5")]
    pub release_all: Option<()>,
    #[prost(message, optional, tag = "6")]
    pub release_until: Option<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReleaseExecuteResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "3")]
    pub server_side_session_id: String,
    #[prost(string, optional, tag = "2")]
    pub operation_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetStatusRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, optional, tag = "4")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "5")]
    pub operation_status: Option<Strings>,
}

#[derive(Clone, PartialEq, Message)]
pub struct GetStatusResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "2")]
    pub server_side_session_id: String,
    #[prost(message, repeated, tag = "3")]
    pub operation_statuses: Vec<OperationStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OperationStatus {
    #[prost(string, tag = "1")]
    pub operation_id: String,
    #[prost(enumeration = "OperationState", tag = "2")]
    pub state: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum OperationState {
    Unspecified = 0,
    Unknown = 1,
    Running = 2,
    Terminating = 3,
    Succeeded = 4,
    Failed = 5,
    Cancelled = 6,
}
