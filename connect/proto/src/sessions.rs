//! `Config`, `CloneSession` and `ReleaseSession`.

use prost::{Message, Oneof};

use crate::common::{OptionalText, Strings, UserContext};

#[derive(Clone, PartialEq, Message)]
pub struct ConfigRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "8")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(message, optional, tag = "3")]
    pub operation: Option<ConfigOperation>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConfigOperation {
    #[prost(oneof = "ConfigCall", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub kind: Option<ConfigCall>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum ConfigCall {
    #[prost(message, tag = "1")]
    Set(SetConfig),
    #[prost(message, tag = "2")]
    Get(Strings),
    #[prost(message, tag = "3")]
    GetWithDefault(SetConfig),
    #[prost(message, tag = "4")]
    GetOption(Strings),
    #[prost(message, tag = "5")]
    GetAll(OptionalText),
    #[prost(message, tag = "6")]
    Unset(Strings),
    #[prost(message, tag = "7")]
    IsModifiable(Strings),
}

#[derive(Clone, PartialEq, Message)]
pub struct SetConfig {
    #[prost(message, repeated, tag = "1")]
    pub pairs: Vec<KeyValue>,
    #[prost(bool, optional, tag = "2")]
    pub silent: Option<bool>,
}

#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ConfigResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "4")]
    pub server_side_session_id: String,
    #[prost(message, repeated, tag = "2")]
    pub pairs: Vec<KeyValue>,
    #[prost(string, repeated, tag = "3")]
    pub warnings: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReleaseSessionRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(bool, tag = "4")]
    pub allow_reconnect: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReleaseSessionResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "2")]
    pub server_side_session_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct CloneSessionRequest {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, optional, tag = "5")]
    pub client_observed_server_side_session_id: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<UserContext>,
    #[prost(string, optional, tag = "4")]
    pub new_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct CloneSessionResponse {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(string, tag = "2")]
    pub server_side_session_id: String,
    #[prost(string, tag = "3")]
    pub new_session_id: String,
    #[prost(string, tag = "4")]
    pub new_server_side_session_id: String,
}
