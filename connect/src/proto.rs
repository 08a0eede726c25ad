//! Spark Connect's messages, cut down to the fields that we use.
//!
//! The members of a `oneof` are declared as optional fields, which have the same encoding. The
//! fields that all requests start with are in [`Envelope`].

use std::collections::BTreeMap;

use prost::Message;
use tributary_connect_proto::types::DataType;

/// The fields that every request starts with. A request's own fields are encoded right after these,
/// and Protobuf reads the two as one message.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Envelope {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(message, required, tag = "2")]
    pub user: UserContext,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UserContext {
    #[prost(string, tag = "1")]
    pub user_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Plan {
    #[prost(message, optional, tag = "1")]
    pub root: Option<Relation>,
    #[prost(message, optional, tag = "2")]
    pub command: Option<Command>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ExecuteRequest {
    #[prost(message, required, tag = "3")]
    pub plan: Plan,
    #[prost(string, optional, tag = "4")]
    pub client_type: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub operation_id: Option<String>,
    #[prost(string, optional, tag = "8")]
    pub server_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ExecuteResponse {
    #[prost(message, optional, tag = "2")]
    pub arrow: Option<ArrowBatch>,
    #[prost(message, optional, tag = "5")]
    pub sql_result: Option<RelationResult>,
    #[prost(message, optional, tag = "8")]
    pub stream_started: Option<StreamStarted>,
    #[prost(message, optional, tag = "9")]
    pub stream_result: Option<StreamResult>,
    #[prost(message, optional, tag = "19")]
    pub checkpoint: Option<CheckpointResult>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ArrowBatch {
    #[prost(bytes = "vec", tag = "2")]
    pub data: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RelationResult {
    #[prost(message, optional, tag = "1")]
    pub relation: Option<Relation>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CheckpointResult {
    #[prost(message, required, tag = "1")]
    pub relation: CachedRelation,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AnalyzeRequest {
    #[prost(message, optional, tag = "4")]
    pub schema: Option<PlanQuestion>,
    #[prost(message, optional, tag = "9")]
    pub input_files: Option<PlanQuestion>,
    #[prost(message, optional, tag = "10")]
    pub version: Option<()>,
    #[prost(string, optional, tag = "17")]
    pub server_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PlanQuestion {
    #[prost(message, required, tag = "1")]
    pub plan: Plan,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AnalyzeResponse {
    #[prost(message, optional, tag = "2")]
    pub schema: Option<SchemaAnswer>,
    #[prost(message, optional, tag = "7")]
    pub input_files: Option<Names>,
    #[prost(message, optional, tag = "8")]
    pub version: Option<Text>,
    #[prost(string, tag = "15")]
    pub server_session_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SchemaAnswer {
    #[prost(message, required, tag = "1")]
    pub schema: DataType,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Names {
    #[prost(string, repeated, tag = "1")]
    pub names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Text {
    #[prost(string, tag = "1")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConfigRequest {
    #[prost(message, required, tag = "3")]
    pub operation: ConfigOperation,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConfigOperation {
    #[prost(message, optional, tag = "1")]
    pub set: Option<Settings>,
    #[prost(message, optional, tag = "4")]
    pub get_option: Option<Names>,
    #[prost(message, optional, tag = "6")]
    pub unset: Option<Names>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Settings {
    #[prost(message, repeated, tag = "1")]
    pub pairs: Vec<Setting>,
    #[prost(bool, optional, tag = "2")]
    pub silent: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Setting {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConfigResponse {
    #[prost(message, repeated, tag = "2")]
    pub pairs: Vec<Setting>,
    #[prost(string, repeated, tag = "3")]
    pub warnings: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct InterruptRequest {
    #[prost(int32, tag = "4")]
    pub interrupt_type: i32,
    #[prost(string, optional, tag = "6")]
    pub operation_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Relation {
    #[prost(message, optional, tag = "2")]
    pub read: Option<Read>,
    #[prost(message, optional, tag = "10")]
    pub sql: Option<Text>,
    #[prost(message, optional, tag = "11")]
    pub local: Option<LocalRelation>,
    #[prost(message, optional, tag = "17")]
    pub repartition: Option<Repartition>,
    #[prost(message, optional, tag = "18")]
    pub renamed: Option<Renamed>,
    #[prost(message, optional, tag = "29")]
    pub observed: Option<Observed>,
    #[prost(message, optional, tag = "33")]
    pub watermark: Option<Watermark>,
    #[prost(message, optional, tag = "37")]
    pub cached: Option<CachedRelation>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Read {
    #[prost(message, optional, tag = "2")]
    pub source: Option<DataSource>,
    #[prost(message, optional, tag = "1")]
    pub table: Option<NamedTable>,
    #[prost(bool, tag = "3")]
    pub is_streaming: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct NamedTable {
    #[prost(string, tag = "1")]
    pub name: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct DataSource {
    #[prost(string, optional, tag = "1")]
    pub format: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub schema: Option<String>,
    #[prost(btree_map = "string, string", tag = "3")]
    pub options: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "4")]
    pub paths: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LocalRelation {
    #[prost(bytes = "vec", optional, tag = "1")]
    pub data: Option<Vec<u8>>,
    #[prost(string, optional, tag = "2")]
    pub schema: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Repartition {
    #[prost(message, boxed, optional, tag = "1")]
    pub input: Option<Box<Relation>>,
    #[prost(int32, tag = "2")]
    pub partitions: i32,
    #[prost(bool, optional, tag = "3")]
    pub shuffle: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Renamed {
    #[prost(message, boxed, optional, tag = "1")]
    pub input: Option<Box<Relation>>,
    #[prost(string, repeated, tag = "2")]
    pub names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Watermark {
    #[prost(message, boxed, optional, tag = "1")]
    pub input: Option<Box<Relation>>,
    #[prost(string, tag = "2")]
    pub event_time: String,
    #[prost(string, tag = "3")]
    pub delay: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Observed {
    #[prost(message, boxed, optional, tag = "1")]
    pub input: Option<Box<Relation>>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "3")]
    pub metrics: Vec<Expression>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Expression {
    #[prost(message, optional, tag = "4")]
    pub sql: Option<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CachedRelation {
    #[prost(string, tag = "1")]
    pub id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Command {
    #[prost(message, optional, tag = "2")]
    pub write: Option<Write>,
    #[prost(message, optional, tag = "3")]
    pub create_view: Option<CreateView>,
    #[prost(message, optional, tag = "5")]
    pub sql: Option<SqlCommand>,
    #[prost(message, optional, tag = "6")]
    pub start_stream: Option<StartStream>,
    #[prost(message, optional, tag = "7")]
    pub stream: Option<StreamCommand>,
    #[prost(message, optional, tag = "14")]
    pub checkpoint: Option<Checkpoint>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SqlCommand {
    #[prost(message, required, tag = "6")]
    pub input: Relation,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CreateView {
    #[prost(message, required, tag = "1")]
    pub input: Relation,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "4")]
    pub replace: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Checkpoint {
    #[prost(message, required, tag = "1")]
    pub relation: Relation,
    #[prost(bool, tag = "2")]
    pub local: bool,
    #[prost(bool, tag = "3")]
    pub eager: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Write {
    #[prost(message, required, tag = "1")]
    pub input: Relation,
    #[prost(string, optional, tag = "2")]
    pub format: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub path: Option<String>,
    #[prost(message, optional, tag = "4")]
    pub table: Option<SaveTable>,
    #[prost(int32, tag = "5")]
    pub mode: i32,
    #[prost(string, repeated, tag = "7")]
    pub partition_by: Vec<String>,
    #[prost(btree_map = "string, string", tag = "9")]
    pub options: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SaveTable {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(int32, tag = "2")]
    pub method: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StartStream {
    #[prost(message, required, tag = "1")]
    pub input: Relation,
    #[prost(string, tag = "2")]
    pub format: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub options: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "4")]
    pub partition_by: Vec<String>,
    #[prost(string, optional, tag = "5")]
    pub interval: Option<String>,
    #[prost(bool, optional, tag = "6")]
    pub available_now: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    pub once: Option<bool>,
    #[prost(string, tag = "9")]
    pub mode: String,
    #[prost(string, optional, tag = "11")]
    pub path: Option<String>,
    #[prost(string, optional, tag = "12")]
    pub table: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamStarted {
    #[prost(message, required, tag = "1")]
    pub id: StreamId,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamId {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub run_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamCommand {
    #[prost(message, required, tag = "1")]
    pub id: StreamId,
    #[prost(bool, optional, tag = "2")]
    pub status: Option<bool>,
    #[prost(bool, optional, tag = "4")]
    pub recent_progress: Option<bool>,
    #[prost(bool, optional, tag = "5")]
    pub stop: Option<bool>,
    #[prost(message, optional, tag = "9")]
    pub await_termination: Option<AwaitTermination>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct AwaitTermination {
    #[prost(int64, optional, tag = "2")]
    pub timeout_ms: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamResult {
    #[prost(message, optional, tag = "2")]
    pub status: Option<StreamStatus>,
    #[prost(message, optional, tag = "3")]
    pub progress: Option<RecentProgress>,
    #[prost(message, optional, tag = "6")]
    pub termination: Option<Termination>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StreamStatus {
    #[prost(bool, tag = "2")]
    pub is_data_available: bool,
    #[prost(bool, tag = "3")]
    pub is_trigger_active: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RecentProgress {
    #[prost(string, repeated, tag = "5")]
    pub json: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Termination {
    #[prost(bool, tag = "1")]
    pub has_ended: bool,
}

/// gRPC's own `Status`, whose details name the error.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct RpcStatus {
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Packed>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Packed {
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ErrorInfo {
    #[prost(btree_map = "string, string", tag = "3")]
    pub metadata: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ErrorDetailsRequest {
    #[prost(string, tag = "3")]
    pub error_id: String,
}

/// An exception, and then its causes.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct ErrorDetails {
    #[prost(message, repeated, tag = "2")]
    pub chain: Vec<Exception>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Exception {
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(message, optional, tag = "5")]
    pub throwable: Option<Throwable>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Throwable {
    #[prost(string, optional, tag = "1")]
    pub class: Option<String>,
    #[prost(message, repeated, tag = "3")]
    pub contexts: Vec<QueryContext>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct QueryContext {
    #[prost(int32, tag = "3")]
    pub start: i32,
    #[prost(string, tag = "5")]
    pub fragment: String,
}
