//! A bucket as a store of one object, and perhaps a sidecar, for each record.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, WriteError, async_trait};
use nats_sink_net::s3::{Bucket, Condition, Put, S3Error, S3Fault};

use super::S3Config;
use super::former::FormerKeys;
use super::objects::{Objects, Upload};
use nats_sink_net::endpoint::{Retrier, Retryable};
use nats_sink_storage::keyed::{DuplicatePolicy, Existing, Failure, KeyedStore, OnDemand};

/// An object that was stored under a higher `max_object_bytes` must still be readable.
const LEAST_READ_LIMIT_BYTES: usize = 128 << 20;

pub(super) struct S3Store {
    bucket: Bucket,
    objects: Objects,
    retrier: Retrier,
    /// Ready once the store has refused to create an object that exists.
    probed: OnDemand<()>,
    former_keys: FormerKeys,
}

impl S3Store {
    pub fn new(config: &S3Config) -> Result<Self, Reason> {
        Ok(Self {
            objects: Objects::new(config.clone())?,
            retrier: Retrier::new(config.retry()),
            bucket: config.open_bucket()?,
            probed: OnDemand::default(),
            former_keys: FormerKeys::default(),
        })
    }

    /// The outer error is what retries did not mend; the inner, what they cannot.
    async fn retried<T, F>(&self, call: impl Fn() -> F) -> Result<Result<T, S3Error>, Failure>
    where
        F: Future<Output = Result<T, S3Error>>,
    {
        let is_unexplained = AtomicBool::new(false);
        let attempt = || async {
            match call().await {
                Err(error) if error.fault == S3Fault::Unavailable => {
                    is_unexplained.store(error.is_unexplained, Relaxed);
                    Err(Retryable {
                        reason: error.reason,
                        retry_after: error.retry_after,
                    })
                }
                settled => Ok(settled),
            }
        };
        let settled = self.retrier.run(attempt).await;
        settled.map_err(|reason| match is_unexplained.load(Relaxed) {
            true => Failure::Suspect(refusal(reason)),
            false => Failure::Retry(reason),
        })
    }

    fn blame(&self, error: S3Error) -> Failure {
        match error.fault {
            S3Fault::TooLarge => Failure::Rejected(refusal(error.reason)),
            S3Fault::BadKey => self.blame_key(refusal(error.reason)),
            _ if error.is_unexplained => Failure::Suspect(refusal(error.reason)),
            _ => Failure::Retry(error.reason),
        }
    }

    /// No publisher chooses a stream's name or a sequence, and all later messages would follow.
    fn blame_key(&self, rejection: Rejection) -> Failure {
        match self.objects.config.key_strategy.is_unique_to_a_message() {
            true => Failure::Retry(rejection.reason),
            false => Failure::Rejected(rejection),
        }
    }

    fn check_key(&self, key: &str) -> Result<(), Failure> {
        (self.objects.check_key(key)).map_err(|rejection| self.blame_key(rejection))
    }

    /// Every policy but `replace` relies on the store to keep an object that exists.
    async fn require_conditions(&self) -> Result<(), WriteError> {
        if self.objects.config.duplicate_policy == DuplicatePolicy::Replace {
            return Ok(());
        }
        let probe = async {
            let (key, headers) = (self.probe_key(), &self.objects.sidecar_headers);
            match Box::pin(self.bucket.honours_if_absent(&key, headers)).await {
                Ok(true) => Ok(()),
                Ok(false) => Err(WriteError::Misconfigured(Reason::new(
                    "the store ignores If-None-Match, so one message could overwrite another; use a \
                     store that honours it, or duplicate_policy \"replace\", which reads before it writes",
                ))),
                Err(mut error) => {
                    error.reason = format!("cannot put the probe {key}: {error}").into();
                    Err(error.into())
                }
            }
        };
        self.probed.get(|()| true, probe).await.map(drop)
    }

    /// `key`, unless the record's object was stored under another before digests were keyed.
    async fn locate<'a>(&self, key: &'a str, record: &Record) -> Result<Cow<'a, str>, Failure> {
        let find = || (self.former_keys).find(&self.bucket, &self.objects.config, key, record);
        let former = match record.is_sealed() {
            true => (self.retried(find).await?).map_err(|error| error.reason)?,
            false => None,
        };
        Ok(former.map_or(key.into(), Cow::Owned))
    }

    async fn upload(&self, upload: &Upload, only_if_absent: bool) -> Result<bool, Failure> {
        let condition = match only_if_absent {
            true => Condition::IfAbsent,
            false => Condition::Always,
        };
        let Upload { key, headers, body } = upload;
        let put = || (self.bucket).put(key, body.clone(), headers.clone(), condition);
        let answer = self.retried(put).await?;
        Ok(answer.map_err(|error| self.blame(error))? != Put::ConditionFailed)
    }

    /// Under the same prefix as the records, so that the same permissions apply.
    fn probe_key(&self) -> String {
        self.objects.config.key_start() + ".nats-sink-probe"
    }
}

fn refusal(reason: Reason) -> Rejection {
    Rejection::new(ErrorType::PermanentSink, reason)
}

#[async_trait]
impl KeyedStore for S3Store {
    fn key(&self, record: &Record) -> Result<String, Rejection> {
        self.objects.config.key(record)
    }

    fn second_key(&self, usual: &str, tag: &str) -> String {
        self.objects.config.second_key(usual, tag)
    }

    async fn put(&self, key: &str, record: &Record, only_if_absent: bool) -> Result<bool, Failure> {
        let key = &*self.locate(key, record).await?;
        let object = self.objects.object(key, record)?;
        let sidecar = self.objects.sidecar(key, record)?;
        self.check_key(key)?;
        (sidecar.iter()).try_for_each(|sidecar| self.check_key(&sidecar.key))?;
        self.require_conditions().await.map_err(Reason::new)?;
        let is_stored = self.upload(&object, only_if_absent).await?;
        if let Some(sidecar) = sidecar.filter(|_| is_stored) {
            self.upload(&sidecar, only_if_absent).await?;
        }
        Ok(is_stored)
    }

    async fn find(&self, key: &str, record: &Record) -> Result<Existing, Failure> {
        self.check_key(key)?;
        let key = &*self.locate(key, record).await?;
        let limit = (self.objects.config.max_object_bytes.usize()).max(LEAST_READ_LIMIT_BYTES);
        match self.retried(|| self.bucket.get(key, limit)).await? {
            Ok(Some(object)) => Ok(self.objects.judge(&object, record)),
            Ok(None) => Ok(Existing::Nothing),
            Err(error) if error.fault == S3Fault::Denied => Ok(Existing::Unreadable(error.reason)),
            Err(error) => Err(self.blame(error)),
        }
    }

    async fn complete(&self, key: &str, record: &Record) -> Result<(), Failure> {
        let key = &*self.locate(key, record).await?;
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
            _ => self.require_conditions().await,
        }
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        match self.bucket.get(&self.probe_key(), 0).await {
            Ok(_) => Ok(CheckOutcome::Ready),
            Err(error) if error.fault == S3Fault::Denied => Ok(CheckOutcome::Unknown),
            Err(error) => Err(error.into()),
        }
    }

    async fn test(&self) -> Result<(), WriteError> {
        let (key, headers) = (self.probe_key(), &self.objects.sidecar_headers);
        if self.objects.config.duplicate_policy == DuplicatePolicy::Replace {
            let put = (self.bucket).put(&key, "{}".into(), headers.clone(), Condition::Always);
            let _stored = put.await?;
            self.bucket.delete(&key).await.ok();
        }
        self.require_conditions().await
    }
}
