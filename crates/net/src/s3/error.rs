//! Whose fault a failed call is.

use std::fmt::Display;
use std::time::Duration;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;
use serde::Deserialize;

use crate::Response;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum S3Fault {
    /// Waiting may help.
    Unavailable,
    /// The login is good, but may not do this.
    Denied,
    Misconfigured,
    /// The store will never take this key or this body.
    BadObject,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct S3Error {
    pub fault: S3Fault,
    pub reason: Reason,
    pub retry_after: Option<Duration>,
}

/// The store's own message is left out, because it may quote a key or a credential.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Complaint {
    #[serde(default)]
    code: String,
    pub region: Option<String>,
}

impl Complaint {
    pub fn of(response: &Response) -> Self {
        let body = response.body.as_deref().unwrap_or_default();
        quick_xml::de::from_reader(body).unwrap_or_default()
    }
}

pub(super) fn is_missing_key(response: &Response) -> bool {
    Complaint::of(response).code == "NoSuchKey"
}

impl S3Error {
    pub(super) fn unavailable(reason: impl Display) -> Self {
        Self {
            fault: S3Fault::Unavailable,
            reason: Reason::new(reason),
            retry_after: None,
        }
    }

    pub(super) fn misconfigured(reason: impl Display) -> Self {
        Self {
            fault: S3Fault::Misconfigured,
            ..Self::unavailable(reason)
        }
    }

    pub(super) fn of(operation: &str, response: &Response) -> Self {
        use S3Fault::{BadObject, Denied, Misconfigured, Unavailable};
        let (status, code) = (response.status.as_u16(), Complaint::of(response).code);
        let (fault, advice) = match (status, code.as_str()) {
            (_, "KeyTooLongError" | "EntityTooLarge" | "XMinioInvalidObjectName") | (413, _) => {
                (BadObject, "")
            }
            (_, "RequestTimeout" | "SlowDown" | "IncompleteBody" | "BadDigest") => {
                (Unavailable, "")
            }
            (_, "NoSuchBucket") => (Misconfigured, "; create the bucket, or correct its name"),
            (_, "RequestTimeTooSkewed") => (Misconfigured, "; set this machine's clock"),
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "ExpiredToken") => {
                (Misconfigured, "; check the credentials")
            }
            (403, "AccessDenied" | "") => (Denied, "; check the account's permissions"),
            (403, "InvalidObjectState") => (Denied, "; the object is in cold storage"),
            (501, _) => (
                Misconfigured,
                "; the store lacks something that was asked for, such as conditional writes or \
                 server-side encryption",
            ),
            (300..400, _) => (Misconfigured, "; check the endpoint and the region"),
            (408 | 409 | 425 | 429 | 500.., _) => (Unavailable, ""),
            _ => (Misconfigured, ""),
        };
        let answer = format!("HTTP {status} {code:.64}");
        Self {
            fault,
            reason: format!("S3 answered {operation} with {}{advice}", answer.trim()).into(),
            retry_after: response.retry_after(),
        }
    }
}

/// For a write of many records, where no single one is to blame.
impl From<S3Error> for WriteError {
    fn from(error: S3Error) -> Self {
        match error.fault {
            S3Fault::Unavailable => Self::Unavailable(error.reason),
            _ => Self::Misconfigured(error.reason),
        }
    }
}
