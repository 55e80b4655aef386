//! Sends the requests of `object_store`, and hands it only answers that are truly a success.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED};
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use nats_sink_model::sink::async_trait;
use object_store::RetryConfig;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::{BucketError, Fault, ReadLimit};
use crate::{Client, Response};

/// Room for a page of a thousand keys of the greatest length, escaped.
const LONGEST_XML_BYTES: usize = 8 << 20;
/// Together they outlast the second for which Google Cloud Storage holds a key after a write.
const CONTENTION_WAITS_MS: [u64; 4] = [20, 80, 250, 750];

/// What differs between services on the wire.
#[async_trait]
pub(crate) trait Protocol: Debug + Send + Sync {
    async fn sign(&self, request: Request<Bytes>) -> Result<Request<Bytes>, BucketError>;

    /// An error must quote neither a URL nor a body, which may hold a credential.
    fn judge(&self, signed: &Request<Bytes>, response: &Response) -> Verdict;
}

pub(crate) enum Verdict {
    /// With the body to pass on.
    Success(Bytes),
    /// Another write of the key was under way, which is soon over.
    Contended(BucketError),
    Failure(BucketError),
}

#[derive(Clone, Debug)]
pub(crate) struct Transport {
    pub client: Arc<Client>,
    pub protocol: Arc<dyn Protocol>,
}

/// Retries are the engine's, which knows about outages.
pub(crate) fn no_retries() -> RetryConfig {
    RetryConfig {
        max_retries: 0,
        ..RetryConfig::default()
    }
}

impl Transport {
    pub async fn send(&self, request: Request<Bytes>) -> Result<(Response, Bytes), BucketError> {
        let limit = request.extensions().get::<ReadLimit>();
        let limit = limit.map_or(0, |limit| limit.0).max(LONGEST_XML_BYTES);
        let request = self.protocol.sign(request).await?;
        let unavailable = |reason| BucketError::new(Fault::Unavailable, reason);
        let mut waits = CONTENTION_WAITS_MS.into_iter();
        loop {
            let response = self.client.send_reading(&request, limit).await;
            let response = response.map_err(unavailable)?;
            if let (true, Err(reason)) = (response.status.is_success(), &response.body) {
                return Err(unavailable(reason.clone()));
            }
            match self.protocol.judge(&request, &response) {
                Verdict::Success(body) => return Ok((response, body)),
                Verdict::Contended(_) if let Some(wait) = waits.next() => {
                    tokio::time::sleep(Duration::from_millis(wait)).await;
                }
                Verdict::Contended(error) | Verdict::Failure(error) => return Err(error),
            }
        }
    }
}

/// `object_store` fails on a header that is not ASCII, and without a length, an ETag or a date.
fn pass_on(response: &Response, body: Bytes) -> HttpResponse {
    let length = body.len();
    let mut answer = HttpResponse::new(body.into());
    *answer.status_mut() = response.status;
    let headers = answer.headers_mut();
    let epoch = HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT");
    headers.insert(LAST_MODIFIED, epoch);
    headers.insert(ETAG, HeaderValue::from_static(""));
    for (name, value) in &response.headers {
        if value.to_str().is_ok() {
            headers.insert(name, value.clone());
        }
    }
    headers.insert(CONTENT_LENGTH, length.into());
    answer
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (head, body) = request.into_parts();
        // The body is one piece, so this copies nothing.
        let request = Request::from_parts(head, body.collect().await?.to_bytes());
        let answer = self.send(request).await;
        let answer = answer.map(|(response, body)| pass_on(&response, body));
        answer.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))
    }
}

impl HttpConnector for Transport {
    fn connect(&self, _: &object_store::ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
