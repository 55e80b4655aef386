//! Makes the files of the next commit out of the records that wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nats_sink_model::metrics::{Counter, Metrics};
use nats_sink_model::record::Timestamp;
use nats_sink_model::sink::Outcome;
use nats_sink_storage::table::fields::IgnoredKeys;

use super::commit::{Plan, PlannedFile, Waiting};
use super::config::ArchiveConfig;
use super::format::{self, ArchiveRows};
use super::partition::Partitioner;
use super::rows::BatchRows;
use super::schema::Schema;
use super::sorter::{MOST_FILES, Row, Sorter};
use super::store::Content;

pub(super) struct Planner {
    config: Arc<ArchiveConfig>,
    metrics: Arc<Metrics>,
    ignored_keys: IgnoredKeys,
    has_warned: AtomicBool,
}

impl Planner {
    pub fn new(config: Arc<ArchiveConfig>, metrics: Arc<Metrics>) -> Self {
        Self {
            config,
            metrics,
            ignored_keys: IgnoredKeys::default(),
            has_warned: AtomicBool::new(false),
        }
    }

    /// It blocks. `folds_case` is as for [`Partitioner::new`].
    pub fn plan(&self, mut schema: Schema, waiting: &[Waiting], folds_case: bool) -> Plan {
        let records = Vec::from_iter(waiting.iter().map(|it| &*it.record));
        let batch = BatchRows::read(&self.config, &schema.columns, &records);
        schema.columns.extend(batch.added);
        let encoder = Arc::new(ArchiveRows::new(&self.config, schema.kind, batch.columns));
        let mut sorter = Sorter::new(Partitioner::new(&self.config, folds_case));
        let mut outcomes = Vec::new();
        for (place, message) in batch.messages.into_iter().enumerate() {
            let outcome = match message.rows {
                Ok(rows) => sorter.add(place, records[place], rows, &waiting[place].stored_in),
                Err(rejection) => Some(Outcome::Rejected(rejection)),
            };
            let Some(outcome) = outcome else {
                self.warn_of_many_files();
                continue;
            };
            if outcome == Outcome::Stored {
                let count = message.ignored.len() as u64;
                self.metrics.add_if_any(Counter::KeysWithoutColumn, count);
                // The keys of an encrypted payload are secret.
                for (key, cause) in &message.ignored {
                    if !records[place].is_sealed() && self.ignored_keys.would_log(key) {
                        self.ignored_keys.log(&"the archive", key, cause);
                    }
                }
            }
            outcomes.push((place, outcome));
        }
        let files = sorter.files.into_iter();
        let files = files.filter(|(_, rows)| !rows.is_empty());
        let files = files.map(|(folder, rows)| {
            let mut places = Vec::from_iter(rows.iter().map(|row| row.place));
            places.dedup();
            PlannedFile {
                folder,
                places,
                rows: rows.len() as u64,
                content: content(&encoder, rows, waiting),
            }
        });
        Plan {
            files: files.collect(),
            schema,
            outcomes,
        }
    }

    fn warn_of_many_files(&self) {
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "a batch has rows for more than {MOST_FILES} partitions, so it takes several \
                 commits and makes small files; give partition_by fewer values, as with \
                 bucket(N, NAME)"
            );
        }
    }
}

fn content(encoder: &Arc<ArchiveRows>, rows: Vec<Row>, waiting: &[Waiting]) -> Arc<Content> {
    let with_record = |row: Row| (Arc::clone(&waiting[row.place].record), row);
    let rows = Arc::new(Vec::from_iter(rows.into_iter().map(with_record)));
    let (encoder, now) = (Arc::clone(encoder), Timestamp::now());
    Arc::new(move || {
        let (encoder, rows) = (Arc::clone(&encoder), Arc::clone(&rows));
        format::chunks(move |out| {
            let mut rows = rows.iter();
            format::encode(encoder.kind, &encoder.table, out, |out| {
                let Some((record, row)) = rows.next() else {
                    return false;
                };
                encoder.write(record, row.index, &row.values, now, out);
                true
            })
        })
    })
}
