//! Reads back an archive whose rows are not whole messages. Only its log can name those.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use nats_sink_model::json_object;
use nats_sink_model::record::{Reason, Record};
use nats_sink_model::sink::{WriteError, async_trait};
use nats_sink_storage::read_back::{Holding, ReadBack, ReadError, Sharing, StoredRecord, Visit};

use super::config::ArchiveConfig;
use super::iceberg::handover;
use super::index::{Digest, Identity, LogEntry};
use super::log::Log;
use super::reader::shown_path;

pub(super) struct LogReader<'a> {
    config: &'a ArchiveConfig,
    log: Log,
    /// Old entries are gone, so the log may have forgotten a message that the files hold.
    has_expired: AtomicBool,
}

impl<'a> LogReader<'a> {
    pub fn open(config: &'a ArchiveConfig) -> Result<Self, Reason> {
        let store = config.store()?;
        Ok(Self {
            config,
            log: Log { store },
            has_expired: AtomicBool::new(false),
        })
    }

    async fn read_entries(&self, visit: &mut Visit<'_>) -> Result<(), WriteError> {
        let mut oldest = None;
        while let page @ [_, ..] = &self.log.entry_numbers(oldest).await?[..] {
            for number in page {
                if let Some(entry) = self.log.entry(*number).await? {
                    self.read_entry(&entry, visit).await?;
                }
            }
            oldest = page.last().copied();
        }
        self.has_expired.store(oldest > Some(1), Ordering::Relaxed);
        Ok(())
    }

    /// Shows each message of which all files are there.
    async fn read_entry(&self, entry: &LogEntry, visit: &mut Visit<'_>) -> Result<(), WriteError> {
        let mut places = BTreeMap::new();
        for file in &entry.files {
            let content = self.log.store.read(&file.path).await?;
            if content
                .as_ref()
                .is_some_and(|it| !file.has(&Digest::of(it)))
            {
                let problem = "it does not have the size and checksum that the log recorded";
                visit(Err(
                    ReadError::damaged(problem).at(shown_path(self.config, &file.path))
                ));
            }
            for message in file.messages() {
                let place = places.entry(message).or_insert(Some(&file.path));
                *place = place.filter(|_| content.is_some());
            }
        }
        for (message, place) in places {
            let Some(place) = place else { continue };
            let fields = json_object! {
                "stream": message.stream,
                "stream_sequence": message.sequence,
                "jetstream_timestamp_epoch_ns": message.time_ns,
                "subject": "",
            };
            let record = StoredRecord::new(fields, None).map(|record| StoredRecord {
                is_bare: true,
                ..record
            });
            visit(StoredRecord::located(
                shown_path(self.config, place),
                record,
            ));
        }
        Ok(())
    }
}

/// A headers-only consumer has stored a copy that lacks the body of the stream's message.
fn copies_of(record: &Record) -> [Identity<'_>; 2] {
    [false, true].map(|headers_only| Identity {
        headers_only,
        ..Identity::of(record)
    })
}

#[async_trait]
impl ReadBack for LogReader<'_> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        handover::require_files(&self.log).await?;
        self.read_entries(visit).await.map_err(Reason::new)?;
        handover::require_files(&self.log).await
    }

    /// A message without rows is in no entry.
    fn sharing(&self, _: &str) -> Sharing {
        if self.config.rows.is_some() || self.has_expired.load(Ordering::Relaxed) {
            Sharing::Unknown
        } else {
            Sharing::None
        }
    }

    async fn inspect(&self, messages: &[&Record]) -> Result<Vec<Option<Holding>>, Reason> {
        let mut sought = Vec::from_iter(messages.iter().flat_map(|it| copies_of(it)));
        sought.sort();
        sought.dedup();
        let head = self.log.newest().await.map_err(Reason::new)?;
        let held = self.log.find(&sought, 1, &head).await;
        let (held, reading) = (held.map_err(Reason::new)?, self.config.reading());
        let is_held = |copy: &Identity<'_>| {
            let at = sought.binary_search(copy);
            at.is_ok_and(|at| held[at].is_whole(&head.layout))
        };
        let judge = |record: &&Record| {
            if copies_of(record).iter().any(is_held) {
                return Some(Holding::Recorded);
            }
            match reading.read(&self.config.fields, record) {
                Ok(rows) if rows.is_empty() => Some(Holding::NoRow),
                _ if self.has_expired.load(Ordering::Relaxed) => None,
                _ => Some(Holding::Missing),
            }
        };
        Ok(messages.iter().map(judge).collect())
    }
}
