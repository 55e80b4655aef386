//! Turns records into entries for the disk store, and what became of those into outcomes.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use nats_sink_model::record::{ErrorType, Record, Rejection};
use nats_sink_model::sink::{CheckOutcome, Outcome, Sink, SinkProfile, WriteError, async_trait};
use nats_sink_storage::disk::{
    Earlier, ExistingFile, NewFile, RecordOutcomes, Store, StoreOptions, stem_for, unkeyed_stem_for,
};
use nats_sink_storage::document::read;
use nats_sink_storage::fingerprint::{Fingerprint, KeyMeaning};
use nats_sink_storage::read_back::read_bounded;

use super::config::{DuplicatePolicy, FileConfig, FilenameStrategy};
use super::{document, names};

pub(super) struct FileSink {
    config: Arc<FileConfig>,
    store: Arc<Store>,
    outcomes: RecordOutcomes,
}

impl FileSink {
    pub fn new(config: FileConfig, root: PathBuf) -> Self {
        let store = Store::new(StoreOptions {
            root,
            create_root: config.create_directory,
            fsync: config.fsync,
            modes: (&config.file_permissions).into(),
            depth: usize::from(config.partition_by_subject),
        });
        Self {
            config: Arc::new(config),
            store: Arc::new(store),
            outcomes: RecordOutcomes::default(),
        }
    }

    fn entry(&self, record: &Arc<Record>) -> Result<MessageFile, Rejection> {
        let stem = names::stem(record, self.config.filename_strategy)?;
        self.config.payload_mode.apply(record.payload())?;
        let folder = if self.config.partition_by_subject {
            names::partition(&record.subject).into_owned()
        } else {
            String::new()
        };
        Ok(MessageFile {
            config: Arc::clone(&self.config),
            record: Arc::clone(record),
            folder,
            stem,
        })
    }
}

#[async_trait]
impl Sink for FileSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        let entries = batch.iter().map(|record| self.entry(record));
        let place = |entries| self.store.place(entries);
        self.outcomes.write(batch, entries.collect(), place).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        Ok(self.store.check().await?)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        Ok(self.store.check_read_only().await?)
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

    /// The name with an unkeyed digest, if nats-sinks or 0.1.0 has left a file under it.
    fn unkeyed_name(&self, choice: usize) -> Option<String> {
        let (record, meaning) = (&self.record, self.key_meaning());
        let usual = match meaning {
            _ if !record.is_sealed() || record.is_replaced() => return None,
            KeyMeaning::SubjectAndPayload => names::by_digest(record, record.secret_sha256()),
            _ if choice > 0 => self.stem.clone(),
            _ => return None,
        };
        let name = unkeyed_stem_for(record, meaning, &usual, choice) + self.config.extension();
        let folder = self.config.directory.path().ok()?.join(&self.folder);
        folder.join(&name).exists().then_some(name)
    }
}

impl NewFile for MessageFile {
    type Kept = Outcome;

    fn folder(&self) -> &str {
        &self.folder
    }

    fn name(&self, choice: usize) -> String {
        self.unkeyed_name(choice).unwrap_or_else(|| {
            stem_for(&self.record, self.key_meaning(), &self.stem, choice) + self.config.extension()
        })
    }

    fn content(&self) -> io::Result<Vec<u8>> {
        let payload = self.config.payload_mode.apply(self.record.payload());
        let payload = payload.map_err(io::Error::other)?;
        Ok(document::encode(&self.config, &self.record, payload))
    }

    fn judge(&self, existing: &File) -> io::Result<ExistingFile<Outcome>> {
        let ours = Fingerprint::of(&self.record);
        let is_ours =
            |stored: &Earlier| ours.is_duplicate_of(&stored.fingerprint, self.key_meaning());
        let Some(stored) = read::earlier(&read_bounded(existing)?).filter(is_ours) else {
            return Ok(ExistingFile::Unrelated);
        };
        Ok(match self.config.duplicate_policy {
            DuplicatePolicy::Overwrite if !stored.fingerprint.is_better_than(&self.record) => {
                ExistingFile::Replace
            }
            DuplicatePolicy::Fail if !stored.is_another_attempt_at(&self.record) => {
                let reason = format!(
                    "duplicate_policy is fail, and sequence {} is already stored under the same {}",
                    stored.fingerprint.stream_sequence, self.config.filename_strategy
                );
                ExistingFile::Keep(Outcome::Rejected(Rejection::new(
                    ErrorType::PermanentSink,
                    reason,
                )))
            }
            _ => ExistingFile::Keep(Outcome::Duplicate),
        })
    }
}
