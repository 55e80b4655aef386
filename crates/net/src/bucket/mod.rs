//! The calls that our sinks make to a bucket of any `object_store` service.

mod error;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use nats_sink_model::record::Reason;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt, PutOptions};
use parking_lot::RwLock;

pub use error::{BucketError, Fault};
pub use object_store::{Attribute, Attributes};

/// The size of a part. An object that is no larger gains nothing by going in parts.
pub const PART_BYTES: usize = 16 << 20;
const PARTS_AT_ONCE: usize = 4;
const MOST_PAGE_KEYS: usize = 1000;
/// Two would do, but another worker may remove the probe between them.
const MOST_PROBES: usize = 4;

/// Its transport must fail with a [`BucketError`], and complete an upload only to a free key.
pub(crate) trait Service: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Service for T {}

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

/// Repeats a request only after a 409 or a change of region. Other retries are the caller's.
pub struct Bucket {
    service: RwLock<Arc<dyn Service>>,
    connect: Box<Connect>,
}

impl Bucket {
    pub(crate) fn new(region: &str, connect: Box<Connect>) -> Result<Self, Reason> {
        let service = RwLock::new(connect(region)?);
        Ok(Self { service, connect })
    }

    pub async fn put(
        &self,
        key: &str,
        body: &Bytes,
        attributes: &Attributes,
        mode: PutMode,
    ) -> Result<Put, BucketError> {
        let path = &path(key)?;
        let put = self.call(|service| async move {
            let mut options = PutOptions::from(attributes.clone());
            options.mode = match mode {
                PutMode::Overwrite => object_store::PutMode::Overwrite,
                PutMode::Create => object_store::PutMode::Create,
                PutMode::CreateInParts => return upload(&*service, path, body, attributes).await,
            };
            service.put_opts(path, body.clone().into(), options).await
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

    /// `None` if there is no such object. One over both `max_bytes` and 8 MiB is an error.
    pub async fn get(&self, key: &str, max_bytes: usize) -> Result<Option<Object>, BucketError> {
        let path = &path(key)?;
        let get = self.call(|service| async move {
            let mut options = GetOptions::default();
            options.extensions.insert(ReadLimit(max_bytes));
            let mut found = service.get_opts(path, options).await?;
            let attributes = std::mem::take(&mut found.attributes);
            let body = found.bytes().await?;
            Ok(Object { attributes, body })
        });
        unless_missing(get.await)
    }

    /// Copies within the bucket, and returns false if there is no object `source`.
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
        let (mut keys, mut token) = (Vec::new(), None);
        loop {
            let options = &PaginatedListOptions {
                offset: after.map(str::to_owned),
                // Asked for one key, MinIO ends the list at a folder marker that equals the prefix.
                max_keys: Some((limit - keys.len()).clamp(2, MOST_PAGE_KEYS)),
                page_token: token.take(),
                ..PaginatedListOptions::default()
            };
            let page = self.call(|service| async move {
                service.list_paginated(Some(prefix), options.clone()).await
            });
            let page = page.await?;
            let objects = page.result.objects.into_iter();
            keys.extend(objects.map(|object| String::from(object.location)));
            token = page.page_token;
            if token.is_none() || keys.len() >= limit {
                keys.truncate(limit);
                return Ok(keys);
            }
            if token == options.page_token {
                let problem = "the store's list of objects does not end";
                return Err(BucketError::new(Fault::Unavailable, problem));
            }
        }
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
        F: Future<Output = object_store::Result<T>>,
    {
        let service = Arc::clone(&self.service.read());
        let error = match request(service).await {
            Ok(answer) => return Ok(answer),
            Err(error) => BucketError::from(error),
        };
        let Some(Ok(moved)) = error.region.as_deref().map(&self.connect) else {
            return Err(error);
        };
        *self.service.write() = Arc::clone(&moved);
        Ok(request(moved).await?)
    }
}

async fn upload(
    service: &dyn Service,
    path: &Path,
    body: &Bytes,
    attributes: &Attributes,
) -> object_store::Result<object_store::PutResult> {
    let options = attributes.clone().into();
    let mut upload = service.put_multipart_opts(path, options).await?;
    let parts = body.chunks(PART_BYTES).map(|part| body.slice_ref(part));
    let parts: Vec<_> = parts.map(|part| upload.put_part(part.into())).collect();
    let sent = stream::iter(parts).buffer_unordered(PARTS_AT_ONCE).boxed();
    let result = match sent.try_collect().await {
        Ok(()) => upload.complete().await,
        Err(error) => Err(error),
    };
    if result.is_err()
        && let Err(error) = upload.abort().await
    {
        let cause = BucketError::from(error);
        tracing::warn!("the parts of a failed upload may stay in the bucket: {cause}");
    }
    result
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
