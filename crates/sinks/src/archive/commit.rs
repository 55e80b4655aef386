//! One write: leave out what is archived, stage the rest, win the next entry of the log, publish.
//!
//! Nothing is remembered between writes, so a restarted or second writer is no special case.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;
use nats_sink_model::record::{Record, Rejection};
use nats_sink_model::sink::{Outcome, WriteError, async_trait};
use nats_sink_storage::token::token;

use super::config::Partition;
use super::format::FileKind;
use super::index::{Identity, Listing, LogEntry};
use super::log::{self, FILES_AT_ONCE, Log, STAGED_LIFETIME_COMMITS};
use super::schema::Schema;
use super::source::Contents;
use super::store::Claim;

/// Each lost race is another writer's commit, so this many in a row means far too many writers.
const MOST_ATTEMPTS: usize = 100;

pub(super) struct Encoded {
    pub content: Bytes,
    /// The records that the file lacks, by their place among those given, in order.
    pub rejections: Vec<(usize, Rejection)>,
}

#[async_trait]
pub(super) trait Encoder: Send + Sync {
    fn partition(&self) -> Partition;

    /// Fails if what we would write does not suit the archive as `head` leaves it.
    async fn schema_after(&self, head: &LogEntry) -> Result<Schema, WriteError>;

    async fn encode(
        &self,
        kind: FileKind,
        records: Vec<Arc<Record>>,
    ) -> Result<Encoded, WriteError>;
}

pub(super) async fn commit(
    log: &Log,
    encoder: &dyn Encoder,
    batch: &[Arc<Record>],
) -> Result<Vec<Outcome>, WriteError> {
    let mut sorted: Vec<_> = batch.iter().map(|r| Identity::of(r)).zip(0..).collect();
    sorted.sort();
    let copies = || sorted.chunk_by(|left, right| left.0 == right.0);
    let (messages, positions) = copies().map(|copies| copies[0]).unzip();
    let mut commit = Commit {
        log,
        encoder,
        batch,
        messages,
        positions,
        outcomes: vec![Outcome::Duplicate; batch.len()],
        staged: Vec::new(),
        staged_after: 0,
    };
    let result = commit.run().await;
    commit.discard_staged().await;
    result?;
    let mut outcomes = commit.outcomes;
    for copies in copies() {
        if let refusal @ Outcome::Rejected(_) = outcomes[copies[0].1].clone() {
            copies
                .iter()
                .for_each(|(_, position)| outcomes[*position] = refusal.clone());
        }
    }
    Ok(outcomes)
}

struct Commit<'a> {
    log: &'a Log,
    encoder: &'a dyn Encoder,
    batch: &'a [Arc<Record>],
    /// What is still to be stored, sorted, and the place of each in the batch.
    messages: Vec<Identity<'a>>,
    positions: Vec<usize>,
    outcomes: Vec<Outcome>,
    /// Files that hold all of `messages`, or none. No entry can come to name them but by our doing.
    staged: Vec<Listing>,
    staged_after: u64,
}

impl Commit<'_> {
    async fn run(&mut self) -> Result<(), WriteError> {
        let (mut searched_through, mut head) = (0, self.log.head().await?);
        let mut staged_kind = None;
        for _ in 0..MOST_ATTEMPTS {
            let Schema { kind, field_types } = self.encoder.schema_after(&head).await?;
            let is_found = self
                .log
                .find(&self.messages, searched_through + 1, &head)
                .await?;
            searched_through = head.number;
            let is_stale = head.number >= self.staged_after + STAGED_LIFETIME_COMMITS;
            // Of two writers that begin an archive at once, the first to commit sets its format.
            let is_misfit = staged_kind.replace(kind).is_some_and(|old| old != kind);
            if is_stale || is_misfit || is_found.contains(&true) {
                self.discard_staged().await;
                self.drop_messages(&is_found);
            }
            if self.staged.is_empty() {
                self.staged_after = head.number;
                self.stage(kind).await?;
            }
            if self.staged.is_empty() {
                return Ok(());
            }
            // From here on the entry may exist, so its files must stay even if we fail.
            let entry = head.next(std::mem::take(&mut self.staged), field_types);
            match self.log.append(&entry).await? {
                Claim::Won => return self.publish(&entry.files).await,
                Claim::Lost => {
                    // The winner may be our own request, sent twice. Then this publishes our files.
                    head = self.log.head().await?;
                    self.staged = entry.files;
                }
                Claim::Refused(error) => {
                    self.staged = entry.files;
                    return Err(error);
                }
            }
        }
        let problem = "other writers keep committing first; give some an archive of their own";
        Err(WriteError::Unavailable(problem.into()))
    }

    async fn publish(&mut self, files: &[Listing]) -> Result<(), WriteError> {
        if !self.log.publish(&Vec::from_iter(files)).await? {
            let problem = "a file of the archive was moved or deleted during its commit";
            return Err(WriteError::Unavailable(problem.into()));
        }
        for position in &self.positions {
            self.outcomes[*position] = Outcome::Stored;
        }
        Ok(())
    }

    /// Stages one file for each partition and stream, and drops the messages that are rejected.
    async fn stage(&mut self, kind: FileKind) -> Result<(), WriteError> {
        let partition = self.encoder.partition();
        let mut files = BTreeMap::<_, Vec<usize>>::new();
        for (place, message) in self.messages.iter().enumerate() {
            let period = partition.period(message.time_ns);
            let file = files.entry((period, message.stream, message.headers_only));
            file.or_default().push(place);
        }
        let files: Vec<_> = files.into_values().collect();
        let mut is_rejected = vec![false; self.messages.len()];
        for files in files.chunks(FILES_AT_ONCE) {
            let results = join_all(files.iter().map(|places| self.stage_file(kind, places))).await;
            let mut outcome = Ok(());
            for (places, result) in files.iter().zip(results) {
                let Ok((listing, rejections)) = result.map_err(|error| outcome = Err(error)) else {
                    continue;
                };
                self.staged.extend(listing);
                for (row, rejection) in rejections {
                    is_rejected[places[row]] = true;
                    self.outcomes[self.positions[places[row]]] = Outcome::Rejected(rejection);
                }
            }
            outcome?;
        }
        self.drop_messages(&is_rejected);
        Ok(())
    }

    async fn stage_file(
        &self,
        kind: FileKind,
        places: &[usize],
    ) -> Result<(Option<Listing>, Vec<(usize, Rejection)>), WriteError> {
        let record = |place: &usize| Arc::clone(&self.batch[self.positions[*place]]);
        let encoded = self
            .encoder
            .encode(kind, places.iter().map(record).collect());
        let Encoded {
            content,
            rejections,
        } = encoded.await?;
        let is_kept = |row: &usize| rejections.binary_search_by_key(row, |r| r.0).is_err();
        let kept = (0..places.len()).filter(is_kept);
        let (first, token) = (self.messages[places[0]], token());
        let path = format!(
            "{}part-{:020}-{token}{}",
            self.encoder.partition().folder(first.time_ns),
            first.sequence,
            kind.extension()
        );
        let staged = log::staging_key(self.staged_after, &token);
        let kept: Vec<_> = kept.map(|row| places[row]).collect();
        let mut listing = Listing::new(path, staged, kept.iter().map(|at| self.messages[*at]));
        if let Some(listing) = &mut listing {
            let records = kept.iter().map(|at| &*self.batch[self.positions[*at]]);
            listing.contents = Some(Contents::of(records));
        }
        if let Some(Listing { staged, .. }) = &listing
            && let Err(error) = self.log.store.stage(staged, content).await
        {
            self.log.discard(vec![staged.clone()]).await;
            return Err(error);
        }
        Ok((listing, rejections))
    }

    async fn discard_staged(&mut self) {
        let keys = self.staged.drain(..).map(|file| file.staged).collect();
        self.log.discard(keys).await;
    }

    fn drop_messages(&mut self, is_dropped: &[bool]) {
        fn sieve<T>(items: &mut Vec<T>, is_dropped: &[bool]) {
            let mut verdicts = is_dropped.iter();
            items.retain(|_| verdicts.next() == Some(&false));
        }
        sieve(&mut self.messages, is_dropped);
        sieve(&mut self.positions, is_dropped);
    }
}
