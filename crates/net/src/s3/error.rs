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
    /// The store will never take this key.
    BadKey,
    TooLarge,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct S3Error {
    pub fault: S3Fault,
    pub reason: Reason,
    pub retry_after: Option<Duration>,
    /// The answer does not rule out that the object itself was the cause.
    pub is_unexplained: bool,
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

pub(super) fn refuses_credentials(response: &Response) -> bool {
    response.status.is_client_error() && is_about_credentials(&Complaint::of(response).code)
}

fn is_about_credentials(code: &str) -> bool {
    matches!(
        code,
        "ExpiredToken"
            | "InvalidAccessKeyId"
            | "InvalidToken"
            | "InvalidTokenId"
            | "SignatureDoesNotMatch"
            | "TokenRefreshRequired"
    )
}

/// True for a page or an error where an object should be. No object of ours is markup.
pub(super) fn is_no_object(response: &Response) -> bool {
    let body = response.body.as_deref().unwrap_or_default();
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let kind = response.header("content-type").unwrap_or_default();
    let is_markup = text.trim_ascii_start().starts_with(b"<") || kind.starts_with("text/html");
    // A bucket may hold the pages of others, which only the store itself serves with both of these.
    let is_from_the_store =
        (["etag", "x-amz-request-id"].iter()).all(|name| response.headers.contains_key(*name));
    is_markup && !(is_from_the_store && Complaint::of(response).code.is_empty())
}

/// True if the answer says nothing, as that to a put or a delete that worked does.
pub(super) fn is_blank(response: &Response) -> bool {
    (response.body.as_ref()).is_ok_and(|body| body.trim_ascii().is_empty())
}

impl S3Error {
    pub(super) fn unavailable(reason: impl Display) -> Self {
        Self {
            fault: S3Fault::Unavailable,
            reason: Reason::new(reason),
            retry_after: None,
            is_unexplained: false,
        }
    }

    pub(super) fn misconfigured(reason: impl Display) -> Self {
        Self {
            fault: S3Fault::Misconfigured,
            ..Self::unavailable(reason)
        }
    }

    pub(super) fn of(operation: &str, response: &Response) -> Self {
        let (status, code) = (response.status.as_u16(), Complaint::of(response).code);
        let explained = explanation(status, &code);
        let (fault, advice) = explained.unwrap_or(match (status, code.as_str()) {
            (500, _) => (S3Fault::Unavailable, ""),
            (403, "AccessDenied" | "") => (S3Fault::Denied, "; check the account's permissions"),
            _ => (S3Fault::Misconfigured, ""),
        });
        let answer = format!("HTTP {status} {code:.64}");
        Self {
            fault,
            reason: format!("S3 answered {operation} with {}{advice}", answer.trim()).into(),
            retry_after: response.retry_after(),
            is_unexplained: explained.is_none(),
        }
    }
}

/// The fault and the advice, where the answer shows the cause.
fn explanation(status: u16, code: &str) -> Option<(S3Fault, &'static str)> {
    use S3Fault::{BadKey, Denied, Misconfigured, TooLarge, Unavailable};
    Some(match (status, code) {
        (200..300, "") => (
            Unavailable,
            ", but not as a store would; check the endpoint, and any proxy before it",
        ),
        (200..300, _) => (Unavailable, ""),
        (_, "KeyTooLongError" | "XMinioInvalidObjectName") => (BadKey, ""),
        (_, "EntityTooLarge") | (413, _) => (TooLarge, ""),
        (_, "RequestTimeout" | "SlowDown" | "IncompleteBody" | "BadDigest")
        | (_, "KMS.ThrottlingException")
        | (408 | 409 | 425 | 429 | 502.., _) => (Unavailable, ""),
        (_, "NoSuchBucket") => (Misconfigured, "; create the bucket, or correct its name"),
        (_, "RequestTimeTooSkewed") => (Misconfigured, "; set this machine's clock"),
        _ if status == 401 || is_about_credentials(code) => {
            (Misconfigured, "; check the credentials")
        }
        _ if code.to_lowercase().starts_with("kms") => (
            Misconfigured,
            "; check kms_key_id, and the right to use that key",
        ),
        (403, "InvalidObjectState") => (Denied, "; the object is in cold storage"),
        (501, _) => (
            Misconfigured,
            "; the store lacks something that was asked for, such as conditional writes or \
             server-side encryption",
        ),
        (300..400, _) => (Misconfigured, "; check the endpoint and the region"),
        _ => return None,
    })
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
