//! An archive in S3, where a conditional put and a copy are the atomic steps.

use bytes::Bytes;
use nats_sink_model::record::{ErrorType, Rejection};
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_net::http::HeaderMap;
use nats_sink_net::s3::{Bucket, Condition, Put, S3Error, S3Fault};

use super::{Claim, Store};

/// The most that S3 takes in one put or copy.
const LARGEST_OBJECT_BYTES: u64 = 5 << 30;

pub(in crate::archive) struct BucketStore {
    pub bucket: Bucket,
    /// Empty, or ends in a slash.
    pub prefix: String,
    /// For every object that is made.
    pub headers: HeaderMap,
}

impl BucketStore {
    fn name(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    async fn put(&self, key: &str, content: Bytes, when: Condition) -> Result<Put, S3Error> {
        let (name, headers) = (self.name(key), self.headers.clone());
        self.bucket.put(&name, content, headers, when).await
    }
}

#[async_trait]
impl Store for BucketStore {
    async fn stage(&self, key: &str, content: Bytes) -> Result<(), WriteError> {
        match self.put(key, content, Condition::Always).await {
            // A smaller file may pass, or one without the record that the store objects to.
            Err(error) if error.is_unexplained || error.fault == S3Fault::TooLarge => {
                let refusal = Rejection::new(ErrorType::PermanentSink, error.reason);
                Err(WriteError::SuspectWithin(refusal))
            }
            answer => Ok(answer.map(drop)?),
        }
    }

    async fn claim(&self, key: &str, content: Bytes, _: &str) -> Result<Claim, WriteError> {
        match self.put(key, content, Condition::IfAbsent).await {
            Ok(Put::Stored) => Ok(Claim::Won),
            Ok(Put::ConditionFailed) => Ok(Claim::Lost),
            Err(error) if error.fault == S3Fault::Unavailable => Err(error.into()),
            Err(error) => Ok(Claim::Refused(error.into())),
        }
    }

    async fn publish(&self, staged: &str, key: &str) -> Result<bool, WriteError> {
        let (source, name) = (self.name(staged), self.name(key));
        Ok((self.bucket.copy(&source, &name, self.headers.clone())).await?)
    }

    async fn read(&self, key: &str) -> Result<Option<Bytes>, WriteError> {
        let most = usize::try_from(LARGEST_OBJECT_BYTES).unwrap_or(usize::MAX);
        let object = self.bucket.get(&self.name(key), most).await?;
        Ok(object.map(|object| object.body))
    }

    async fn exists(&self, key: &str) -> Result<bool, WriteError> {
        Ok(self.bucket.head(&self.name(key)).await?.is_some())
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
        let listed = self.bucket.list_first(limit, &folder, after.as_deref());
        let listed = listed.await?;
        let keys = (listed.iter()).filter_map(|object| object.key.strip_prefix(&self.prefix));
        Ok(keys.map(str::to_owned).collect())
    }
}
