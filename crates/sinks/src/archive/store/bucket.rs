//! An archive in a bucket, where a conditional put and a copy are the atomic steps.

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_net::bucket::{Attributes, Bucket, BucketError, Fault, PART_BYTES, Put, PutMode};

use super::{Chunks, Claim, Content, Store};

/// The most that S3 takes in one copy, which is how a file is published.
const LARGEST_OBJECT_BYTES: u64 = 5 << 30;

pub(in crate::archive) struct BucketStore {
    pub bucket: Bucket,
    /// Empty, or ends in a slash.
    pub prefix: String,
}

impl BucketStore {
    fn name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    async fn put(&self, key: &str, content: &Bytes, mode: PutMode) -> Result<Put, BucketError> {
        self.bucket
            .put(&self.name(key), content, &Attributes::new(), mode)
            .await
    }

    /// A store that refuses an upload in parts, or its condition, may still take the whole file.
    async fn upload(&self, key: &str, content: &Content) -> Result<Put, Failure> {
        let mut parts = parts_of(content());
        let first = parts.try_next().await?.unwrap_or_default();
        if first.len() < PART_BYTES {
            return Ok(self.put(key, &first, PutMode::Overwrite).await?);
        }
        let parts = stream::iter([Ok(first)]).chain(parts).boxed();
        let (name, attributes) = (self.name(key), Attributes::new());
        match self.bucket.put_parts(&name, parts, &attributes).await {
            Err(Failure::Store(error))
                if error.fault != Fault::Unavailable || error.is_unexplained => {}
            answer => return answer,
        }
        let whole: BytesMut = parts_of(content()).try_collect().await?;
        Ok(self.put(key, &whole.freeze(), PutMode::Overwrite).await?)
    }
}

enum Failure {
    Content(WriteError),
    Store(BucketError),
}

impl From<BucketError> for Failure {
    fn from(error: BucketError) -> Self {
        Self::Store(error)
    }
}

/// A smaller file may pass, or one without the record that the store objects to.
fn suspect(reason: Reason) -> WriteError {
    WriteError::SuspectWithin(Rejection::new(ErrorType::PermanentSink, reason))
}

/// All but the last are of one size, as some stores demand.
fn parts_of(chunks: Chunks) -> BoxStream<'static, Result<Bytes, Failure>> {
    let start = (chunks.fuse(), Bytes::new(), 0);
    let parts = stream::try_unfold(start, |(mut chunks, mut rest, mut total)| async move {
        let mut part = BytesMut::new();
        loop {
            let room = PART_BYTES - part.len();
            part.extend_from_slice(&rest.split_to(room.min(rest.len())));
            if part.len() == PART_BYTES {
                break;
            }
            match chunks.try_next().await.map_err(Failure::Content)? {
                Some(chunk) => rest = chunk,
                None => break,
            }
        }
        total += part.len() as u64;
        if total > LARGEST_OBJECT_BYTES {
            let reason = Reason::new("a file in a bucket may have at most 5 GiB");
            return Err(Failure::Content(suspect(reason)));
        }
        Ok((!part.is_empty()).then(|| (part.freeze(), (chunks, rest, total))))
    });
    parts.boxed()
}

#[async_trait]
impl Store for BucketStore {
    async fn stage(&self, key: &str, content: &Content) -> Result<(), WriteError> {
        match self.upload(key, content).await {
            // Only our own request, sent twice, can have taken the key.
            Ok(Put::Stored | Put::KeyIsTaken) => Ok(()),
            Err(Failure::Content(error)) => Err(error),
            Err(Failure::Store(error))
                if error.is_unexplained || error.fault == Fault::TooLarge =>
            {
                Err(suspect(error.reason))
            }
            Err(Failure::Store(error)) => Err(error.into()),
        }
    }

    /// Two parts are on their way while a third fills.
    fn buffer_bytes(&self) -> usize {
        3 * PART_BYTES
    }

    async fn claim(&self, key: &str, content: Bytes, _: &str) -> Result<Claim, WriteError> {
        match self.put(key, &content, PutMode::Create).await {
            Ok(Put::Stored) => Ok(Claim::Won),
            Ok(Put::KeyIsTaken) => Ok(Claim::Lost),
            Err(error) if error.fault == Fault::Unavailable => Err(error.into()),
            Err(error) => Ok(Claim::Refused(error.into())),
        }
    }

    async fn publish(&self, staged: &str, key: &str) -> Result<bool, WriteError> {
        let (source, name) = (self.name(staged), self.name(key));
        Ok(self.bucket.copy(&source, &name).await?)
    }

    async fn read(&self, key: &str) -> Result<Option<Bytes>, WriteError> {
        let most = usize::try_from(LARGEST_OBJECT_BYTES).unwrap_or(usize::MAX);
        let object = self.bucket.get(&self.name(key), most).await?;
        Ok(object.map(|object| object.body))
    }

    async fn read_end(&self, key: &str, bytes: usize) -> Result<Option<(Bytes, u64)>, WriteError> {
        Ok(self.bucket.get_end(&self.name(key), bytes).await?)
    }

    async fn exists(&self, key: &str) -> Result<bool, WriteError> {
        Ok(self.bucket.size(&self.name(key)).await?.is_some())
    }

    async fn delete(&self, key: &str) -> Result<(), WriteError> {
        Ok(self.bucket.delete(&self.name(key)).await?)
    }

    async fn list(
        &self,
        folder: &str,
        after: &str,
        limit: usize,
    ) -> Result<Vec<String>, WriteError> {
        let after = (!after.is_empty()).then(|| self.name(after));
        let folder = self.name(folder);
        let names = self.bucket.list(&folder, after.as_deref(), limit).await?;
        let keys = names
            .iter()
            .filter_map(|name| name.strip_prefix(&self.prefix));
        Ok(keys.map(str::to_owned).collect())
    }
}
