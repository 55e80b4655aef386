//! The calls that `object_store` makes in a way that does not suit a commit.

use std::sync::Arc;

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, Method, Request};
use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_model::sink::async_trait;
use object_store::ObjectStore;
use object_store::azure::{AzureCredential, MicrosoftAzure};
use object_store::list::PaginatedListOptions;
use object_store::path::Path;
use serde::Deserialize;
use url::Url;

use super::protocol::AzureProtocol;
use crate::bucket::transport::Transport;
use crate::bucket::{self, BucketError, Fault, Listed, Page, Service};
use crate::secret_header;

/// Azure is silent while it copies a block, so a block must not take long.
pub(super) const COPIED_BLOCK_BYTES: u64 = 32 << 20;
/// A hierarchical namespace lists each folder on the way to the first blob.
const FEWEST_PAGE_ENTRIES: usize = 16;
const SAS_VERSION: &str = "2020-12-06";
/// Azure refuses a request whose clock is 15 minutes off, so this outlasts any skew.
const SAS_LIFETIME_MICROS: i64 = 3600 * 1_000_000;

pub(super) struct Container {
    pub name: String,
    pub blobs: MicrosoftAzure,
    pub protocol: Arc<AzureProtocol>,
    pub transport: Transport,
}

fn misconfigured(reason: Reason) -> BucketError {
    BucketError::new(Fault::Misconfigured, reason)
}

impl Container {
    /// Of the container itself, if `key` is empty.
    fn url(&self, key: &str, query: &[(&str, &str)]) -> Url {
        let mut url = self.protocol.account.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.push(&self.name).extend(key.split_terminator('/'));
        }
        let mut pairs = url::form_urlencoded::Serializer::new(String::new());
        // A plus sign for a space is signed differently by different servers.
        let query = pairs.extend_pairs(query).finish().replace('+', "%20");
        url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
        url
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> Result<Bytes, BucketError> {
        headers.insert(CONTENT_LENGTH, body.len().into());
        let request = Request::builder()
            .method(method)
            .uri(url.as_str())
            .body(body);
        let mut request = request.map_err(|cause| misconfigured(Reason::new(cause)))?;
        *request.headers_mut() = headers;
        Ok(self.transport.send(request).await?.1)
    }

    /// The headers by which Azure may read `key`. The request's own signature does not cover that.
    async fn source(&self, key: &str) -> Result<HeaderMap, BucketError> {
        let (mut url, mut headers) = (self.url(key, &[]), HeaderMap::new());
        match &*self.protocol.credential().await? {
            AzureCredential::BearerToken(token) => {
                let value = secret_header(&format!("Bearer {token}"), "Azure's token");
                headers.insert(
                    "x-ms-copy-source-authorization",
                    value.map_err(misconfigured)?,
                );
            }
            AzureCredential::SASToken(pairs) => drop(url.query_pairs_mut().extend_pairs(pairs)),
            AzureCredential::AccessKey(_) => {
                url.query_pairs_mut().extend_pairs(self.sas_to_read(key));
            }
        }
        let value = secret_header(url.as_str(), "the SAS token");
        headers.insert("x-ms-copy-source", value.map_err(misconfigured)?);
        Ok(headers)
    }

    /// Those of `object_store` start at this machine's time, so a fast clock would void them.
    fn sas_to_read(&self, key: &str) -> [(&'static str, String); 5] {
        let account = &self.protocol.account;
        let expiry = Timestamp::from_micros(Timestamp::now().epoch_micros() + SAS_LIFETIME_MICROS);
        let expiry = format!("{:.19}Z", expiry.to_string());
        let blob = format!("/blob/{}/{}/{key}", account.name, self.name);
        let signed = format!("r\n\n{expiry}\n{blob}\n\n\n\n{SAS_VERSION}\nb\n\n\n\n\n\n\n");
        let secret = BASE64_STANDARD.decode(account.key().unwrap_or_default());
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &secret.unwrap_or_default());
        let signature = BASE64_STANDARD.encode(hmac::sign(&secret, signed.as_bytes()));
        [
            ("sv", SAS_VERSION.into()),
            ("sr", "b".into()),
            ("sp", "r".into()),
            ("se", expiry),
            ("sig", signature),
        ]
    }

    /// Writers that copy one blob at once name its blocks alike, so each can commit the others'.
    async fn copy_blocks(&self, from: &str, to: &str, size: u64) -> Result<(), BucketError> {
        let mut list = String::from(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>"#);
        for number in 0..size.div_ceil(COPIED_BLOCK_BYTES) {
            let id = BASE64_STANDARD.encode(format!("{number:06}"));
            let start = number * COPIED_BLOCK_BYTES;
            let range = format!("bytes={start}-{}", size.min(start + COPIED_BLOCK_BYTES) - 1);
            let range = range
                .parse()
                .map_err(|cause| misconfigured(Reason::new(cause)))?;
            let mut headers = self.source(from).await?;
            headers.insert("x-ms-source-range", range);
            let url = self.url(to, &[("comp", "block"), ("blockid", &id)]);
            self.send(Method::PUT, url, headers, Bytes::new()).await?;
            list.extend(["<Latest>", &id, "</Latest>"]);
        }
        list.push_str("</BlockList>");
        let url = self.url(to, &[("comp", "blocklist")]);
        self.send(Method::PUT, url, HeaderMap::new(), list.into())
            .await
            .map(drop)
    }
}

#[async_trait]
impl Service for Container {
    fn objects(&self) -> &dyn ObjectStore {
        &self.blobs
    }

    /// `object_store` leaves out a blob whose name is the prefix, and fails a page for one odd name.
    async fn page(&self, prefix: &str, options: PaginatedListOptions) -> Result<Page, BucketError> {
        let most = options
            .max_keys
            .unwrap_or_default()
            .max(FEWEST_PAGE_ENTRIES)
            .to_string();
        let mut query = vec![
            ("restype", "container"),
            ("comp", "list"),
            ("maxresults", &most),
        ];
        query.extend((!prefix.is_empty()).then_some(("prefix", prefix)));
        let after = options.offset.as_deref();
        let marker = options.page_token.as_deref().map(|token| ("marker", token));
        query.extend(marker.or(after.map(|key| ("startFrom", key))));
        let url = self.url("", &query);
        let xml = self
            .send(Method::GET, url, HeaderMap::new(), Bytes::new())
            .await?;
        let page: Enumeration = quick_xml::de::from_reader(&*xml).map_err(|_| {
            BucketError::new(Fault::Unavailable, "Azure's list of blobs cannot be read")
        })?;
        let blobs = page.blobs.blob.into_iter().filter(|blob| {
            blob.properties.resource_type.as_deref() != Some("directory")
                && bucket::path(&blob.name).is_ok()
                && after.is_none_or(|after| blob.may_follow(after))
        });
        let objects = blobs.map(|blob| Listed {
            key: blob.name,
            size: blob.properties.size,
        });
        Ok(Page {
            objects: objects.collect(),
            next_token: page.next_marker.filter(|marker| !marker.is_empty()),
        })
    }

    /// Copy Blob would not do. It empties its target at once, and may fill it later or never.
    async fn copy(&self, from: &Path, to: &Path) -> Result<(), BucketError> {
        let gone = || BucketError::new(Fault::NoSuchKey, "the blob to copy is gone");
        let size = self.size(from.as_ref()).await?.ok_or_else(gone)?;
        let Err(error) = self.copy_blocks(from.as_ref(), to.as_ref(), size).await else {
            return Ok(());
        };
        // Azure gives the same answer for a source that is gone and one that it may not read.
        Err(match self.size(from.as_ref()).await {
            Ok(None) => gone(),
            _ if error.fault == Fault::NoSuchKey => BucketError {
                fault: Fault::Unavailable,
                ..error
            },
            _ => error,
        })
    }

    /// `object_store` would send a batch, whose answer hides a missing container among missing blobs.
    async fn delete(&self, path: &Path) -> Result<(), BucketError> {
        let url = self.url(path.as_ref(), &[]);
        self.send(Method::DELETE, url, HeaderMap::new(), Bytes::new())
            .await
            .map(drop)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Enumeration {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blobs {
    #[serde(default)]
    blob: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

impl Blob {
    /// `startFrom` includes its own blob, and emulators may ignore it. A flat namespace sorts by
    /// bytes. A hierarchical one puts a slash before all else, and gives each entry a type.
    fn may_follow(&self, after: &str) -> bool {
        let (name, is_hierarchical) = (&*self.name, self.properties.resource_type.is_some());
        name > after || (is_hierarchical && name.split('/').gt(after.split('/')))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    #[serde(rename = "Content-Length", default)]
    size: u64,
    resource_type: Option<String>,
}
