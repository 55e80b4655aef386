//! An archive in a bucket, where a conditional put and a copy are the atomic steps.

use bytes::Bytes;
use futures_util::TryStreamExt;
use nats_sink_model::record::{ErrorType, Reason, Rejection};
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_net::bucket::{Attributes, Bucket, BucketError, Fault, PART_BYTES, Put, PutMode};

use super::{Claim, Content, Store};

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
    async fn upload(&self, key: &str, content: &Bytes) -> Result<Put, BucketError> {
        if content.len() > PART_BYTES {
            match self.put(key, content, PutMode::CreateInParts).await {
                Err(error) if error.fault != Fault::Unavailable || error.is_unexplained => {}
                answer => return answer,
            }
        }
        self.put(key, content, PutMode::Overwrite).await
    }
}

#[async_trait]
impl Store for BucketStore {
    async fn stage(&self, key: &str, content: &Content) -> Result<(), WriteError> {
        let content = Bytes::from(content().try_collect::<Vec<_>>().await?.concat());
        // A smaller file may pass, or one without the record that the store objects to.
        let suspect =
            |reason| WriteError::SuspectWithin(Rejection::new(ErrorType::PermanentSink, reason));
        if content.len() as u64 > LARGEST_OBJECT_BYTES {
            return Err(suspect(Reason::new(
                "a file in a bucket may have at most 5 GiB",
            )));
        }
        match self.upload(key, &content).await {
            // Only our own request, sent twice, can have taken the key.
            Ok(Put::Stored | Put::KeyIsTaken) => Ok(()),
            Err(error) if error.is_unexplained || error.fault == Fault::TooLarge => {
                Err(suspect(error.reason))
            }
            Err(error) => Err(error.into()),
        }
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

    /// The answer to a `HEAD` has no body, so it could not tell a missing key from a missing bucket.
    async fn exists(&self, key: &str) -> Result<bool, WriteError> {
        let name = self.name(key);
        Ok(self.bucket.list(&name, None, 1).await?.contains(&name))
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
