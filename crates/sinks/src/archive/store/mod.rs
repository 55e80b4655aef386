//! The few operations that the commit protocol needs of a folder or a bucket.

mod bucket;
mod folder;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use nats_sink_model::sink::{CheckOutcome, WriteError, async_trait};

pub(super) use bucket::BucketStore;
pub(super) use folder::FolderStore;

/// The bytes of a file, in order. After an error the file is not whole.
pub(super) type Chunks = BoxStream<'static, Result<Bytes, WriteError>>;

/// Each call encodes the file anew, for a store that must send it a second way.
pub(super) type Content = dyn Fn() -> Chunks + Send + Sync;

/// How an attempt to take a key ended, where that is known.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Claim {
    Won,
    Lost,
    /// It failed, and certainly had no effect.
    Refused(WriteError),
}

/// Keys are relative paths. An operation that fails may still have taken effect, or take it later.
#[async_trait]
pub(super) trait Store: Send + Sync {
    /// Writes durable content under a key that is never used twice. It may be seen half-written.
    async fn stage(&self, key: &str, content: &Content) -> Result<(), WriteError>;

    /// The most of a file that [`Self::stage`] holds in memory.
    fn buffer_bytes(&self) -> usize {
        0
    }

    /// Atomically and durably creates `key` unless it exists. `scratch` is a fresh key to work in.
    async fn claim(&self, key: &str, content: Bytes, scratch: &str) -> Result<Claim, WriteError>;

    /// Makes a key durable that a writer who may have died has claimed.
    async fn secure(&self, _key: &str) -> Result<(), WriteError> {
        Ok(())
    }

    /// Atomically and durably gives `key` the content of `staged`, which stays. Any number of
    /// writers may do so at once. Does nothing, and returns false, if `staged` is gone.
    async fn publish(&self, staged: &str, key: &str) -> Result<bool, WriteError>;

    /// Whatever can be told of the right to write without writing.
    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        Ok(CheckOutcome::Ready)
    }

    /// Whether keys that differ only in case are one. It is asked once something has been staged.
    async fn folds_case(&self) -> Result<bool, WriteError> {
        Ok(false)
    }

    async fn read(&self, key: &str) -> Result<Option<Bytes>, WriteError>;

    /// At least the last `_bytes` of a file, or all of it, and its size.
    #[cfg(feature = "iceberg")]
    async fn read_end(&self, key: &str, _bytes: usize) -> Result<Option<(Bytes, u64)>, WriteError> {
        let with_size = |content: Bytes| (content.clone(), content.len() as u64);
        Ok(self.read(key).await?.map(with_size))
    }

    async fn exists(&self, key: &str) -> Result<bool, WriteError>;

    /// A key that is gone already is no fault.
    async fn delete(&self, key: &str) -> Result<(), WriteError>;

    /// In order, up to `limit` of the keys at any depth in `folder` that sort after `after`.
    /// `folder` is empty or ends in a slash. Only an empty answer means that there are no more.
    async fn list(
        &self,
        folder: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>, WriteError>;
}
