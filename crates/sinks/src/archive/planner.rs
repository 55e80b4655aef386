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
use super::partition::{Folder, Partitioner};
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

/// The rows of some records, by file. Records are named by their places, as in a [`Plan`].
pub(super) struct Sorted {
    pub schema: Schema,
    pub encoder: Arc<ArchiveRows>,
    /// Each has a row at least.
    pub files: Vec<(Folder, Vec<Row>)>,
    pub outcomes: Vec<(usize, Outcome)>,
    /// Some records found no room among the files.
    is_crowded: bool,
    ignored: Vec<Ignored>,
}

/// The keys of one record that get no column, each with the cause.
struct Ignored {
    place: usize,
    keys: Vec<(String, &'static str)>,
    /// The payload is encrypted.
    are_secret: bool,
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
    pub fn plan(&self, schema: Schema, waiting: &[Waiting], folds_case: bool) -> Plan {
        let sorted = self.sort(schema, waiting, folds_case);
        self.note_ignored(&sorted, |_| true);
        if sorted.is_crowded {
            self.warn_of_many_files();
        }
        let files = sorted.files.into_iter().map(|(folder, rows)| {
            let mut places = Vec::from_iter(rows.iter().map(|row| row.place));
            places.dedup();
            PlannedFile {
                folder,
                places,
                rows: rows.len() as u64,
                content: content(&sorted.encoder, rows, waiting),
            }
        });
        Plan {
            files: files.collect(),
            schema: sorted.schema,
            outcomes: sorted.outcomes,
        }
    }

    /// The first step of [`Self::plan`], which counts and logs nothing.
    pub fn sort(&self, mut schema: Schema, waiting: &[Waiting], folds_case: bool) -> Sorted {
        let records = Vec::from_iter(waiting.iter().map(|it| &*it.record));
        let batch = BatchRows::read(&self.config, &schema.columns, &records);
        schema.columns.extend(batch.added);
        let encoder = Arc::new(ArchiveRows::new(&self.config, schema.kind, batch.columns));
        let mut sorter = Sorter::new(Partitioner::new(&self.config, folds_case));
        let (mut outcomes, mut ignored) = (Vec::with_capacity(records.len()), Vec::new());
        let read = batch.messages.len();
        for (place, message) in batch.messages.into_iter().enumerate() {
            let outcome = match message.rows {
                Ok(rows) => sorter.add(place, records[place], rows, &waiting[place].stored_in),
                Err(rejection) => Some(Outcome::Rejected(rejection)),
            };
            if outcome == Some(Outcome::Stored) && !message.ignored.is_empty() {
                ignored.push(Ignored {
                    place,
                    keys: message.ignored,
                    are_secret: records[place].is_sealed(),
                });
            }
            outcomes.extend(outcome.map(|outcome| (place, outcome)));
        }
        sorter.files.retain(|(_, rows)| !rows.is_empty());
        Sorted {
            schema,
            encoder,
            files: sorter.files,
            is_crowded: outcomes.len() < read,
            outcomes,
            ignored,
        }
    }

    /// Counts and logs the keys without a column, of the records whose rows are written.
    pub fn note_ignored(&self, sorted: &Sorted, is_written: impl Fn(usize) -> bool) {
        for ignored in sorted.ignored.iter().filter(|it| is_written(it.place)) {
            let count = ignored.keys.len() as u64;
            self.metrics.add_if_any(Counter::KeysWithoutColumn, count);
            for (key, cause) in &ignored.keys {
                if !ignored.are_secret && self.ignored_keys.would_log(key) {
                    self.ignored_keys.log(&"the archive", key, cause);
                }
            }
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
