//! `FetchErrorDetails`, and the details of a gRPC status.

use std::collections::BTreeMap;

use prost::bytes::Bytes;
use prost::{Enumeration, Message};

use crate::common::UserContext;

/// gRPC's own `Status`, whose details name the error.
#[derive(Clone, PartialEq, Message)]
pub struct RpcStatus {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Any>,
}

/// A message of any type, with that type's name.
#[derive(Clone, PartialEq, Message)]
pub struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct ErrorInfo {
    #[prost(string, tag = "1")]
    pub reason: String,
    #[prost(string, tag = "2")]
    pub domain: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub metadata: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Exception {
    #[prost(string, repeated, tag = "1")]
    pub error_type_hierarchy: Vec<String>,
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, optional, tag = "4")]
    pub cause_idx: Option<i32>,
    #[prost(message, optional, tag = "5")]
    pub spark_throwable: Option<SparkThrowable>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SparkThrowable {
    #[prost(string, optional, tag = "1")]
    pub error_class: Option<String>,
    #[prost(btree_map = "string, string", tag = "2")]
    pub message_parameters: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "3")]
    pub query_contexts: Vec<QueryContext>,
    #[prost(string, optional, tag = "4")]
    pub sql_state: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct QueryContext {
    #[prost(enumeration = "ContextType", tag = "10")]
    pub context_type: i32,
    #[prost(string, tag = "1")]
    pub object_type: String,
    #[prost(string, tag = "2")]
    pub object_name: String,
    #[prost(int32, tag = "3")]
    pub start_index: i32,
    #[prost(int32, tag = "4")]
    pub stop_index: i32,
    #[prost(string, tag = "5")]
    pub fragment: String,
    #[prost(string, tag = "6")]
    pub call_site: String,
    #[prost(string, tag = "7")]
    pub summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ContextType {
    Sql = 0,
    Dataframe = 1,
}

#[derive(Clone, PartialEq, Message)]
pub struct FetchErrorDetailsRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "5")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, tag = "3")]
    pub error_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct FetchErrorDetailsResponse {
    #[prost(string, tag = "3")]
    pub server_side_session_id: String,
    #[prost(string, tag = "4")]
    pub session_id: String,
    #[prost(int32, optional, tag = "1")]
    pub root_error_idx: Option<i32>,
    #[prost(message, repeated, tag = "2")]
    pub errors: Vec<Exception>,
}
