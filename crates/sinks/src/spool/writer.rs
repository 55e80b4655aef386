//! Turns records into entries for the disk store, within the spool's limits.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use nats_sink_model::record::{Reason, Record, Rejection, Sha256, Timestamp};
use nats_sink_model::sink::{CheckOutcome, Outcome, Sink, WriteError, async_trait};
use nats_sink_storage::body_digests::BodyDigests;
use nats_sink_storage::disk::{
    Earlier, ExistingFile, NewFile, RecordOutcomes, Store, StoreOptions, stem_for,
};
use nats_sink_storage::fingerprint::{Fingerprint, KeyMeaning};
use nats_sink_storage::read_back::read_bounded;
use nats_sink_storage::spool::EXTENSION;
use parking_lot::Mutex;

use super::document::Document;
use super::usage::{Amount, Usage};
use super::{SpoolConfig, SpoolReader};

pub(super) struct SpoolSink {
    spool: Arc<Spool>,
    store: Arc<Store>,
    outcomes: RecordOutcomes,
    /// Held for a whole write. Each file gets a later time, so that forwarding keeps the order.
    last_time_ns: tokio::sync::Mutex<i64>,
}

struct Spool {
    config: SpoolConfig,
    root: PathBuf,
    keys: SpoolReader,
    usage: Mutex<Usage>,
}

impl SpoolSink {
    pub fn new(config: &SpoolConfig) -> Result<Self, Reason> {
        let spool = Spool {
            config: config.clone(),
            root: config.directory.path()?,
            keys: SpoolReader::new(config)?,
            usage: Mutex::new(Usage::new(config)),
        };
        let store = Store::new(StoreOptions {
            root: spool.root.clone(),
            create_root: config.create_directory,
            fsync: config.fsync,
            modes: (&config.file_permissions).into(),
            depth: 0,
        });
        Ok(Self {
            spool: Arc::new(spool),
            store: Arc::new(store),
            outcomes: RecordOutcomes::default(),
            last_time_ns: tokio::sync::Mutex::new(0),
        })
    }

    fn entry(&self, record: &Arc<Record>, spooled_at_ns: i64) -> Result<SpoolFile, Rejection> {
        self.spool.config.payload_mode.apply(record.payload())?;
        Ok(SpoolFile {
            spool: Arc::clone(&self.spool),
            record: Arc::clone(record),
            key_sha256: Sha256::of(record.idempotency_key().to_string().as_bytes()),
            spooled_at_ns,
        })
    }

    async fn review_usage(&self, coming: Amount) -> Result<(), WriteError> {
        if !self.spool.usage.lock().needs_count(coming) {
            return Ok(());
        }
        let spool = Arc::clone(&self.spool);
        let counted =
            tokio::task::spawn_blocking(move || spool.usage.lock().count(&spool.root)).await;
        let Err(cause) = counted.unwrap_or_else(|panic| Err(panic.into())) else {
            return Ok(());
        };
        // The store's own words say how to mend the usual causes.
        self.store.check().await?;
        let reason = format!("cannot list {}: {cause}", self.spool.root.display());
        Err(WriteError::Unavailable(reason.into()))
    }
}

#[async_trait]
impl Sink for SpoolSink {
    async fn write(&self, batch: &[Arc<Record>]) -> Result<Vec<Outcome>, WriteError> {
        /// A file is seldom larger than this many times its record's weight.
        const GROWTH: usize = 12;
        let mut last_time_ns = self.last_time_ns.lock().await;
        let weight: usize = batch.iter().map(|record| record.weight_bytes()).sum();
        let coming = Amount {
            records: batch.len() as u64,
            bytes: (weight * GROWTH) as u64,
        };
        self.review_usage(coming).await?;
        let now_ns = Timestamp::now().epoch_micros().saturating_mul(1000);
        let entry = |record| {
            *last_time_ns = now_ns.max(*last_time_ns + 1);
            self.entry(record, *last_time_ns)
        };
        let entries = batch.iter().map(entry).collect();
        let place = |entries| self.store.place(entries);
        self.outcomes.write(batch, entries, place).await
    }

    async fn check(&self) -> Result<(), WriteError> {
        Ok(self.store.check().await?)
    }

    async fn check_read_only(&self) -> Result<CheckOutcome, WriteError> {
        Ok(self.store.check_read_only().await?)
    }
}

struct SpoolFile {
    spool: Arc<Spool>,
    record: Arc<Record>,
    key_sha256: Sha256,
    spooled_at_ns: i64,
}

impl NewFile for SpoolFile {
    type Kept = Outcome;

    fn folder(&self) -> &str {
        ""
    }

    fn name(&self, choice: usize) -> String {
        let usual = self.key_sha256.to_string();
        stem_for(&self.record, KeyMeaning::StreamMessage, &usual, choice) + EXTENSION
    }

    fn content(&self) -> io::Result<Vec<u8>> {
        let config = &self.spool.config;
        let preview = config.payload_mode.apply(self.record.payload());
        let document = Document {
            config,
            record: &self.record,
            preview: preview.map_err(io::Error::other)?,
            key_sha256: self.key_sha256,
            spooled_at_ns: self.spooled_at_ns,
        };
        let content = document.encode(self.spool.keys.sealer());
        content.map_err(io::Error::other)
    }

    /// Not in `content`, so that a full spool still recognises a duplicate.
    fn admit(&self, size_bytes: usize) -> io::Result<()> {
        self.spool.usage.lock().reserve(size_bytes as u64)
    }

    fn judge(&self, existing: &File) -> io::Result<ExistingFile<Outcome>> {
        let Ok(stored) = self.spool.keys.parse(&read_bounded(existing)?) else {
            return Ok(ExistingFile::Unrelated);
        };
        let earlier = Earlier {
            fingerprint: Fingerprint {
                body: BodyDigests::of_stored(stored.payload().bytes()),
                ..Fingerprint::of(&stored)
            },
            received_at: Some(stored.received_at),
        };
        let outcome = earlier.outcome_for(&self.record, self.spool.config.duplicate_policy);
        Ok(outcome.map_or(ExistingFile::Unrelated, ExistingFile::Keep))
    }
}
