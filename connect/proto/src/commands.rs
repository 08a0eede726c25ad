//! Plans, and the commands that write or define something.

use std::collections::BTreeMap;

use prost::bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

use crate::common::{EncodedExpression, EncodedRelation, OneCachedRelation, StorageLevel};
use crate::expressions::UserFunction;
use crate::relations::UserTableFunction;
use crate::streams::{
    StreamingQueryCommand, StreamingQueryListenerBusCommand, StreamingQueryManagerCommand,
    WriteStreamOperationStart,
};
use crate::types::Literal;

#[derive(Clone, PartialEq, Message)]
pub struct Plan {
    #[prost(oneof = "PlanKind", tags = "1, 2, 3")]
    pub kind: Option<PlanKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum PlanKind {
    #[prost(bytes = "bytes", tag = "1")]
    Root(EncodedRelation),
    #[prost(message, tag = "2")]
    Command(Command),
    #[prost(message, tag = "3")]
    CompressedOperation(CompressedOperation),
}

#[derive(Clone, PartialEq, Message)]
pub struct Command {
    #[prost(
        oneof = "CommandKind",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 999"
    )]
    pub kind: Option<CommandKind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum CommandKind {
    #[prost(message, tag = "1")]
    RegisterFunction(UserFunction),
    #[prost(message, tag = "2")]
    WriteOperation(WriteOperation),
    #[prost(message, tag = "3")]
    CreateDataframeView(CreateDataFrameViewCommand),
    #[prost(message, tag = "4")]
    WriteOperationV2(WriteOperationV2),
    #[prost(message, tag = "5")]
    SqlCommand(SqlCommand),
    #[prost(message, tag = "6")]
    WriteStreamOperationStart(WriteStreamOperationStart),
    #[prost(message, tag = "7")]
    StreamingQueryCommand(StreamingQueryCommand),
    #[prost(message, tag = "8")]
    GetResourcesCommand(()),
    #[prost(message, tag = "9")]
    StreamingQueryManagerCommand(StreamingQueryManagerCommand),
    #[prost(message, tag = "10")]
    RegisterTableFunction(UserTableFunction),
    #[prost(message, tag = "11")]
    StreamingQueryListenerBusCommand(StreamingQueryListenerBusCommand),
    #[prost(message, tag = "12")]
    RegisterDataSource(()),
    #[prost(message, tag = "13")]
    CreateResourceProfileCommand(()),
    #[prost(message, tag = "14")]
    CheckpointCommand(CheckpointCommand),
    #[prost(message, tag = "15")]
    RemoveCachedRemoteRelationCommand(OneCachedRelation),
    #[prost(message, tag = "16")]
    MergeIntoTableCommand(()),
    #[prost(message, tag = "17")]
    MlCommand(()),
    #[prost(message, tag = "18")]
    ExecuteExternalCommand(()),
    #[prost(message, tag = "19")]
    PipelineCommand(()),
    #[prost(message, tag = "999")]
    Extension(()),
}

#[derive(Clone, PartialEq, Message)]
pub struct WriteOperation {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, optional, tag = "2")]
    pub source: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub path: Option<String>,
    #[prost(message, optional, tag = "4")]
    pub table: Option<SaveTable>,
    #[prost(enumeration = "SaveMode", tag = "5")]
    pub mode: i32,
    #[prost(string, repeated, tag = "6")]
    pub sort_column_names: Vec<String>,
    #[prost(string, repeated, tag = "7")]
    pub partitioning_columns: Vec<String>,
    #[prost(message, optional, tag = "8")]
    pub bucket_by: Option<BucketBy>,
    #[prost(btree_map = "string, string", tag = "9")]
    pub options: BTreeMap<String, String>,
    #[prost(string, repeated, tag = "10")]
    pub clustering_columns: Vec<String>,
    #[prost(bool, tag = "11")]
    pub with_schema_evolution: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct SaveTable {
    #[prost(string, tag = "1")]
    pub table_name: String,
    #[prost(enumeration = "TableSaveMethod", tag = "2")]
    pub save_method: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum TableSaveMethod {
    Unspecified = 0,
    SaveAsTable = 1,
    InsertInto = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum SaveMode {
    Unspecified = 0,
    Append = 1,
    Overwrite = 2,
    ErrorIfExists = 3,
    Ignore = 4,
}

#[derive(Clone, PartialEq, Message)]
pub struct BucketBy {
    #[prost(string, repeated, tag = "1")]
    pub bucket_column_names: Vec<String>,
    #[prost(int32, tag = "2")]
    pub num_buckets: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct CreateDataFrameViewCommand {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(bool, tag = "3")]
    pub is_global: bool,
    #[prost(bool, tag = "4")]
    pub replace: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct WriteOperationV2 {
    #[prost(bytes = "bytes", tag = "1")]
    pub input: EncodedRelation,
    #[prost(string, tag = "2")]
    pub table_name: String,
    #[prost(string, optional, tag = "3")]
    pub provider: Option<String>,
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub partitioning_columns: Vec<EncodedExpression>,
    #[prost(btree_map = "string, string", tag = "5")]
    pub options: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "6")]
    pub table_properties: BTreeMap<String, String>,
    #[prost(enumeration = "WriteMode", tag = "7")]
    pub mode: i32,
    #[prost(bytes = "bytes", tag = "8")]
    pub overwrite_condition: EncodedExpression,
    #[prost(string, repeated, tag = "9")]
    pub clustering_columns: Vec<String>,
    #[prost(bool, tag = "10")]
    pub with_schema_evolution: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum WriteMode {
    Unspecified = 0,
    Create = 1,
    Overwrite = 2,
    OverwritePartitions = 3,
    Append = 4,
    Replace = 5,
    CreateOrReplace = 6,
}

#[derive(Clone, PartialEq, Message)]
pub struct SqlCommand {
    #[prost(string, tag = "1")]
    pub sql: String,
    #[prost(btree_map = "string, message", tag = "2")]
    pub args: BTreeMap<String, Literal>,
    #[prost(message, repeated, tag = "3")]
    pub pos_args: Vec<Literal>,
    #[prost(btree_map = "string, bytes", tag = "4")]
    pub named_arguments: BTreeMap<String, Vec<u8>>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub pos_arguments: Vec<EncodedExpression>,
    #[prost(bytes = "bytes", tag = "6")]
    pub input: EncodedRelation,
}

#[derive(Clone, PartialEq, Message)]
pub struct CheckpointCommand {
    #[prost(bytes = "bytes", tag = "1")]
    pub relation: EncodedRelation,
    #[prost(bool, tag = "2")]
    pub local: bool,
    #[prost(bool, tag = "3")]
    pub eager: bool,
    #[prost(message, optional, tag = "4")]
    pub storage_level: Option<StorageLevel>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CompressedOperation {
    #[prost(bytes = "bytes", tag = "1")]
    pub data: Bytes,
    #[prost(enumeration = "OperationType", tag = "2")]
    pub op_type: i32,
    #[prost(enumeration = "CompressionCodec", tag = "3")]
    pub compression_codec: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum OperationType {
    Unspecified = 0,
    Relation = 1,
    Command = 2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum CompressionCodec {
    Unspecified = 0,
    Zstd = 1,
}
