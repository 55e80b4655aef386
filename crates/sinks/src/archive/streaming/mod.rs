//! A write in parts, whose records go into open files as they come and need not be kept.
//!
//! A file cannot be made again without its records. So only the plain case is streamed: a first
//! delivery that is certainly new, comes in order, adds no column and goes into one of a few files.
//! The other records are kept, and get an ordinary commit after that of the streamed files.

mod file;
mod pause;
mod staged;

use std::sync::Arc;

use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, Parts, WriteError};
use tokio::sync::{Semaphore, SemaphorePermit};

use self::file::{FileKey, OpenFile};
pub(super) use self::pause::Pause;
pub(super) use self::staged::StagedFiles;
use super::commit::{Encoder, Waiting, commit};
use super::index::{Identity, LogEntry};
use super::planner::Sorted;
use super::schema::Schema;
use super::writer::ArchiveSink;

/// Each holds a row group, and in a bucket the parts that it is uploading.
const MOST_OPEN_FILES: usize = 4;
/// For all the archives of the process, because each open file has two threads.
static OPEN_FILES: Semaphore = Semaphore::const_new(64);

pub(super) async fn write(
    sink: &ArchiveSink,
    parts: &mut dyn Parts,
) -> Result<Vec<Outcome>, WriteError> {
    let (mut is_streamed, mut kept) = (Vec::new(), Vec::new());
    let mut stream = Stream::begin(sink).await?;
    while let Some(part) = parts.next().await {
        let is_taken = match stream.add(&part).await {
            Ok(is_taken) => is_taken,
            Err(error) => return Err(stream.abandon(error).await),
        };
        let left = part.into_iter().zip(&is_taken).filter(|(_, it)| !**it);
        kept.extend(left.map(|(record, _)| record));
        is_streamed.extend(&is_taken);
        parts.charge(stream.files.iter().map(OpenFile::buffered_bytes).sum());
        parts.release(is_taken);
    }
    let streamed = stream.commit().await?;
    let mut others = Vec::new().into_iter();
    if !kept.is_empty() {
        others = match commit(&sink.log, sink, &kept).await {
            Ok(outcomes) => outcomes.into_iter(),
            Err(error) if kept.len() == is_streamed.len() => return Err(error),
            // The streamed files are committed. A write of these alone will show what is wrong.
            Err(_) => vec![Outcome::Untried; kept.len()].into_iter(),
        };
    }
    let outcome = |is_streamed| {
        if is_streamed {
            Some(streamed.clone())
        } else {
            others.next()
        }
    };
    Ok(is_streamed.into_iter().filter_map(outcome).collect())
}

struct Stream<'a> {
    sink: &'a ArchiveSink,
    /// The newest entry at the start, and how the commit after it is written.
    head: LogEntry,
    schema: Schema,
    folds_case: bool,
    files: Vec<OpenFile>,
    /// One for each file at least.
    permits: Vec<SemaphorePermit<'static>>,
    /// The time and sequence of the last message in any file.
    newest: Option<(i64, u64)>,
    is_taking: bool,
}

impl<'a> Stream<'a> {
    async fn begin(sink: &'a ArchiveSink) -> Result<Self, WriteError> {
        let head = sink.log.head().await?;
        Ok(Self {
            schema: sink.schema_after(&head).await?,
            folds_case: sink.folds_case().await?,
            head,
            files: Vec::new(),
            permits: Vec::new(),
            newest: None,
            is_taking: sink.streaming_pause.admits_write(),
            sink,
        })
    }

    /// Returns which records are now in the files.
    async fn add(&mut self, part: &[Arc<Record>]) -> Result<Vec<bool>, WriteError> {
        let mut is_taken = vec![false; part.len()];
        let positions = self.candidates(part);
        if positions.is_empty() {
            return Ok(is_taken);
        }
        let waiting = positions.iter().map(|position| Waiting {
            record: Arc::clone(&part[*position]),
            stored_in: Vec::new(),
        });
        let (schema, folds_case) = (self.schema.clone(), self.folds_case);
        let waiting = Vec::from_iter(waiting);
        let sorting = self
            .sink
            .with_planner(move |planner| planner.sort(schema, &waiting, folds_case));
        let sorted = sorting.await?;
        let record = |place: usize| &part[positions[place]];
        let fits = self.find_room(&sorted, positions.len(), record);
        self.sink.planner.note_ignored(&sorted, |place| fits[place]);
        for (folder, rows) in sorted.files {
            let rows = rows.into_iter().filter(|row| fits[row.place]);
            let rows = Vec::from_iter(rows.map(|row| (Arc::clone(record(row.place)), row)));
            let Some((first, _)) = rows.first() else {
                continue;
            };
            let key = FileKey::of(&folder, first);
            let known = self.files.iter().position(|file| file.key == key);
            let position = known.unwrap_or_else(|| {
                let (log, after) = (&self.sink.log, self.head.number);
                let encoder = Arc::clone(&sorted.encoder);
                self.files.push(OpenFile::new(log, after, key, encoder));
                self.files.len() - 1
            });
            self.files[position].add(rows).await?;
        }
        for place in (0..fits.len()).filter(|place| fits[*place]) {
            is_taken[positions[place]] = true;
            self.newest = Some(order_of(record(place)));
        }
        // Whatever kept this part out would do the same to the next, after as much work.
        self.is_taking = !self.files.is_empty();
        Ok(is_taken)
    }

    /// The positions of the records that can follow those in the files, in the stream's order.
    fn candidates(&self, part: &[Arc<Record>]) -> Vec<usize> {
        let can_follow = |position: &usize| {
            let record = &part[*position];
            !record.origin.is_redelivery() && Some(order_of(record)) > self.newest
        };
        let offered = if self.is_taking { part.len() } else { 0 };
        let mut positions = Vec::from_iter((0..offered).filter(can_follow));
        positions.sort_by_key(|position| order_of(&part[*position]));
        positions.dedup_by_key(|position| order_of(&part[*position]));
        let identity = |position: &usize| Identity::of(&part[*position]);
        let messages = Vec::from_iter(positions.iter().map(identity));
        if self.head.may_know_any(&messages) {
            positions.retain(|position| !self.head.may_know_any(&[identity(position)]));
        }
        positions
    }

    /// For each of `count` records, whether it has rows, and all go into files that can be open.
    fn find_room<'r>(
        &mut self,
        sorted: &Sorted,
        count: usize,
        record: impl Fn(usize) -> &'r Arc<Record>,
    ) -> Vec<bool> {
        let mut fits = vec![false; count];
        let is_scattered = self.files.is_empty() && sorted.files.len() > MOST_OPEN_FILES;
        let has_other_columns = |file: &OpenFile| !file.has_columns_of(&sorted.encoder);
        if is_scattered || sorted.schema != self.schema || self.files.iter().any(has_other_columns)
        {
            return fits;
        }
        for (place, outcome) in &sorted.outcomes {
            fits[*place] = *outcome == Outcome::Stored;
        }
        let mut open = self.files.len();
        for (folder, rows) in &sorted.files {
            let key = FileKey::of(folder, record(rows[0].place));
            if self.files.iter().any(|file| file.key == key) {
                continue;
            }
            if open == self.permits.len() && open < MOST_OPEN_FILES {
                self.permits.extend(OPEN_FILES.try_acquire());
            }
            if open < self.permits.len() {
                open += 1;
            } else {
                rows.iter().for_each(|row| fits[row.place] = false);
            }
        }
        fits
    }

    /// What holds for every record in the files.
    async fn commit(mut self) -> Result<Outcome, WriteError> {
        let mut staged = StagedFiles {
            files: Vec::new(),
            after: self.head.number,
            schema: self.schema.clone(),
        };
        let mut failure = None;
        for file in std::mem::take(&mut self.files) {
            match file.finish().await {
                Ok(mut listing) => {
                    if !self.schema.layout.holds_whole_messages() {
                        listing.contents = None;
                    }
                    staged.files.push(listing);
                }
                Err(error) => failure = Some(error),
            }
        }
        let log = &self.sink.log;
        let result = match failure {
            None => staged.commit(log, self.sink).await,
            Some(error) => {
                staged.discard(log).await;
                Err(error)
            }
        };
        result.inspect_err(|error| self.note_failure(error))
    }

    async fn abandon(mut self, error: WriteError) -> WriteError {
        for file in std::mem::take(&mut self.files) {
            if let Ok(listing) = file.finish().await {
                self.sink.log.discard(vec![listing.staged]).await;
            }
        }
        self.note_failure(&error);
        error
    }

    fn note_failure(&self, error: &WriteError) {
        if matches!(error, WriteError::SuspectWithin(_)) {
            let commits = self.sink.streaming_pause.begin();
            tracing::info!("the archive keeps whole messages for {commits} commits: {error}");
        }
    }
}

fn order_of(record: &Record) -> (i64, u64) {
    (record.origin.timestamp_ns, record.origin.stream_sequence)
}
