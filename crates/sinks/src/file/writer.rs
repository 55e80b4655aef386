//! Turns records into entries for the disk store, and what became of those into outcomes.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Once};

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::sink::{Outcome, Sink, SinkProfile, WriteError, async_trait};

use super::config::{DuplicatePolicy, FileConfig, FilenameStrategy};
use super::stored::{self, Stored};
use super::{document, names};
use crate::disk::{Entry, Occupant, Placed, Placement, Store, StoreOptions};
use crate::fingerprint::{Fingerprint, KeyMeaning};

pub(super) struct FileSink {
    config: Arc<FileConfig>,
    store: Arc<Store>,
    clash_warning: Once,
}

impl FileSink {
    pub fn new(config: FileConfig, root: PathBuf) -> Self {
        let store = Store::new(StoreOptions {
            root,
            create_root: config.create_directory,
            fsync: config.fsync,
            depth: usize::from(config.partition_by_subject),
        });
        Self {
            config: Arc::new(config),
            store: Arc::new(store),
            clash_warning: Once::new(),
        }
    }

    fn entry(&self, record: &Arc<Record>) -> Result<MessageFile, Rejection> {
        let stem = names::stem(record, self.config.filename_strategy)?;
        self.config.payload_mode.apply(record.payload())?;
        let folder = match self.config.partition_by_subject {
            true => names::partition(&record.subject).into_owned(),
            false => String::new(),
        };
        Ok(MessageFile {
            config: Arc::clone(&self.config),
            record: Arc::clone(record),
            folder,
            stem,
        })
    }

    fn outcome(&self, record: &Record, placement: Placement<Outcome>) -> Outcome {
        match placement {
            Ok(Placed::Written { choice }) => {
                if choice > 0 {
                    self.clash_warning.call_once(|| warn_of_clash(record));
                }
                Outcome::Stored
            }
            Ok(Placed::Found(outcome)) => outcome,
            Err(error) => Outcome::Retry(error.reason),
        }
    }
}

fn warn_of_clash(record: &Record) {
    tracing::warn!(
        "the file name for {} is taken by another message or an unreadable file, as after a \
         stream is re-created; both are kept, the new one under a longer name. Further clashes \
         are not logged",
        record.idempotency_key().to_string().escape_debug()
    );
}

#[async_trait]
impl Sink for FileSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let mut entries = Vec::with_capacity(batch.len());
        let mut admit = |record| self.entry(record).map(|entry| entries.push(entry)).err();
        let refusals: Vec<_> = batch.iter().map(&mut admit).collect();
        let placements = self.store.place(entries).await?;

        let failures = placements.iter().filter(|placed| placed.is_err());
        if let (true, Some(Err(error))) = (failures.count() == batch.len(), placements.first()) {
            return Err(error.clone().into());
        }
        let mut placements = placements.into_iter();
        let outcome = |(record, refusal): (&Arc<Record>, _)| match refusal {
            Some(rejection) => Some(Outcome::Rejected(rejection)),
            None => Some(self.outcome(record, placements.next()?)),
        };
        Ok(batch.iter().zip(refusals).filter_map(outcome).collect())
    }

    async fn check(&self) -> Result<(), WriteError> {
        Ok(self.store.check().await?)
    }

    fn profile(&self) -> SinkProfile {
        SinkProfile {
            // Under the other strategies, order decides which of two messages is the one kept.
            order_free: self.config.filename_strategy == FilenameStrategy::StreamSequence,
            ..SinkProfile::default()
        }
    }
}

struct MessageFile {
    config: Arc<FileConfig>,
    record: Arc<Record>,
    folder: String,
    stem: String,
}

impl MessageFile {
    fn key_meaning(&self) -> KeyMeaning {
        match self.config.filename_strategy {
            FilenameStrategy::StreamSequence => KeyMeaning::StreamMessage,
            FilenameStrategy::PayloadSha256 => KeyMeaning::SubjectAndPayload,
            FilenameStrategy::MessageId if self.config.partition_by_subject => {
                KeyMeaning::SubjectAndMessageId
            }
            FilenameStrategy::MessageId => KeyMeaning::MessageId,
        }
    }

    /// True if the file comes from another attempt to store this very message, whose ACK was lost
    /// or is late. That is no fault of the message, so it must not become a dead letter.
    fn is_another_attempt(&self, ours: &Fingerprint, stored: &Stored) -> bool {
        let overtook_us = stored.received_at >= Some(self.record.received_at);
        ours.is_duplicate_of(&stored.fingerprint, KeyMeaning::StreamMessage)
            && (self.record.origin.is_redelivery() || overtook_us)
    }
}

impl Entry for MessageFile {
    type Found = Outcome;

    fn folder(&self) -> &str {
        &self.folder
    }

    fn name(&self, choice: usize) -> String {
        let (stem, extension) = (&self.stem, self.config.extension());
        let tag = || Fingerprint::of(&self.record).tag(self.key_meaning());
        match choice {
            0 => [stem, extension].concat(),
            1 => format!("{stem}.{}{extension}", tag()),
            _ => format!("{stem}.{}-{choice}{extension}", tag()),
        }
    }

    fn content(&self) -> io::Result<Vec<u8>> {
        let payload = self.config.payload_mode.apply(self.record.payload());
        document::encode(
            &self.config,
            &self.record,
            payload.map_err(io::Error::other)?,
        )
    }

    fn judge(&self, occupant: &File) -> io::Result<Occupant<Outcome>> {
        let ours = Fingerprint::of(&self.record);
        let is_ours =
            |stored: &Stored| ours.is_duplicate_of(&stored.fingerprint, self.key_meaning());
        let Some(stored) = stored::read(occupant)?.filter(is_ours) else {
            return Ok(Occupant::Unrelated);
        };
        let would_lose_the_body = ours.body_is_omitted && !stored.fingerprint.body_is_omitted;
        Ok(match self.config.duplicate_policy {
            DuplicatePolicy::Overwrite if !would_lose_the_body => Occupant::Replace,
            DuplicatePolicy::Fail if !self.is_another_attempt(&ours, &stored) => {
                let reason = format!(
                    "duplicate_policy is fail, and sequence {} is already stored under the same {}",
                    stored.fingerprint.stream_sequence, self.config.filename_strategy
                );
                Occupant::Keep(Outcome::Rejected(Rejection::new(
                    ErrorType::PermanentSink,
                    reason,
                )))
            }
            _ => Occupant::Keep(Outcome::Duplicate),
        })
    }
}
