//! The calls that our sinks make to a bucket of any `object_store` service.

mod error;
pub(crate) mod login;
mod service;
pub(crate) mod transport;
pub(crate) mod xml;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use nats_sink_model::record::Reason;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, PutOptions};
use parking_lot::RwLock;

pub use error::{BucketError, Fault};
pub use object_store::{Attribute, Attributes};
pub(crate) use service::{Listed, Page, Service};

/// The size of a part. An object that is no larger gains nothing by going in parts.
pub const PART_BYTES: usize = 16 << 20;
/// With the files that are sent at once, this bounds the memory of uploads.
const PARTS_AT_ONCE: usize = 2;
/// Two would do, but another worker may remove the probe between them.
const MOST_PROBES: usize = 4;

/// Makes the service for a region.
type Connect = dyn Fn(&str) -> Result<Arc<dyn Service>, Reason> + Send + Sync;

/// Tells the transport how large an object may be.
#[derive(Clone, Copy)]
pub(crate) struct ReadLimit(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PutMode {
    Overwrite,
    Create,
    /// By a multipart upload. A store that honours `Create` may still overwrite in this mode.
    CreateInParts,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Put {
    Stored,
    /// Nothing was written now. An earlier attempt whose answer was lost may be the cause.
    KeyIsTaken,
}

pub struct Object {
    pub attributes: Attributes,
    pub body: Bytes,
}

/// Repeats a request only after contention for its key or a change of region. Other retries are the caller's.
pub struct Bucket {
    service: RwLock<Arc<dyn Service>>,
    connect: Option<Box<Connect>>,
}

impl Bucket {
    pub(crate) fn new(service: impl Service + 'static) -> Self {
        Self {
            service: RwLock::new(Arc::new(service)),
            connect: None,
        }
    }

    pub(crate) fn in_region(region: &str, connect: Box<Connect>) -> Result<Self, Reason> {
        Ok(Self {
            service: RwLock::new(connect(region)?),
            connect: Some(connect),
        })
    }

    pub async fn put(
        &self,
        key: &str,
        body: &Bytes,
        attributes: &Attributes,
        mode: PutMode,
    ) -> Result<Put, BucketError> {
        let mode = &match mode {
            PutMode::Overwrite => object_store::PutMode::Overwrite,
            PutMode::Create => object_store::PutMode::Create,
            PutMode::CreateInParts => {
                let starts = (0..body.len()).step_by(PART_BYTES);
                let parts = starts.map(|at| Ok(body.slice(at..body.len().min(at + PART_BYTES))));
                let parts = stream::iter(Vec::from_iter(parts)).boxed();
                return self.put_parts(key, parts, attributes).await;
            }
        };
        let path = &path(key)?;
        let put = self.call(|service| async move {
            let mut options = PutOptions::from(attributes.clone());
            options.mode = mode.clone();
            let content = body.clone().into();
            Ok(service.objects().put_opts(path, content, options).await?)
        });
        match put.await {
            Ok(result) if result.e_tag.as_ref().is_some_and(|tag| !tag.is_empty()) => {
                Ok(Put::Stored)
            }
            // A proxy may drop the ETag, but a web server also says 200 to anything.
            Ok(_) => match self.get(key, body.len()).await? {
                Some(found) if found.body == *body => Ok(Put::Stored),
                _ => Err(BucketError::new(
                    Fault::Unavailable,
                    "a put was accepted but not stored; check the endpoint, and any proxy before it",
                )),
            },
            Err(error) if error.fault == Fault::KeyIsTaken => Ok(Put::KeyIsTaken),
            Err(error) => Err(error),
        }
    }

    /// As [`PutMode::CreateInParts`], but takes each part only once there is room to send it.
    /// All but the last must have [`PART_BYTES`]. An error among them aborts the upload.
    pub async fn put_parts<E: From<BucketError> + Send>(
        &self,
        key: &str,
        parts: BoxStream<'_, Result<Bytes, E>>,
        attributes: &Attributes,
    ) -> Result<Put, E> {
        let path = &path(key)?;
        let begun = self.call(|service| async move {
            let options = attributes.clone().into();
            Ok(service.objects().put_multipart_opts(path, options).await?)
        });
        let mut upload = begun.await?;
        let sending = parts.map_ok(|part| {
            let sent = upload.put_part(part.into());
            async move { sent.await.map_err(|error| E::from(error.into())) }
        });
        let sent = sending.try_buffer_unordered(PARTS_AT_ONCE).boxed();
        let sent: Result<(), E> = sent.try_collect().await;
        let result = match sent {
            Ok(()) => match upload.complete().await.map_err(BucketError::from) {
                Ok(_) => return Ok(Put::Stored),
                Err(error) if error.fault == Fault::KeyIsTaken => Ok(Put::KeyIsTaken),
                Err(error) => Err(error.into()),
            },
            Err(error) => Err(error),
        };
        if let Err(error) = upload.abort().await {
            let cause = BucketError::from(error);
            tracing::warn!("the parts of a failed upload may stay in the bucket: {cause}");
        }
        result
    }

    /// `None` if there is no such object. One over both `max_bytes` and 8 MiB is an error.
    pub async fn get(&self, key: &str, max_bytes: usize) -> Result<Option<Object>, BucketError> {
        self.read(key, None, max_bytes).await
    }

    /// The last `bytes` of an object that never changes, or all of a smaller one, and its size.
    pub async fn get_end(
        &self,
        key: &str,
        bytes: usize,
    ) -> Result<Option<(Bytes, u64)>, BucketError> {
        // Azure takes no range that counts from the end.
        let Some(size) = self.size(key).await? else {
            return Ok(None);
        };
        let start = size.saturating_sub(bytes as u64);
        let range = (start > 0).then_some(GetRange::Offset(start));
        let end = self.read(key, range.as_ref(), bytes).await?;
        Ok(end.map(|end| (end.body, size)))
    }

    /// `None` if there is no such object.
    pub async fn size(&self, key: &str) -> Result<Option<u64>, BucketError> {
        self.call(|service| async move { service.size(key).await })
            .await
    }

    async fn read(
        &self,
        key: &str,
        range: Option<&GetRange>,
        max_bytes: usize,
    ) -> Result<Option<Object>, BucketError> {
        let path = &path(key)?;
        let get = self.call(|service| async move {
            let mut options = GetOptions::default().with_range(range.cloned());
            options.extensions.insert(ReadLimit(max_bytes));
            let mut found = service.objects().get_opts(path, options).await?;
            let attributes = std::mem::take(&mut found.attributes);
            let body = found.bytes().await?;
            Ok(Object { attributes, body })
        });
        unless_missing(get.await)
    }

    /// Copies within the bucket, whole or not at all, and returns false if there is no object `source`.
    pub async fn copy(&self, source: &str, key: &str) -> Result<bool, BucketError> {
        let (from, to) = (&path(source)?, &path(key)?);
        let copy = self.call(|service| async move { service.copy(from, to).await });
        Ok(unless_missing(copy.await)?.is_some())
    }

    /// Succeeds also if there is no such object.
    pub async fn delete(&self, key: &str) -> Result<(), BucketError> {
        let path = &path(key)?;
        let delete = self.call(|service| async move { service.delete(path).await });
        unless_missing(delete.await).map(drop)
    }

    /// The first `limit` keys that start with `prefix` and sort after `after`.
    pub async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<String>, BucketError> {
        let list = self.call(|service| async move { service.list(prefix, after, limit).await });
        Ok(list.await?.into_iter().map(|object| object.key).collect())
    }

    /// Writes the object `key` repeatedly and removes it, to learn whether the store refuses to create
    /// what exists. Some ignore the condition and overwrite. Where deletes are denied it stays.
    pub async fn honours(
        &self,
        mode: PutMode,
        key: &str,
        attributes: &Attributes,
    ) -> Result<bool, BucketError> {
        let (body, mut honours) = (Bytes::from_static(b"{}"), false);
        for _ in 0..MOST_PROBES {
            honours = honours || self.put(key, &body, attributes, mode).await? == Put::KeyIsTaken;
        }
        self.delete(key).await.ok();
        Ok(honours)
    }

    async fn call<T, F>(&self, request: impl Fn(Arc<dyn Service>) -> F) -> Result<T, BucketError>
    where
        F: Future<Output = Result<T, BucketError>>,
    {
        let service = Arc::clone(&self.service.read());
        let error = match request(service).await {
            Ok(answer) => return Ok(answer),
            Err(error) => error,
        };
        let named = self.connect.as_ref().zip(error.region.as_deref());
        let Some(Ok(moved)) = named.map(|(connect, region)| connect(region)) else {
            return Err(error);
        };
        *self.service.write() = Arc::clone(&moved);
        request(moved).await
    }
}

/// The path whose name is exactly `key`. `Path::from` would escape some characters.
pub(crate) fn path(key: &str) -> Result<Path, BucketError> {
    let problem = "a key must have no control character, and no segment that is empty, . or ..";
    let path = Path::parse(key).ok().filter(|path| path.as_ref() == key);
    path.ok_or_else(|| BucketError::new(Fault::BadKey, problem))
}

fn unless_missing<T>(result: Result<T, BucketError>) -> Result<Option<T>, BucketError> {
    match result {
        Err(error) if error.fault == Fault::NoSuchKey => Ok(None),
        result => result.map(Some),
    }
}
