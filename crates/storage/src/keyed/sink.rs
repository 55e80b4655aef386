//! The duplicate policies, and keeping both messages of a clash.

use std::sync::{Arc, Once};

use nats_sink_model::record::{ErrorType, Reason, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, Outcome, Sink, SinkProfile, WriteError, async_trait};

use super::{DuplicatePolicy, Existing, Failure, KeyStrategy, KeyedStore, Lanes, StoredCopy};
use crate::fingerprint::Fingerprint;

pub struct KeyedSink<S> {
    store: S,
    strategy: KeyStrategy,
    policy: DuplicatePolicy,
    lanes: Lanes,
    clash_warning: Once,
    unreadable_warning: Once,
}

impl<S: KeyedStore> KeyedSink<S> {
    pub fn new(store: S, strategy: KeyStrategy, policy: DuplicatePolicy, width: usize) -> Self {
        Self {
            store,
            strategy,
            policy,
            lanes: Lanes::new(width),
            clash_warning: Once::new(),
            unreadable_warning: Once::new(),
        }
    }

    async fn outcome(&self, key: &Result<String, Rejection>, record: &Record) -> Outcome {
        let placed = match key {
            Ok(key) => self.place(key, record).await,
            Err(rejection) => Err(rejection.clone().into()),
        };
        match placed {
            Ok(outcome) => outcome,
            Err(Failure::Rejected(rejection)) => Outcome::Rejected(rejection),
            Err(Failure::Suspect(rejection)) => Outcome::Suspect(rejection),
            Err(Failure::Retry(reason)) => Outcome::Retry(reason),
        }
    }

    async fn place(&self, usual: &str, record: &Record) -> Result<Outcome, Failure> {
        match self.claim(usual, record).await? {
            Existing::Nothing => return Ok(Outcome::Stored),
            Existing::SameMessage(copy) => return self.apply_policy(usual, record, copy).await,
            Existing::OtherMessage => self.clash_warning.call_once(|| warn_of_clash(record)),
            Existing::Unreadable(why) => {
                self.unreadable_warning
                    .call_once(|| self.warn_of_unreadable(&why));
                // Without proof that it is a duplicate, a second copy is better than none.
                let needs_no_proof = match self.policy {
                    DuplicatePolicy::Replace => true,
                    DuplicatePolicy::FailExisting => !record.origin.is_redelivery(),
                    DuplicatePolicy::SkipExisting => false,
                };
                if needs_no_proof {
                    return self
                        .apply_policy(usual, record, StoredCopy::default())
                        .await;
                }
            }
        }
        let tag = Fingerprint::of(record).tag(self.strategy.meaning());
        let second = self.store.second_key(usual, &tag);
        let copy = match self.claim(&second, record).await? {
            Existing::Nothing => return Ok(Outcome::Stored),
            Existing::SameMessage(copy) => copy,
            Existing::OtherMessage | Existing::Unreadable(_) => StoredCopy {
                is_another_attempt: record.origin.is_redelivery(),
                is_better: false,
            },
        };
        self.apply_policy(&second, record, copy).await
    }

    /// Stores the record if the key is free, and says what was there before.
    async fn claim(&self, key: &str, record: &Record) -> Result<Existing, Failure> {
        // `replace` must work with a store that has no conditional put.
        if self.policy == DuplicatePolicy::Replace {
            let existing = self.store.find(key, record).await?;
            if matches!(existing, Existing::Nothing) {
                self.store.put(key, record, false).await?;
            }
            return Ok(existing);
        }
        if self.store.put(key, record, true).await? {
            return Ok(Existing::Nothing);
        }
        match self.store.find(key, record).await? {
            Existing::Nothing => Err(Reason::new("a key was taken, and then held nothing").into()),
            existing => Ok(existing),
        }
    }

    async fn apply_policy(
        &self,
        key: &str,
        record: &Record,
        copy: StoredCopy,
    ) -> Result<Outcome, Failure> {
        match self.policy {
            DuplicatePolicy::Replace if !copy.is_better => {
                self.store.put(key, record, false).await?;
                Ok(Outcome::Stored)
            }
            DuplicatePolicy::FailExisting if !copy.is_another_attempt => {
                let reason = format!(
                    "duplicate_policy is fail_existing, and a message with the same {} is stored",
                    self.strategy
                );
                Err(Rejection::new(ErrorType::PermanentSink, reason).into())
            }
            _ => {
                self.store.complete(key, record).await?;
                Ok(Outcome::Duplicate)
            }
        }
    }

    fn warn_of_unreadable(&self, why: &Reason) {
        let consequence = match self.policy {
            DuplicatePolicy::Replace => "whatever a key holds is overwritten",
            _ => "a message that comes again is stored once more, under a longer key",
        };
        tracing::warn!(
            "cannot read what is stored, to tell a duplicate from a clash, so {consequence}: {why}"
        );
    }
}

fn warn_of_clash(record: &Record) {
    tracing::warn!(
        "the key for {} is taken by another message, as after a stream is re-created; both are \
         kept, the new one under a longer key. Further clashes are not logged",
        record.idempotency_key().to_string().escape_debug()
    );
}

#[async_trait]
impl<S: KeyedStore> Sink for KeyedSink<S> {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let keys: Vec<_> = batch.iter().map(|record| self.store.key(record)).collect();
        let lanes: Vec<_> = keys.iter().map(|key| key.as_deref().ok()).collect();
        let write = |position: usize| self.outcome(&keys[position], &batch[position]);
        self.lanes.run(&lanes, write).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.store.check().await
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        self.store.check_read_only().await
    }

    async fn test(&self) -> Result<(), WriteError> {
        self.store.test().await
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            order_free: self.strategy.is_unique_to_a_message(),
            ..SinkProfile::default()
        }
    }
}
