//! What the archive would make of a sample. Nothing is written.

use std::sync::Arc;
use std::time::Duration;

use nats_sink_model::record::{Record, Timestamp};
use nats_sink_model::sink::{Outcome, async_trait};
use nats_sink_storage::preview::{Foresight, SinkPreview, Stored};
use nats_sink_storage::table::OwnedRows;

use super::config::ArchiveConfig;
use super::format::{ArchiveRows, FileKind};
use super::log::Log;
use super::partition::Partitioner;
use super::rows::BatchRows;
use super::schema::{ArchiveColumn, Schema};
use super::sorter::Sorter;

const STORE_WAIT: Duration = Duration::from_secs(5);

#[async_trait]
impl Foresight for ArchiveConfig {
    async fn preview(&self, sample: &[Arc<Record>]) -> SinkPreview {
        let known = self.stored_columns().await;
        let mut known = known.unwrap_or_else(|| ArchiveColumn::of_config(self));
        let records = Vec::from_iter(sample.iter().map(|record| &**record));
        let (mut preview, now) = (SinkPreview::default(), Timestamp::now());
        // Each round stands for one commit.
        loop {
            let records = &records[preview.stored.len()..];
            let batch = BatchRows::read(self, &known, records);
            known.extend(batch.added);
            // A cell of Parquet holds each value as it is.
            let encoder = ArchiveRows::new(self, FileKind::Parquet, batch.columns);
            if preview.tables.last() != Some(&encoder.table) {
                preview.tables.push(Arc::clone(&encoder.table));
            }
            let table = preview.tables.len() - 1;
            for (record, message) in records.iter().zip(batch.messages) {
                let rows = message.rows.and_then(|rows| {
                    let mut owned = OwnedRows::collect(&encoder.table, |out| {
                        for (index, row) in rows.iter().enumerate() {
                            encoder.write(record, index, &row.values, now, out);
                        }
                    });
                    owned.0.iter_mut().for_each(|row| row.table = table);
                    match Sorter::new(Partitioner::new(self, false)).add(0, record, rows, &[]) {
                        Some(Outcome::Rejected(rejection)) => Err(rejection),
                        _ => Ok(owned),
                    }
                });
                for (key, cause) in message.ignored.into_iter().filter(|_| !record.is_sealed()) {
                    let keys = preview.keys_without_column.entry((table, cause));
                    keys.or_default().insert(key);
                }
                let table = Some(table);
                let rejected = |rejection| Stored::Rejected { rejection, table };
                preview
                    .stored
                    .push(rows.map_or_else(rejected, Stored::Rows));
            }
            if preview.stored.len() == sample.len() {
                return preview;
            }
        }
    }
}

impl ArchiveConfig {
    /// `None` where they do not matter or cannot be read. The sample then begins a new archive.
    async fn stored_columns(&self) -> Option<Vec<ArchiveColumn>> {
        self.fields.auto()?;
        let store = self.store().ok()?;
        let log = Log { store };
        let schema = async { Schema::after(&log.newest().await?, &log, self).await };
        let schema = tokio::time::timeout(STORE_WAIT, schema).await;
        Some(schema.ok()?.ok()?.columns)
    }
}
