//! The fields of version 1's messages that we use. A `oneof` is written as optional fields, which
//! is the same on the wire.

use bytes::Bytes;
use prost::Message;
use tonic::Status;

#[derive(Message)]
pub(super) struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

impl Any {
    pub fn pack(type_name: &str, message: &impl Message) -> Self {
        Self {
            type_url: format!("type.googleapis.com/{type_name}"),
            value: message.encode_to_vec().into(),
        }
    }

    /// A message that is missing or of another type would decode as empty, which means "stored".
    pub fn unpack<M: Message + Default>(any: Option<Self>, type_name: &str) -> Result<M, Status> {
        let any = any.filter(|any| any.type_url.rsplit('/').next() == Some(type_name));
        let message = any.and_then(|any| M::decode(any.value).ok());
        message.ok_or_else(|| Status::internal(format!("the answer holds no {type_name}")))
    }
}

#[derive(Message)]
pub(super) struct ProxyRequest {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(message, optional, tag = "3")]
    pub init: Option<InitRequest>,
    #[prost(message, optional, tag = "4")]
    pub message: Option<Any>,
}

#[derive(Message)]
pub(super) struct InitRequest {
    #[prost(string, tag = "2")]
    pub scope: String,
    #[prost(string, tag = "3")]
    pub format: String,
    #[prost(string, tag = "4")]
    pub protocol: String,
    #[prost(int32, tag = "5")]
    pub protocol_version: i32,
    #[prost(int32, tag = "6")]
    pub supported_protocol_version: i32,
    #[prost(int64, optional, tag = "7")]
    pub heartbeat: Option<i64>,
}

#[derive(Message)]
pub(super) struct ProxyResponse {
    #[prost(int64, tag = "1")]
    pub id: i64,
    #[prost(message, optional, tag = "4")]
    pub init: Option<()>,
    #[prost(message, optional, tag = "5")]
    pub message: Option<Any>,
    #[prost(message, optional, tag = "6")]
    pub error: Option<ErrorMessage>,
    #[prost(message, optional, tag = "7")]
    pub complete: Option<()>,
}

#[derive(Message)]
pub(super) struct ErrorMessage {
    #[prost(string, tag = "1")]
    pub message: String,
}

/// `NamedCacheRequestType`.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    EnsureCache = 1,
    Get = 10,
    Put = 17,
    PutIfAbsent = 19,
}

#[derive(Message)]
pub(super) struct NamedCacheRequest {
    #[prost(int32, tag = "1")]
    pub operation: i32,
    #[prost(int32, optional, tag = "2")]
    pub cache_id: Option<i32>,
    #[prost(message, optional, tag = "3")]
    pub message: Option<Any>,
}

#[derive(Message)]
pub(super) struct NamedCacheResponse {
    #[prost(int32, tag = "1")]
    pub cache_id: i32,
    #[prost(message, optional, tag = "3")]
    pub message: Option<Any>,
}

#[derive(Message)]
pub(super) struct EnsureCacheRequest {
    #[prost(string, tag = "1")]
    pub cache: String,
}

#[derive(Message)]
pub(super) struct PutRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
    #[prost(int64, optional, tag = "3")]
    pub ttl: Option<i64>,
}
