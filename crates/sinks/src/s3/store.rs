//! A bucket as a store of one object, and perhaps a sidecar, for each record.

use std::borrow::Cow;

use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, WriteError, async_trait};
use nats_sink_net::bucket::{Bucket, BucketError, Fault, PART_BYTES, Put, PutMode};
use nats_sink_net::endpoint::{Retrier, Retryable};
use nats_sink_storage::keyed::{DuplicatePolicy, Existing, Failure, KeyedStore, OnDemand};
use tokio::sync::OnceCell;

use super::S3Config;
use super::objects::{Objects, Upload};
use super::unkeyed_names::UnkeyedNames;

/// An object that was stored under a higher `max_object_bytes` must still be readable.
const LEAST_READ_LIMIT_BYTES: usize = 128 << 20;

pub(super) struct S3Store {
    bucket: Bucket,
    objects: Objects,
    retrier: Retrier,
    /// Ready once the store has refused to create an object that exists.
    probed: OnDemand<()>,
    /// Whether it also refuses an upload in parts. The first large object asks.
    takes_parts: OnceCell<bool>,
    unkeyed_names: UnkeyedNames,
}

impl S3Store {
    pub fn new(config: &S3Config) -> Result<Self, Reason> {
        Ok(Self {
            objects: Objects::new(config.clone())?,
            retrier: Retrier::new(config.retry()),
            bucket: config.access().open(&config.bucket, None)?,
            probed: OnDemand::default(),
            takes_parts: OnceCell::new(),
            unkeyed_names: UnkeyedNames::default(),
        })
    }

    /// The outer error is what retries did not mend; the inner, what they cannot.
    async fn retried<T, F>(&self, call: impl Fn() -> F) -> Result<Result<T, BucketError>, Failure>
    where
        F: Future<Output = Result<T, BucketError>>,
    {
        let attempt = || async {
            match call().await {
                Err(error) if error.fault == Fault::Unavailable => Err(Retryable {
                    retry_after: error.retry_after,
                    reason: self.blame(error),
                }),
                settled => Ok(settled),
            }
        };
        self.retrier.run(attempt).await
    }

    fn blame(&self, error: BucketError) -> Failure {
        match error.fault {
            Fault::TooLarge => Failure::Rejected(refusal(error.reason)),
            Fault::BadKey => self.blame_key(refusal(error.reason)),
            _ if error.is_unexplained => Failure::Suspect(refusal(error.reason)),
            _ => Failure::Retry(error.reason),
        }
    }

    /// No publisher chooses a stream's name or a sequence, and all later messages would follow.
    fn blame_key(&self, rejection: Rejection) -> Failure {
        if self.objects.config.key_strategy.is_unique_to_a_message() {
            Failure::Retry(rejection.reason)
        } else {
            Failure::Rejected(rejection)
        }
    }

    fn check_key(&self, key: &str) -> Result<(), Failure> {
        self.objects
            .check_key(key)
            .map_err(|rejection| self.blame_key(rejection))
    }

    /// Every policy but `replace` relies on the store to keep an object that exists.
    async fn require_conditions(&self) -> Result<(), WriteError> {
        if self.objects.config.duplicate_policy == DuplicatePolicy::Replace {
            return Ok(());
        }
        let probe = async {
            let (key, attributes) = (self.probe_key(), &self.objects.sidecar_attributes);
            match Box::pin(self.bucket.honours(PutMode::Create, &key, attributes)).await {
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
        if !record.is_sealed() || record.is_replaced() {
            return Ok(key.into());
        }
        let find = || {
            self.unkeyed_names
                .find(&self.bucket, &self.objects.config, key, record)
        };
        let unkeyed = self.retried(find).await?.map_err(|error| error.reason)?;
        Ok(unkeyed.map_or(key.into(), Cow::Owned))
    }

    /// A store that refuses uploads in parts, or lets them overwrite, is sent whole objects. So
    /// is one that fails to answer, and the next large object asks it again.
    async fn takes_parts(&self) -> bool {
        let (key, attributes) = (self.probe_key(), &self.objects.sidecar_attributes);
        let probe = || {
            self.bucket
                .honours(PutMode::CreateInParts, &key, attributes)
        };
        let answer = || async { self.retried(probe).await.map(|honours| honours == Ok(true)) };
        matches!(self.takes_parts.get_or_try_init(answer).await, Ok(true))
    }

    async fn upload(&self, upload: &Upload, only_if_absent: bool) -> Result<bool, Failure> {
        let (key, attributes, body) = (&upload.key, &upload.attributes, &upload.body);
        let mode = if !only_if_absent {
            PutMode::Overwrite
        } else if body.len() > PART_BYTES && Box::pin(self.takes_parts()).await {
            PutMode::CreateInParts
        } else {
            PutMode::Create
        };
        let answer = self
            .retried(|| self.bucket.put(key, body, attributes, mode))
            .await?;
        Ok(answer.map_err(|error| self.blame(error))? == Put::Stored)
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
        if let Some(sidecar) = &sidecar {
            self.check_key(&sidecar.key)?;
        }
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
        let largest = self.objects.config.max_object_bytes.usize();
        let limit = largest.max(LEAST_READ_LIMIT_BYTES);
        match self.retried(|| self.bucket.get(key, limit)).await? {
            Ok(Some(object)) => Ok(self.objects.judge(&object, record)),
            Ok(None) => Ok(Existing::Nothing),
            Err(error) if error.fault == Fault::Denied => Ok(Existing::Unreadable(error.reason)),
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
            Err(error) if error.fault != Fault::Denied => Err(error.into()),
            _ => self.require_conditions().await,
        }
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        match self.bucket.get(&self.probe_key(), 0).await {
            Ok(_) => Ok(CheckOutcome::Ready),
            Err(error) if error.fault == Fault::Denied => Ok(CheckOutcome::Unknown),
            Err(error) => Err(error.into()),
        }
    }

    async fn test(&self) -> Result<(), WriteError> {
        let (key, attributes) = (self.probe_key(), &self.objects.sidecar_attributes);
        if self.objects.config.duplicate_policy == DuplicatePolicy::Replace {
            let body = "{}".into();
            let _stored = self
                .bucket
                .put(&key, &body, attributes, PutMode::Overwrite)
                .await?;
            self.bucket.delete(&key).await.ok();
        }
        self.require_conditions().await
    }
}
