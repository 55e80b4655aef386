//! Whose fault a failed call is.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;

use crate::Response;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Waiting may help.
    Unavailable,
    /// The login is good, but may not do this.
    Denied,
    Misconfigured,
    /// The store will never take this key.
    BadKey,
    TooLarge,
    NoSuchKey,
    /// Only of a request that was made on the condition that the key is free.
    KeyIsTaken,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct BucketError {
    pub fault: Fault,
    pub reason: Reason,
    pub retry_after: Option<Duration>,
    /// The answer does not rule out that the object itself was the cause.
    pub is_unexplained: bool,
    /// The store says that the bucket is in this other region.
    pub(crate) region: Option<String>,
}

impl BucketError {
    pub(crate) fn new(fault: Fault, reason: impl Display) -> Self {
        Self {
            fault,
            reason: Reason::new(reason),
            retry_after: None,
            is_unexplained: false,
            region: None,
        }
    }

    /// `call` is such as `S3 answered PutObject`, and `advice` brings its own punctuation.
    pub(crate) fn refusal(
        fault: Fault,
        call: &str,
        response: &Response,
        code: &str,
        advice: &str,
    ) -> Self {
        let answer = format!("HTTP {} {code:.64}", response.status.as_u16());
        Self {
            retry_after: response.retry_after(),
            ..Self::new(fault, format!("{call} with {}{advice}", answer.trim()))
        }
    }
}

/// Only the innermost cause is used. The kinds of `object_store` confuse a 409 with a 412 and a
/// missing bucket with a missing key, and its messages quote URLs and bodies.
impl From<object_store::Error> for BucketError {
    fn from(error: object_store::Error) -> Self {
        let mut cause: &(dyn Error + 'static) = &error;
        while let Some(inner) = cause.source() {
            cause = inner;
        }
        let ours = cause.downcast_ref::<Self>().cloned();
        ours.unwrap_or_else(|| Self::new(Fault::Unavailable, format!("a call failed: {cause}")))
    }
}

/// For a write of many records, where no single one is to blame.
impl From<BucketError> for WriteError {
    fn from(error: BucketError) -> Self {
        match error.fault {
            Fault::Unavailable => Self::Unavailable(error.reason),
            _ => Self::Misconfigured(error.reason),
        }
    }
}
