//! The commands that start and watch streaming queries.

use std::collections::BTreeMap;

use prost::{Enumeration, Message, Oneof};

use crate::common::{EncodedRelation, Flag, Text};
use crate::expressions::PythonUdf;

#[derive(Clone, PartialEq, Message)]
pub struct WriteStreamOperationStart {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub format: String,
    #[prost(btree_map = "string, string", tag = "3")]
    pub options: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "4")]
    pub partitioning_column_names: Vec<String>,
    #[prost(string, optional, tag = "5")]
    pub processing_time_interval: Option<String>,
    #[prost(bool, optional, tag = "6")]
    pub available_now: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    pub once: Option<bool>,
    #[prost(string, optional, tag = "8")]
    pub continuous_checkpoint_interval: Option<String>,
    #[prost(string, optional, tag = "100")]
    pub real_time_batch_duration: Option<String>,
    #[prost(string, tag = "9")]
    pub output_mode: String,
    #[prost(string, tag = "10")]
    pub query_name: String,
    #[prost(string, optional, tag = "11")]
    pub path: Option<String>,
    #[prost(string, optional, tag = "12")]
    pub table_name: Option<String>,
    #[prost(message, optional, tag = "13")]
    pub foreach_writer: Option<StreamingForeachFunction>,
    #[prost(message, optional, tag = "14")]
    pub foreach_batch: Option<StreamingForeachFunction>,
    #[prost(string, repeated, tag = "15")]
    pub clustering_column_names: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingForeachFunction {
    #[prost(message, optional, tag = "1")]
    pub python_function: Option<PythonUdf>,
    #[prost(message, optional, tag = "2")]
    pub scala_function: Option<()>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryCommand {
    #[prost(message, optional, tag = "1")]
    pub query_id: Option<StreamingQueryInstanceId>,
    #[prost(oneof = "StreamCall", tags = "2, 3, 4, 5, 6, 7, 8, 9")]
    pub kind: Option<StreamCall>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum StreamCall {
    #[prost(bool, tag = "2")]
    Status(bool),
    #[prost(bool, tag = "3")]
    LastProgress(bool),
    #[prost(bool, tag = "4")]
    RecentProgress(bool),
    #[prost(bool, tag = "5")]
    Stop(bool),
    #[prost(bool, tag = "6")]
    ProcessAllAvailable(bool),
    #[prost(message, tag = "7")]
    Explain(Flag),
    #[prost(bool, tag = "8")]
    Exception(bool),
    #[prost(message, tag = "9")]
    AwaitTermination(AwaitTerminationCommand),
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryInstanceId {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub run_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct AwaitTerminationCommand {
    #[prost(int64, optional, tag = "2")]
    pub timeout_ms: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryManagerCommand {
    #[prost(oneof = "StreamManagerCall", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub kind: Option<StreamManagerCall>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum StreamManagerCall {
    #[prost(bool, tag = "1")]
    Active(bool),
    #[prost(string, tag = "2")]
    GetQuery(String),
    #[prost(message, tag = "3")]
    AwaitAnyTermination(AwaitAnyTermination),
    #[prost(bool, tag = "4")]
    ResetTerminated(bool),
    #[prost(message, tag = "5")]
    AddListener(()),
    #[prost(message, tag = "6")]
    RemoveListener(()),
    #[prost(bool, tag = "7")]
    ListListeners(bool),
}

#[derive(Clone, PartialEq, Message)]
pub struct AwaitAnyTermination {
    #[prost(int64, optional, tag = "1")]
    pub timeout_ms: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryListenerBusCommand {
    #[prost(bool, optional, tag = "1")]
    pub add_listener_bus_listener: Option<bool>,
    #[prost(bool, optional, tag = "2")]
    pub remove_listener_bus_listener: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct WriteStreamOperationStartResult {
    #[prost(message, optional, tag = "1")]
    pub query_id: Option<StreamingQueryInstanceId>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, optional, tag = "3")]
    pub query_started_event_json: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryCommandResult {
    #[prost(message, optional, tag = "1")]
    pub query_id: Option<StreamingQueryInstanceId>,
    #[prost(oneof = "StreamAnswer", tags = "2, 3, 4, 5, 6")]
    pub kind: Option<StreamAnswer>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum StreamAnswer {
    #[prost(message, tag = "2")]
    Status(StatusResult),
    #[prost(message, tag = "3")]
    RecentProgress(RecentProgressResult),
    #[prost(message, tag = "4")]
    Explain(Text),
    #[prost(message, tag = "5")]
    Exception(ExceptionResult),
    #[prost(message, tag = "6")]
    AwaitTermination(Flag),
}

#[derive(Clone, PartialEq, Message)]
pub struct StatusResult {
    #[prost(string, tag = "1")]
    pub status_message: String,
    #[prost(bool, tag = "2")]
    pub is_data_available: bool,
    #[prost(bool, tag = "3")]
    pub is_trigger_active: bool,
    #[prost(bool, tag = "4")]
    pub is_active: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct RecentProgressResult {
    #[prost(string, repeated, tag = "5")]
    pub recent_progress_json: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExceptionResult {
    #[prost(string, optional, tag = "1")]
    pub exception_message: Option<String>,
    #[prost(string, optional, tag = "2")]
    pub error_class: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub stack_trace: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryManagerCommandResult {
    #[prost(oneof = "StreamManagerAnswer", tags = "1, 2, 3, 4")]
    pub kind: Option<StreamManagerAnswer>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum StreamManagerAnswer {
    #[prost(message, tag = "1")]
    Active(ActiveResult),
    #[prost(message, tag = "2")]
    Query(StreamingQueryInstance),
    #[prost(message, tag = "3")]
    AwaitAnyTermination(Flag),
    #[prost(bool, tag = "4")]
    ResetTerminated(bool),
}

#[derive(Clone, PartialEq, Message)]
pub struct ActiveResult {
    #[prost(message, repeated, tag = "1")]
    pub active_queries: Vec<StreamingQueryInstance>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryInstance {
    #[prost(message, optional, tag = "1")]
    pub id: Option<StreamingQueryInstanceId>,
    #[prost(string, optional, tag = "2")]
    pub name: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryListenerEventsResult {
    #[prost(message, repeated, tag = "1")]
    pub events: Vec<StreamingQueryListenerEvent>,
    #[prost(bool, optional, tag = "2")]
    pub listener_bus_listener_added: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StreamingQueryListenerEvent {
    #[prost(string, tag = "1")]
    pub event_json: String,
    #[prost(enumeration = "StreamingQueryEventType", tag = "2")]
    pub event_type: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum StreamingQueryEventType {
    ProgressUnspecified = 0,
    ProgressEvent = 1,
    TerminatedEvent = 2,
    IdleEvent = 3,
}
