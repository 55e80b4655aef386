//! What both versions of the protocol provide, and the class of each error.

use std::error::Error;

use bytes::Bytes;
use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_model::sink::{WriteError, async_trait};
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Code, Status};

/// Well over the highest `max_value_bytes`, because serializing makes a value grow.
const LARGEST_REPLY_BYTES: usize = 128 << 20;

/// A connection to one cache. Keys and values are serialized.
#[async_trait]
pub(super) trait Link: Send + Sync {
    async fn put(&self, put: Put) -> Result<(), Status>;

    /// False if the key is taken.
    async fn put_if_absent(&self, put: Put) -> Result<bool, Status>;

    async fn get(&self, key: Bytes) -> Result<Option<Bytes>, Status>;

    fn is_open(&self) -> bool {
        true
    }
}

#[derive(Clone)]
pub(super) struct Put {
    pub key: Bytes,
    pub value: Bytes,
    /// Zero leaves the expiry to the cache's own configuration.
    pub ttl_ms: i64,
}

/// `OptionalValue` of both versions.
#[derive(prost::Message)]
pub(super) struct OptionalValue {
    #[prost(bool, tag = "1")]
    present: bool,
    #[prost(bytes = "bytes", tag = "2")]
    value: Bytes,
}

impl From<OptionalValue> for Option<Bytes> {
    fn from(optional: OptionalValue) -> Self {
        optional.present.then_some(optional.value)
    }
}

pub(super) async fn client(channel: &Channel) -> Result<Grpc<Channel>, Status> {
    let mut client = Grpc::new(channel.clone()).max_decoding_message_size(LARGEST_REPLY_BYTES);
    let ready = client.ready().await;
    ready.map_err(|cause| unavailable(&cause))?;
    Ok(client)
}

/// Names the innermost cause: the outer ones say only "transport error".
pub(super) fn unavailable(mut error: &dyn Error) -> Status {
    while let Some(cause) = error.source() {
        error = cause;
    }
    Status::unavailable(error.to_string())
}

/// For the failure of a put or a get, where the server's words may quote the value.
pub(super) fn without_quotes(status: &Status) -> Status {
    if status.source().is_some() {
        return unavailable(status);
    }
    let mut words = status
        .message()
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let class = words.next().filter(|word| word.ends_with("Exception"));
    Status::new(
        status.code(),
        class.unwrap_or("the proxy's log has the cause"),
    )
}

/// No status proves that a value is at fault, but a trigger or a cache store may refuse just one.
pub(super) fn error_of_put(status: &Status) -> WriteError {
    let error = error_of(status);
    match status.code() {
        Code::Unavailable
        | Code::DeadlineExceeded
        | Code::Cancelled
        | Code::Unauthenticated
        | Code::PermissionDenied
        | Code::NotFound
        | Code::Unimplemented => error,
        _ => {
            WriteError::SuspectWithin(Rejection::new(ErrorType::PermanentSink, Reason::new(error)))
        }
    }
}

pub(super) fn error_of(status: &Status) -> WriteError {
    let (code, message) = (status.code(), status.message());
    let text = format!("a request to Coherence failed with {code:?}: {message}");
    let advised = |advice| WriteError::Misconfigured(format!("{text}; {advice}").into());
    match code {
        Code::Unauthenticated | Code::PermissionDenied => advised("the sink has no login"),
        Code::NotFound | Code::InvalidArgument | Code::FailedPrecondition => {
            advised("check scope and cache_name")
        }
        Code::Unimplemented => advised("check that address is the port of a gRPC proxy"),
        Code::ResourceExhausted => {
            advised("check that the proxy takes messages as large as max_value_bytes")
        }
        _ => WriteError::Unavailable(text.into()),
    }
}
