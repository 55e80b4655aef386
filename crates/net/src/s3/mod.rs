//! The calls to an S3 bucket that our sinks need.

mod address;
mod error;
#[cfg(test)]
mod tests;

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{ETAG, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use nats_sink_model::record::Reason;
use serde::Deserialize;

use crate::aws::{Aws, AwsCredentials};
use crate::{Client, ClientOptions, Response};
use address::{Address, key_path, list_query};
pub use error::{S3Error, S3Fault};

/// Room for a page of a thousand keys of the greatest length, escaped.
const LONGEST_XML_BYTES: usize = 8 << 20;
const USUAL_PAGE_KEYS: usize = 1000;
/// Two would do, but another worker may remove the probe between them.
const MOST_PROBES: usize = 4;
/// A 409 means that another write of the key was under way, which is soon over.
const CONFLICT_WAITS_MS: [u64; 4] = [20, 80, 250, 750];

#[derive(Clone, Debug)]
pub struct BucketSettings {
    pub name: String,
    /// Without one: that of the AWS environment, or else AWS itself.
    pub endpoint_url: Option<String>,
    /// Without one: that of the AWS environment, or else the one that the store names.
    pub region: Option<String>,
    pub credentials: AwsCredentials,
    /// For each request.
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Always,
    IfAbsent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Put {
    Stored,
    /// Nothing was written now. An earlier attempt whose answer was lost may be the cause.
    ConditionFailed,
}

#[derive(Clone)]
pub struct Object {
    pub headers: HeaderMap,
    /// [`Bucket::head`] may leave it empty.
    pub body: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Listed {
    pub key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<Listed>,
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

/// Repeats a request only after a 409 or a change of region. Other retries are the caller's.
#[derive(Debug)]
pub struct Bucket {
    aws: Aws,
    client: Client,
    address: RwLock<Arc<Address>>,
    sends_checksums: bool,
}

impl Bucket {
    /// Does not touch the store.
    pub fn new(settings: BucketSettings) -> Result<Self, Reason> {
        let aws = Aws::new(&settings.credentials)?;
        let endpoint = match settings.endpoint_url {
            Some(url) => Some(url),
            None => aws.endpoint_url("s3")?,
        };
        let region = settings.region.or_else(|| aws.region());
        let region = region.as_deref().unwrap_or("us-east-1");
        let address = Address::new(settings.name, endpoint, region)?;
        let checksums = aws.setting("request_checksum_calculation");
        Ok(Self {
            client: Client::new(ClientOptions {
                timeout: settings.timeout,
                max_response_bytes: LONGEST_XML_BYTES,
                trust: aws.trust(),
            }),
            address: RwLock::new(Arc::new(address)),
            sends_checksums: !checksums.is_some_and(|c| c.eq_ignore_ascii_case("when_required")),
            aws,
        })
    }

    /// Ends a request before its timeout, once no byte has moved for this long.
    #[must_use]
    pub fn giving_up_after_silence(mut self, limit: Duration) -> Self {
        self.client.give_up_after_silence(limit);
        self
    }

    /// `headers` are such as `content-type` and `x-amz-meta-*`.
    pub async fn put(
        &self,
        key: &str,
        body: Bytes,
        mut headers: HeaderMap,
        condition: Condition,
    ) -> Result<Put, S3Error> {
        let value = |text: &str| HeaderValue::from_str(text).map_err(S3Error::unavailable);
        if condition == Condition::IfAbsent {
            headers.insert(IF_NONE_MATCH, value("*")?);
        }
        // A bucket with Object Lock refuses a put that has no checksum.
        if self.sends_checksums {
            let mut crc = flate2::Crc::new();
            crc.update(&body);
            let checksum = BASE64_STANDARD.encode(crc.sum().to_be_bytes());
            headers.insert("x-amz-checksum-crc32", value(&checksum)?);
        }
        let (path, mut waits) = (key_path(key), CONFLICT_WAITS_MS.into_iter());
        loop {
            let response = (self.call(Method::PUT, &path, &headers, &body, 0)).await?;
            match (response.status.as_u16(), condition) {
                (200 | 201 | 204, _) if self.confirms(&response, key, &body).await? => {
                    return Ok(Put::Stored);
                }
                (412, Condition::IfAbsent) => return Ok(Put::ConditionFailed),
                (409, _) if let Some(wait) = waits.next() => {
                    tokio::time::sleep(Duration::from_millis(wait)).await;
                }
                _ => return Err(S3Error::of("PutObject", &response)),
            }
        }
    }

    /// S3 may send its status before it fails, and a proxy or a web server says 200 to anything.
    async fn confirms(&self, answer: &Response, key: &str, body: &Bytes) -> Result<bool, S3Error> {
        if !error::is_blank(answer) {
            return Ok(false);
        }
        // Every store names the object's ETag, but a proxy may drop that header.
        if answer.headers.contains_key(ETAG) {
            return Ok(true);
        }
        let found = Box::pin(self.get(key, body.len())).await?;
        Ok(found.is_some_and(|object| object.body == *body))
    }

    /// `None` if there is no such object. One over both `max_bytes` and 8 MiB is an error.
    pub async fn get(&self, key: &str, max_bytes: usize) -> Result<Option<Object>, S3Error> {
        let response = self.ask(Method::GET, &key_path(key), max_bytes).await?;
        match response.status {
            StatusCode::OK if !error::is_no_object(&response) => object(response).map(Some),
            StatusCode::NOT_FOUND if error::is_missing_key(&response) => Ok(None),
            _ => Err(S3Error::of("GetObject", &response)),
        }
    }

    /// `None` if there is no such object, or no such bucket: the answer does not say which.
    pub async fn head(&self, key: &str) -> Result<Option<Object>, S3Error> {
        let response = self.ask(Method::HEAD, &key_path(key), 0).await?;
        match response.status {
            StatusCode::OK
                if response.headers.contains_key(ETAG) && !error::is_no_object(&response) =>
            {
                object(response).map(Some)
            }
            StatusCode::NOT_FOUND => Ok(None),
            // Only a body tells a page from an object, or names the cause of a refusal.
            StatusCode::OK | StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => {
                self.get(key, usize::MAX).await
            }
            _ => Err(S3Error::of("HeadObject", &response)),
        }
    }

    /// Copies within the bucket, and returns false if there is no object `source`.
    pub async fn copy(
        &self,
        source: &str,
        key: &str,
        mut headers: HeaderMap,
    ) -> Result<bool, S3Error> {
        let source = format!("/{}{}", self.address().bucket, key_path(source));
        let source = HeaderValue::try_from(source).map_err(S3Error::misconfigured)?;
        headers.insert("x-amz-copy-source", source);
        let response = (self.call(Method::PUT, &key_path(key), &headers, &Bytes::new(), 0)).await?;
        // The status is sent before the copy is made, so only the body tells of success.
        let body = String::from_utf8_lossy(response.body.as_deref().unwrap_or_default());
        match response.status {
            StatusCode::OK if body.contains("</CopyObjectResult>") => Ok(true),
            StatusCode::OK => Err(S3Error::unavailable("S3 began CopyObject, and then failed")),
            StatusCode::NOT_FOUND if error::is_missing_key(&response) => Ok(false),
            _ => Err(S3Error::of("CopyObject", &response)),
        }
    }

    /// Succeeds also if there is no such object.
    pub async fn delete(&self, key: &str) -> Result<(), S3Error> {
        let response = self.ask(Method::DELETE, &key_path(key), 0).await?;
        let is_done = response.status.is_success() && error::is_blank(&response);
        match is_done || error::is_missing_key(&response) {
            true => Ok(()),
            false => Err(S3Error::of("DeleteObject", &response)),
        }
    }

    /// Every key with this prefix, in order, and only those after `after` if that is given.
    pub async fn list(&self, prefix: &str, after: Option<&str>) -> Result<Vec<Listed>, S3Error> {
        self.list_first(usize::MAX, prefix, after).await
    }

    /// Like [`list`](Self::list), but stops at `limit` keys.
    pub async fn list_first(
        &self,
        limit: usize,
        prefix: &str,
        after: Option<&str>,
    ) -> Result<Vec<Listed>, S3Error> {
        let (mut found, mut token) = (Vec::new(), None);
        loop {
            let mut query = list_query(prefix, after, token.as_deref());
            if let room @ ..USUAL_PAGE_KEYS = limit - found.len() {
                query = format!("{query}&max-keys={room}");
            }
            let response = self.ask(Method::GET, &query, 0).await?;
            if response.status != StatusCode::OK {
                return Err(S3Error::of("ListObjectsV2", &response));
            }
            let unreadable = || S3Error::unavailable("the store's list of objects is malformed");
            let body = response.body.map_err(S3Error::unavailable)?;
            let page: Page = quick_xml::de::from_reader(&*body).map_err(|_| unreadable())?;
            found.extend(page.contents);
            match page.next_continuation_token {
                _ if !page.is_truncated || found.len() >= limit => return Ok(found),
                next @ Some(_) if next != token => token = next,
                _ => return Err(unreadable()),
            }
        }
    }

    /// Writes the object `key` repeatedly and removes it, to learn whether the store refuses to create
    /// what exists. Some ignore the condition and overwrite. Where deletes are denied it stays.
    pub async fn honours_if_absent(&self, key: &str, headers: &HeaderMap) -> Result<bool, S3Error> {
        let put = || self.put(key, "{}".into(), headers.clone(), Condition::IfAbsent);
        let mut honours = false;
        for _ in 0..MOST_PROBES {
            honours = honours || put().await? == Put::ConditionFailed;
        }
        self.delete(key).await.ok();
        Ok(honours)
    }

    fn address(&self) -> Arc<Address> {
        Arc::clone(&self.address.read().unwrap_or_else(PoisonError::into_inner))
    }

    async fn ask(&self, method: Method, target: &str, max: usize) -> Result<Response, S3Error> {
        let (headers, body) = (HeaderMap::new(), Bytes::new());
        self.call(method, target, &headers, &body, max).await
    }

    async fn call(
        &self,
        method: Method,
        target: &str,
        headers: &HeaderMap,
        body: &Bytes,
        max_object_bytes: usize,
    ) -> Result<Response, S3Error> {
        let mut address = self.address();
        let mut may_move = true;
        loop {
            let request = Request::builder().method(&method).uri(address.url(target));
            let mut request = request.body(body.clone()).map_err(S3Error::misconfigured)?;
            request.headers_mut().clone_from(headers);
            let signed = self.aws.sign("s3", &address.region, request).await;
            let signed = signed.map_err(S3Error::misconfigured)?;
            let limit = max_object_bytes.max(LONGEST_XML_BYTES);
            let response = self.client.send_reading(&signed, limit).await;
            let response = response.map_err(S3Error::unavailable)?;
            if error::refuses_credentials(&response) {
                self.aws.doubt_credentials();
            }
            match address.corrected_by(&response) {
                Some(moved) if may_move => (address, may_move) = (Arc::new(moved), false),
                _ => return Ok(response),
            }
            *self.address.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&address);
        }
    }
}

fn object(response: Response) -> Result<Object, S3Error> {
    Ok(Object {
        headers: response.headers,
        body: response.body.map_err(S3Error::unavailable)?,
    })
}
