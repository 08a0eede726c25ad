//! The envelope of a remote call.

use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CallHeader {
    /// The call's id. It is negative for a message that is not a call, such as a ping.
    #[prost(sint32, required, tag = "3")]
    pub call_id: i32,
    #[prost(bytes = "vec", required, tag = "4")]
    pub client_id: Vec<u8>,
    #[prost(sint32, optional, tag = "5")]
    pub retry_count: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MethodHeader {
    #[prost(string, required, tag = "1")]
    pub method: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ConnectionContext {
    #[prost(message, optional, tag = "2")]
    pub user: Option<UserInformation>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct UserInformation {
    #[prost(string, optional, tag = "1")]
    pub effective_user: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct ReplyHeader {
    #[prost(uint32, required, tag = "1")]
    pub call_id: u32,
    #[prost(int32, required, tag = "2")]
    pub status: i32,
    #[prost(uint32, required, tag = "3")]
    pub version: u32,
    #[prost(string, optional, tag = "4")]
    pub exception_class: Option<String>,
    #[prost(string, optional, tag = "5")]
    pub error_message: Option<String>,
    #[prost(int32, optional, tag = "6")]
    pub error_code: Option<i32>,
    #[prost(bytes = "vec", required, tag = "7")]
    pub client_id: Vec<u8>,
    #[prost(sint32, optional, tag = "8")]
    pub retry_count: Option<i32>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct SaslMessage {
    #[prost(int32, required, tag = "2")]
    pub state: i32,
}
