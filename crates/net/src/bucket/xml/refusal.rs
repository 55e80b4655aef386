//! What the refusals of S3 and Google Cloud Storage mean.

use serde::Deserialize;

use super::Operation;
use crate::Response;
use crate::bucket::{BucketError, Fault};

/// The store's own message is left out, because it may quote a key or a credential.
#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Refusal {
    #[serde(default)]
    code: String,
    region: Option<String>,
}

impl Refusal {
    pub fn of(response: &Response) -> Self {
        let body = response.body.as_deref().unwrap_or_default();
        quick_xml::de::from_reader(body).unwrap_or_default()
    }

    pub fn is_about_credentials(&self) -> bool {
        matches!(
            self.code.as_str(),
            "ExpiredToken"
                | "InvalidAccessKeyId"
                | "InvalidToken"
                | "InvalidTokenId"
                | "SignatureDoesNotMatch"
                | "TokenRefreshRequired"
        )
    }

    pub fn into_error(
        self,
        service: &str,
        operation: Operation,
        response: &Response,
    ) -> BucketError {
        let (status, code) = (response.status.as_u16(), self.code.as_str());
        let explained = self.explanation(status);
        let (fault, advice) = explained.unwrap_or(match (status, code) {
            (500, _) => (Fault::Unavailable, ""),
            (403, "AccessDenied" | "") => (Fault::Denied, "; check the account's permissions"),
            _ => (Fault::Misconfigured, ""),
        });
        let call = format!("{service} answered {operation:?}");
        BucketError {
            is_unexplained: explained.is_none(),
            ..BucketError::refusal(fault, &call, response, code, advice)
        }
    }

    /// No `Location` is ever followed.
    pub fn named_region(self, response: &Response) -> Option<String> {
        let named = response.header("x-amz-bucket-region").map(str::to_owned);
        let region = named.or(self.region).filter(|region| !region.is_empty())?;
        let is_label = region
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
        (is_label && matches!(response.status.as_u16(), 301 | 307 | 400)).then_some(region)
    }

    /// The fault and the advice, where the answer shows the cause.
    fn explanation(&self, status: u16) -> Option<(Fault, &'static str)> {
        use Fault::{BadKey, Denied, Misconfigured, NoSuchKey, TooLarge, Unavailable};
        Some(match (status, self.code.as_str()) {
            (200..300, "") => (
                Unavailable,
                ", but not as a store would; check the endpoint, and any proxy before it",
            ),
            (200..300, _) => (Unavailable, ""),
            (404, "NoSuchKey") => (NoSuchKey, ""),
            (_, "KeyTooLongError" | "InvalidObjectName" | "XMinioInvalidObjectName") => {
                (BadKey, "")
            }
            (_, "EntityTooLarge") | (413, _) => (TooLarge, ""),
            (_, "RequestTimeout" | "SlowDown" | "IncompleteBody" | "BadDigest")
            | (_, "KMS.ThrottlingException" | "NoSuchUpload")
            | (408 | 409 | 425 | 429 | 502.., _) => (Unavailable, ""),
            (_, "NoSuchBucket") => (Misconfigured, "; create the bucket, or correct its name"),
            (_, "RequestTimeTooSkewed") => (Misconfigured, "; set this machine's clock"),
            _ if status == 401 || self.is_about_credentials() => {
                (Misconfigured, "; check the credentials")
            }
            (_, code) if code.to_lowercase().starts_with("kms") => (
                Misconfigured,
                "; check kms_key_id, and the right to use that key",
            ),
            (_, "UserProjectAccountProblem" | "UserProjectMissing" | "AccountProblem") => {
                (Misconfigured, "; check the project's billing")
            }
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
}

/// True for a page or an error where an object should be. No object of ours is markup.
pub(super) fn is_no_object(response: &Response) -> bool {
    let body = response.body.as_deref().unwrap_or_default();
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let kind = response.header("content-type").unwrap_or_default();
    let is_markup = text.trim_ascii_start().starts_with(b"<") || kind.starts_with("text/html");
    // A bucket may hold the pages of others, which only the store itself serves with both of these.
    let has = |name| response.headers.contains_key(name);
    let is_from_the_store = has("etag") && (has("x-amz-request-id") || has("x-goog-generation"));
    is_markup && !(is_from_the_store && Refusal::of(response).code.is_empty())
}
