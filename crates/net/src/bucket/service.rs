//! The calls for which a service may need more than `object_store` does.

use nats_sink_model::sink::async_trait;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::{BucketError, Fault};

const MOST_PAGE_KEYS: usize = 1000;

pub(crate) struct Listed {
    pub key: String,
    pub size: u64,
}

pub(crate) struct Page {
    pub objects: Vec<Listed>,
    pub next_token: Option<String>,
}

#[async_trait]
pub(crate) trait Service: Send + Sync {
    /// For puts and gets. It must be on a [`Transport`](super::transport::Transport).
    fn objects(&self) -> &dyn ObjectStore;

    /// It may have fewer objects than were asked for, or more.
    async fn page(&self, prefix: &str, options: PaginatedListOptions) -> Result<Page, BucketError>;

    /// The copy is complete when this returns, and nobody sees it before.
    async fn copy(&self, from: &Path, to: &Path) -> Result<(), BucketError>;

    async fn delete(&self, path: &Path) -> Result<(), BucketError>;

    async fn list(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Listed>, BucketError> {
        let (mut objects, mut token) = (Vec::new(), None);
        loop {
            let options = PaginatedListOptions {
                offset: after.map(str::to_owned),
                // Asked for one key, MinIO ends the list at a folder marker that equals the prefix.
                max_keys: Some((limit - objects.len()).clamp(2, MOST_PAGE_KEYS)),
                page_token: token.clone(),
                ..PaginatedListOptions::default()
            };
            let page = self.page(prefix, options).await?;
            objects.extend(page.objects);
            if page.next_token.is_none() || objects.len() >= limit {
                objects.truncate(limit);
                return Ok(objects);
            }
            if page.next_token == token {
                let problem = "the store's list of objects does not end";
                return Err(BucketError::new(Fault::Unavailable, problem));
            }
            token = page.next_token;
        }
    }

    /// The answer to a `HEAD` has no body, so it could not tell a missing key from a missing bucket.
    async fn size(&self, key: &str) -> Result<Option<u64>, BucketError> {
        let first = self.list(key, None, 1).await?.pop();
        Ok(first.filter(|it| it.key == key).map(|it| it.size))
    }
}

#[async_trait]
impl<T: ObjectStore + PaginatedListStore> Service for T {
    fn objects(&self) -> &dyn ObjectStore {
        self
    }

    async fn page(&self, prefix: &str, options: PaginatedListOptions) -> Result<Page, BucketError> {
        let page = self.list_paginated(Some(prefix), options).await?;
        let objects = page.result.objects.into_iter().map(|object| Listed {
            key: object.location.into(),
            size: object.size,
        });
        Ok(Page {
            objects: objects.collect(),
            next_token: page.page_token,
        })
    }

    async fn copy(&self, from: &Path, to: &Path) -> Result<(), BucketError> {
        Ok(ObjectStoreExt::copy(self, from, to).await?)
    }

    async fn delete(&self, path: &Path) -> Result<(), BucketError> {
        Ok(ObjectStoreExt::delete(self, path).await?)
    }
}
