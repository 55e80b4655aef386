//! What a store of one object for each key must do for [`KeyedSink`](super::KeyedSink).

use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, WriteError, async_trait};

use crate::document::read;
use crate::fingerprint::{Fingerprint, KeyMeaning};

/// Each put must be atomic, and durable when it returns.
#[async_trait]
pub trait KeyedStore: Send + Sync {
    /// The usual key, which is that of nats-sinks.
    fn key(&self, record: &Record) -> Result<String, Rejection>;

    /// The key for a record whose usual one holds another message. It must hold the whole `tag`,
    /// and be nobody's usual key, for whatever is found under it counts as the same message.
    fn second_key(&self, usual: &str, tag: &str) -> String;

    /// False if `only_if_absent` is set and the key is known to be taken.
    async fn put(&self, key: &str, record: &Record, only_if_absent: bool) -> Result<bool, Failure>;

    async fn find(&self, key: &str, record: &Record) -> Result<Existing, Failure>;

    /// Adds what an interrupted put may have left out beside an object that is kept.
    async fn complete(&self, _key: &str, _record: &Record) -> Result<(), Failure> {
        Ok(())
    }

    /// As [`Sink::check`](nats_sink_model::sink::Sink::check).
    async fn check(&self) -> Result<(), WriteError>;

    /// As [`Sink::check_read_only`](nats_sink_model::sink::Sink::check_read_only).
    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        Ok(CheckOutcome::Unknown)
    }

    /// As [`Sink::test`](nats_sink_model::sink::Sink::test).
    async fn test(&self) -> Result<(), WriteError> {
        self.check().await
    }
}

#[derive(derive_more::From)]
pub enum Failure {
    #[from]
    Rejected(Rejection),
    /// The store refused it, and either may be at fault.
    Suspect(Rejection),
    #[from]
    Retry(Reason),
}

/// What a key holds, as seen by one record.
pub enum Existing {
    Nothing,
    /// The store does not let us read it.
    Unreadable(Reason),
    /// Another message, or no record at all.
    OtherMessage,
    /// The same message, by what the key stands for.
    SameMessage(StoredCopy),
}

#[derive(Default)]
pub struct StoredCopy {
    /// It comes from another attempt to store this very message.
    pub is_another_attempt: bool,
    /// It is a later message, or has the payload that this one lacks.
    pub is_better: bool,
}

impl Existing {
    /// Judges a stored [document](crate::document), which may be compressed.
    pub fn of_document(bytes: &[u8], record: &Record, meaning: KeyMeaning) -> Self {
        let ours = Fingerprint::of(record);
        match read::earlier(bytes) {
            Some(stored) if ours.is_duplicate_of(&stored.fingerprint, meaning) => {
                Self::SameMessage(StoredCopy {
                    is_another_attempt: stored.is_another_attempt_at(record),
                    is_better: stored.fingerprint.is_better_than(record),
                })
            }
            _ => Self::OtherMessage,
        }
    }
}
