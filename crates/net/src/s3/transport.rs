//! Signs and sends the requests of `object_store`, and hands it only answers that are truly a success.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{CONTENT_LENGTH, ETAG, IF_NONE_MATCH};
use http::{HeaderValue, Request, StatusCode};
use http_body_util::BodyExt;
use nats_sink_model::record::Reason;
use nats_sink_model::sink::async_trait;
use object_store::aws::{AwsAuthorizer, AwsCredential};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use serde::{Deserialize, Serialize};

use super::error::{self, Refusal};
use crate::aws::Aws;
use crate::bucket::{self, BucketError, Fault, ReadLimit};
use crate::{Client, Response};

/// Room for a page of a thousand keys of the greatest length, escaped.
const LONGEST_XML_BYTES: usize = 8 << 20;
/// A 409 means that another write of the key was under way, which is soon over.
const CONFLICT_WAITS_MS: [u64; 4] = [20, 80, 250, 750];

#[derive(Clone, Debug)]
pub(super) struct Transport {
    pub aws: Arc<Aws>,
    pub client: Arc<Client>,
    pub region: String,
    pub sends_checksums: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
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
    fn of(request: &Request<Bytes>) -> Self {
        match (request.method().as_str(), request.uri().query()) {
            ("PUT", _) if request.headers().contains_key("x-amz-copy-source") => Self::CopyObject,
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
            (Self::GetObject, 200) => !error::is_no_object(response),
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

impl Transport {
    /// Adds the headers for which `object_store` has no option, and then the signature.
    async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, Reason> {
        let (operation, body) = (Operation::of(&request), request.body().clone());
        let mut request: HttpRequest = request.map(Into::into);
        if operation == Operation::CompleteMultipartUpload {
            let any = HeaderValue::from_static("*");
            request.headers_mut().insert(IF_NONE_MATCH, any);
        }
        // A bucket with Object Lock needs a checksum. Stores know the one that AWS's tools send.
        if operation == Operation::PutObject && self.sends_checksums {
            let mut crc = flate2::Crc::new();
            crc.update(&body);
            let checksum = BASE64_STANDARD.encode(crc.sum().to_be_bytes());
            let value = HeaderValue::try_from(checksum).map_err(Reason::new)?;
            request.headers_mut().insert("x-amz-checksum-crc32", value);
        }
        let found = self.aws.credential(&self.region).await?;
        let credential = AwsCredential {
            key_id: found.access_key_id.clone(),
            secret_key: found.secret_access_key.clone(),
            token: found.session_token.clone(),
        };
        AwsAuthorizer::new(&credential, "s3", &self.region)
            .try_authorize(&mut request, None)
            .map_err(|error| format!("cannot sign the request: {error}"))?;
        Ok(request.map(|_| body))
    }

    async fn send(&self, request: Request<Bytes>) -> Result<HttpResponse, BucketError> {
        let request = self.sign(request).await;
        let request = request.map_err(|reason| BucketError::new(Fault::Misconfigured, reason))?;
        let operation = Operation::of(&request);
        let is_conditional = request.headers().contains_key(IF_NONE_MATCH);
        let limit = request.extensions().get::<ReadLimit>();
        let limit = limit.map_or(0, |limit| limit.0).max(LONGEST_XML_BYTES);
        let unavailable = |reason| BucketError::new(Fault::Unavailable, reason);
        let mut waits = CONFLICT_WAITS_MS.into_iter();
        loop {
            let response = self.client.send_reading(&request, limit).await;
            let response = response.map_err(unavailable)?;
            if let Some(body) = operation.success(&response) {
                return Ok(pass_on(&response, body));
            }
            match (response.status, &response.body) {
                (StatusCode::OK, Err(reason)) => return Err(unavailable(reason.clone())),
                (StatusCode::PRECONDITION_FAILED, _) if is_conditional => {
                    return Err(BucketError::new(Fault::KeyIsTaken, "the key is taken"));
                }
                (StatusCode::CONFLICT, _) if let Some(wait) = waits.next() => {
                    tokio::time::sleep(Duration::from_millis(wait)).await;
                }
                _ => {
                    let refusal = Refusal::of(&response);
                    if refusal.is_about_credentials() {
                        self.aws.doubt_credentials();
                    }
                    return Err(refusal.into_error(operation, &response, &self.region));
                }
            }
        }
    }
}

/// `object_store` fails on a header that is not ASCII, and without a length or an ETag.
fn pass_on(response: &Response, body: Bytes) -> HttpResponse {
    let length = body.len();
    let mut answer = HttpResponse::new(body.into());
    let headers = answer.headers_mut();
    headers.insert(ETAG, HeaderValue::from_static(""));
    for (name, value) in &response.headers {
        if value.to_str().is_ok() {
            headers.insert(name, value.clone());
        }
    }
    headers.insert(CONTENT_LENGTH, length.into());
    answer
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

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        // The body is one piece, so this copies nothing.
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let answer = self.send(request).await;
        answer.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &object_store::ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
