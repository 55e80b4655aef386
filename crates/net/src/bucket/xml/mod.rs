//! The answers of S3's XML API, which Google Cloud Storage gives too.

mod refusal;

use bytes::Bytes;
use http::{Request, StatusCode};
use serde::{Deserialize, Serialize};

use super::transport::Verdict;
use super::{BucketError, Fault};
use crate::{Response, bucket};
pub(crate) use refusal::Refusal;

/// `service` is the name for errors. A 412 shows a taken key only if the request `is_conditional`.
pub(crate) fn judge(
    service: &str,
    request: &Request<Bytes>,
    is_conditional: bool,
    response: &Response,
) -> Verdict {
    let operation = Operation::of(request);
    if let Some(body) = operation.success(response) {
        return Verdict::Success(body);
    }
    let error = || Refusal::of(response).into_error(service, operation, response);
    match response.status {
        StatusCode::PRECONDITION_FAILED if is_conditional => {
            Verdict::Failure(BucketError::new(Fault::KeyIsTaken, "the key is taken"))
        }
        StatusCode::CONFLICT => Verdict::Contended(error()),
        _ => Verdict::Failure(error()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    PutObject,
    GetObject,
    CopyObject,
    DeleteObject,
    ListObjectsV2,
    CreateMultipartUpload,
    UploadPart,
    CompleteMultipartUpload,
    AbortMultipartUpload,
}

impl Operation {
    pub fn of(request: &Request<Bytes>) -> Self {
        let has = |name: &str| request.headers().contains_key(name);
        match (request.method().as_str(), request.uri().query()) {
            ("PUT", _) if has("x-amz-copy-source") || has("x-goog-copy-source") => Self::CopyObject,
            ("PUT", None) => Self::PutObject,
            ("PUT", Some(_)) => Self::UploadPart,
            ("POST", Some("uploads=")) => Self::CreateMultipartUpload,
            ("POST", _) => Self::CompleteMultipartUpload,
            ("DELETE", None) => Self::DeleteObject,
            ("DELETE", Some(_)) => Self::AbortMultipartUpload,
            (_, None) => Self::GetObject,
            (_, Some(_)) => Self::ListObjectsV2,
        }
    }

    /// The body to pass on, if the call succeeded. S3 may send its status before it fails, and a
    /// proxy or a web server says 200 to anything.
    fn success(self, response: &Response) -> Option<Bytes> {
        let body = response.body.as_ref().ok()?;
        let holds = |end_tag: &str| String::from_utf8_lossy(body).contains(end_tag);
        let is_success = match (self, response.status.as_u16()) {
            (Self::ListObjectsV2, 200) => return Page::without_foreign_keys(body),
            (Self::GetObject, 200) => !refusal::is_no_object(response),
            (Self::GetObject, 206) => true,
            (Self::CopyObject, 200) => holds("</CopyObjectResult>"),
            (Self::CreateMultipartUpload, 200) => holds("</UploadId>"),
            (Self::CompleteMultipartUpload, 200) => holds("</CompleteMultipartUploadResult>"),
            (Self::PutObject | Self::UploadPart, 200 | 201 | 204)
            | (Self::DeleteObject | Self::AbortMultipartUpload, 200..300) => {
                body.trim_ascii().is_empty()
            }
            _ => false,
        };
        is_success.then(|| body.clone())
    }
}

/// `object_store` takes any markup for an empty list, fails a whole list for one key that is no
/// `Path`, and renames a key that ends in a slash. No key of ours is of those kinds.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Listed>,
    is_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_continuation_token: Option<String>,
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    key: String,
    size: u64,
    last_modified: String,
}

impl Page {
    fn without_foreign_keys(xml: &[u8]) -> Option<Bytes> {
        let mut page: Self = quick_xml::de::from_reader(xml).ok()?;
        let token = page.next_continuation_token.take();
        if page.is_truncated {
            page.next_continuation_token = Some(token?);
        }
        let is_nameable = |object: &Listed| bucket::path(&object.key).is_ok();
        page.contents.retain(is_nameable);
        quick_xml::se::to_string(&page).ok().map(Bytes::from)
    }
}
