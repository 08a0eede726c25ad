//! `AnalyzePlan`: questions about a plan that do not run it.

use prost::{Enumeration, Message, Oneof};

use crate::commands::Plan;
use crate::common::{EncodedRelation, Flag, OneRelation, StorageLevel, Strings, Text, UserContext};
use crate::types::DataType;

#[derive(Clone, PartialEq, Message)]
pub struct AnalyzePlanRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "17")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(
        oneof = "Analysis",
        tags = "4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 18"
    )]
    pub kind: Option<Analysis>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Analysis {
    #[prost(message, tag = "4")]
    Schema(OnePlan),
    #[prost(message, tag = "5")]
    Explain(ExplainRequest),
    #[prost(message, tag = "6")]
    TreeString(TreeStringRequest),
    #[prost(message, tag = "7")]
    IsLocal(OnePlan),
    #[prost(message, tag = "8")]
    IsStreaming(OnePlan),
    #[prost(message, tag = "9")]
    InputFiles(OnePlan),
    #[prost(message, tag = "10")]
    SparkVersion(()),
    #[prost(message, tag = "11")]
    DdlParse(Text),
    #[prost(message, tag = "12")]
    SameSemantics(SameSemantics),
    #[prost(message, tag = "13")]
    SemanticHash(OnePlan),
    #[prost(message, tag = "14")]
    Persist(Persist),
    #[prost(message, tag = "15")]
    Unpersist(OneRelation),
    #[prost(message, tag = "16")]
    GetStorageLevel(OneRelation),
    #[prost(message, tag = "18")]
    JsonToDdl(Text),
}

#[derive(Clone, PartialEq, Message)]
pub struct OnePlan {
    #[prost(message, optional, tag = "1")]
    pub plan: Option<Plan>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ExplainRequest {
    #[prost(message, optional, tag = "1")]
    pub plan: Option<Plan>,
    #[prost(enumeration = "ExplainMode", tag = "2")]
    pub explain_mode: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum ExplainMode {
    Unspecified = 0,
    Simple = 1,
    Extended = 2,
    Codegen = 3,
    Cost = 4,
    Formatted = 5,
}

#[derive(Clone, PartialEq, Message)]
pub struct TreeStringRequest {
    #[prost(message, optional, tag = "1")]
    pub plan: Option<Plan>,
    #[prost(int32, optional, tag = "2")]
    pub level: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SameSemantics {
    #[prost(message, optional, tag = "1")]
    pub target_plan: Option<Plan>,
    #[prost(message, optional, tag = "2")]
    pub other_plan: Option<Plan>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Persist {
    #[prost(bytes = "bytes", tag = "1")]
    pub relation: EncodedRelation,
    #[prost(message, optional, tag = "2")]
    pub storage_level: Option<StorageLevel>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AnalyzePlanResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "15")]
    pub server_side_session_id: String,
    #[prost(
        oneof = "AnalysisResult",
        tags = "2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16"
    )]
    pub kind: Option<AnalysisResult>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum AnalysisResult {
    #[prost(message, tag = "2")]
    Schema(TypeAnswer),
    #[prost(message, tag = "3")]
    Explain(Text),
    #[prost(message, tag = "4")]
    TreeString(Text),
    #[prost(message, tag = "5")]
    IsLocal(Flag),
    #[prost(message, tag = "6")]
    IsStreaming(Flag),
    #[prost(message, tag = "7")]
    InputFiles(Strings),
    #[prost(message, tag = "8")]
    SparkVersion(Text),
    #[prost(message, tag = "9")]
    DdlParse(TypeAnswer),
    #[prost(message, tag = "10")]
    SameSemantics(Flag),
    #[prost(message, tag = "11")]
    SemanticHash(HashAnswer),
    #[prost(message, tag = "12")]
    Persist(()),
    #[prost(message, tag = "13")]
    Unpersist(()),
    #[prost(message, tag = "14")]
    GetStorageLevel(StorageLevelAnswer),
    #[prost(message, tag = "16")]
    JsonToDdl(Text),
}

#[derive(Clone, PartialEq, Message)]
pub struct TypeAnswer {
    #[prost(message, optional, tag = "1")]
    pub data_type: Option<DataType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HashAnswer {
    #[prost(int32, tag = "1")]
    pub result: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct StorageLevelAnswer {
    #[prost(message, optional, tag = "1")]
    pub storage_level: Option<StorageLevel>,
}
