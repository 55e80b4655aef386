//! Where a bucket is, and how keys are written in a URL.

use http::Uri;
use nats_sink_model::record::Reason;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::Complaint;
use crate::{Response, aws};

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

#[derive(Clone, Debug)]
pub(super) struct Address {
    pub bucket: String,
    endpoint: Option<String>,
    pub region: String,
}

impl Address {
    pub fn new(bucket: String, endpoint: Option<String>, region: &str) -> Result<Self, Reason> {
        let address = Self {
            bucket,
            endpoint: endpoint.map(|url| url.trim_end_matches('/').to_owned()),
            region: region.to_owned(),
        };
        let uri = address.url("/").parse::<Uri>();
        match uri.is_ok_and(|uri| uri.scheme().is_some()) {
            true => Ok(address),
            false => Err("the S3 endpoint, region and bucket do not make a valid URL".into()),
        }
    }

    /// `target` is a path that starts with a slash, or only a query.
    pub fn url(&self, target: &str) -> String {
        let Self { bucket, region, .. } = self;
        let domain = aws::domain(region);
        let slash = if target.starts_with('/') { "" } else { "/" };
        match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}{target}"),
            // AWS's certificate covers one label only.
            None if bucket.contains('.') => {
                format!("https://s3.{region}.{domain}/{bucket}{target}")
            }
            None => format!("https://{bucket}.s3.{region}.{domain}{slash}{target}"),
        }
    }

    /// The same bucket in the region that a refusal names. No `Location` is ever followed.
    pub fn corrected_by(&self, response: &Response) -> Option<Self> {
        if !matches!(response.status.as_u16(), 301 | 307 | 400) {
            return None;
        }
        let named = response.header("x-amz-bucket-region").map(str::to_owned);
        let region = named.or_else(|| Complaint::of(response).region)?;
        let is_label = (region.bytes()).all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        (is_label && !region.is_empty() && region != self.region).then(|| Self {
            region,
            ..self.clone()
        })
    }
}

pub(super) fn key_path(key: &str) -> String {
    format!("/{}", utf8_percent_encode(key, IN_PATH))
}

pub(super) fn list_query(prefix: &str, after: Option<&str>, token: Option<&str>) -> String {
    let parameters = [
        ("prefix", Some(prefix)),
        ("start-after", after),
        ("continuation-token", token),
    ];
    let given = parameters.into_iter().filter_map(|(name, value)| {
        Some(format!("&{name}={}", utf8_percent_encode(value?, IN_QUERY)))
    });
    format!("?list-type=2{}", given.collect::<String>())
}
