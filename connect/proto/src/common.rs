//! Messages that several others contain.

use prost::Message;
use prost::bytes::Bytes;

/// An encoded [`Relation`](crate::relations::Relation). It is empty where the field is not set.
pub type EncodedRelation = Bytes;

/// An encoded [`Expression`](crate::expressions::Expression). It is empty where the field is not set.
pub type EncodedExpression = Bytes;

#[derive(Clone, PartialEq, Message)]
pub struct UserContext {
    #[prost(string, tag = "1")]
    pub user_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Origin {
    #[prost(message, optional, tag = "1")]
    pub python_origin: Option<PythonOrigin>,
}

#[derive(Clone, PartialEq, Message)]
pub struct PythonOrigin {
    #[prost(string, tag = "1")]
    pub fragment: String,
    #[prost(string, tag = "2")]
    pub call_site: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Text {
    #[prost(string, tag = "1")]
    pub text: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Strings {
    #[prost(string, repeated, tag = "1")]
    pub values: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Expressions {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub expressions: Vec<EncodedExpression>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CachedRemoteRelation {
    #[prost(string, tag = "1")]
    pub relation_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct OptionalText {
    #[prost(string, optional, tag = "1")]
    pub text: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct StorageLevel {
    #[prost(bool, tag = "1")]
    pub use_disk: bool,
    #[prost(bool, tag = "2")]
    pub use_memory: bool,
    #[prost(bool, tag = "3")]
    pub use_off_heap: bool,
    #[prost(bool, tag = "4")]
    pub deserialized: bool,
    #[prost(int32, tag = "5")]
    pub replication: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Flag {
    #[prost(bool, tag = "1")]
    pub value: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct OneCachedRelation {
    #[prost(message, optional, tag = "1")]
    pub relation: Option<CachedRemoteRelation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct OneRelation {
    #[prost(bytes = "bytes", tag = "1")]
    pub relation: EncodedRelation,
}
