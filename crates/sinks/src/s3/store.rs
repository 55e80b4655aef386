//! A bucket as a store of one object, and perhaps a sidecar, for each record.

use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{Examined, WriteError, async_trait};
use nats_sink_net::s3::{Bucket, Condition, Put, S3Error, S3Fault};

use super::S3Config;
use super::objects::{Objects, Upload};
use crate::shared::endpoint::{Retrier, Setback};
use crate::shared::keyed::{DuplicatePolicy, Failure, KeyedStore, Occupant};

/// An object that was stored under a higher `max_object_bytes` must still be readable.
const LEAST_READ_LIMIT_BYTES: usize = 128 << 20;

pub(super) struct S3Store {
    bucket: Bucket,
    objects: Objects,
    retrier: Retrier,
}

impl S3Store {
    pub fn new(config: &S3Config) -> Result<Self, Reason> {
        Ok(Self {
            objects: Objects::new(config.clone())?,
            retrier: Retrier::new(config.retry()),
            bucket: config.open_bucket()?,
        })
    }

    /// The outer error is what retries did not mend; the inner, what they cannot.
    async fn retried<T, F>(&self, call: impl Fn() -> F) -> Result<Result<T, S3Error>, Reason>
    where
        F: Future<Output = Result<T, S3Error>>,
    {
        let attempt = || async {
            match call().await {
                Err(error) if error.fault == S3Fault::Unavailable => Err(Setback {
                    reason: error.reason,
                    retry_after: error.retry_after,
                }),
                settled => Ok(settled),
            }
        };
        self.retrier.run(attempt).await
    }

    async fn upload(&self, upload: &Upload, only_if_absent: bool) -> Result<bool, Failure> {
        let condition = match only_if_absent {
            true => Condition::IfAbsent,
            false => Condition::Always,
        };
        let Upload { key, headers, body } = upload;
        let put = || (self.bucket).put(key, body.clone(), headers.clone(), condition);
        Ok(self.retried(put).await?? != Put::ConditionFailed)
    }

    /// Under the same prefix as the records, so that the same permissions apply.
    fn probe_key(&self) -> String {
        self.objects.config.key_start() + ".nats-sink-probe"
    }
}

impl From<S3Error> for Failure {
    fn from(error: S3Error) -> Self {
        match error.fault {
            S3Fault::BadObject => Rejection::new(ErrorType::PermanentSink, error.reason).into(),
            _ => error.reason.into(),
        }
    }
}

#[async_trait]
impl KeyedStore for S3Store {
    fn key(&self, record: &Record) -> Result<String, Rejection> {
        let key = self.objects.config.key(record)?;
        self.objects.check_key(&key).map(|()| key)
    }

    fn second_key(&self, usual: &str, tag: &str) -> String {
        self.objects.config.second_key(usual, tag)
    }

    async fn put(&self, key: &str, record: &Record, only_if_absent: bool) -> Result<bool, Failure> {
        let object = self.objects.object(key, record)?;
        let sidecar = self.objects.sidecar(key, record)?;
        let is_stored = self.upload(&object, only_if_absent).await?;
        if let Some(sidecar) = sidecar.filter(|_| is_stored) {
            self.upload(&sidecar, only_if_absent).await?;
        }
        Ok(is_stored)
    }

    async fn find(&self, key: &str, record: &Record) -> Result<Occupant, Failure> {
        let limit = (self.objects.config.max_object_bytes.usize()).max(LEAST_READ_LIMIT_BYTES);
        match self.retried(|| self.bucket.get(key, limit)).await? {
            Ok(Some(object)) => Ok(self.objects.judge(&object, record)),
            Ok(None) => Ok(Occupant::Nothing),
            Err(error) if error.fault == S3Fault::Denied => Ok(Occupant::Hidden(error.reason)),
            Err(error) => Err(error.into()),
        }
    }

    async fn complete(&self, key: &str, record: &Record) -> Result<(), Failure> {
        // Under `replace` an object is kept only for a later message, whose sidecar this is not.
        let is_ours = self.objects.config.duplicate_policy != DuplicatePolicy::Replace;
        if let Some(sidecar) = self.objects.sidecar(key, record)?.filter(|_| is_ours) {
            self.upload(&sidecar, true).await?;
        }
        Ok(())
    }

    async fn check(&self) -> Result<(), WriteError> {
        match self.bucket.get(&self.probe_key(), 0).await {
            // An account that may only put is enough.
            Err(error) if error.fault != S3Fault::Denied => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn examine(&self) -> Result<Examined, WriteError> {
        match self.bucket.get(&self.probe_key(), 0).await {
            Ok(_) => Ok(Examined::Ready),
            Err(error) if error.fault == S3Fault::Denied => Ok(Examined::Unknown),
            Err(error) => Err(error.into()),
        }
    }

    async fn test(&self) -> Result<(), WriteError> {
        let (key, headers) = (self.probe_key(), &self.objects.sidecar_headers);
        if self.objects.config.duplicate_policy == DuplicatePolicy::Replace {
            let put = (self.bucket).put(&key, "{}".into(), headers.clone(), Condition::Always);
            let _stored = put.await?;
            self.bucket.delete(&key).await.ok();
        } else if !self.bucket.honours_if_absent(&key, headers).await? {
            return Err(WriteError::Misconfigured(Reason::new(
                "the store ignores If-None-Match, so one message could overwrite another; use a \
                 store that honours it, or duplicate_policy \"replace\", which reads before it writes",
            )));
        }
        Ok(())
    }
}
