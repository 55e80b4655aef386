//! One write: leave out what is archived, stage the rest, win the next entry of the log, publish.
//!
//! Nothing is remembered between writes, so a restarted or second writer is no special case.

use std::sync::Arc;

use futures_util::future::join_all;
use nats_sink_model::record::Record;
use nats_sink_model::sink::{Outcome, WriteError, async_trait};
use nats_sink_storage::token::token;

use super::index::{Identity, Listing, LogEntry};
use super::log::{self, FILES_AT_ONCE, Held, Log, STAGED_LIFETIME_COMMITS};
use super::partition::Folder;
use super::schema::Schema;
use super::source::Contents;
use super::store::{Claim, Content};

/// Each lost race is another writer's commit, so this many in a row means far too many writers.
pub(super) const MOST_ATTEMPTS: usize = 100;

pub(super) fn too_many_writers() -> WriteError {
    let problem = "other writers keep committing first; give some an archive of their own";
    WriteError::Unavailable(problem.into())
}

/// A record that the archive lacks, whole or in part.
pub(super) struct Waiting {
    pub record: Arc<Record>,
    /// The folders that have their share of its rows already.
    pub stored_in: Vec<Arc<str>>,
}

/// One commit. Records are named by their places among those that wait.
pub(super) struct Plan {
    /// With the columns that the files add.
    pub schema: Schema,
    pub files: Vec<PlannedFile>,
    /// What holds once the files are published, for one record at least. The others wait on.
    pub outcomes: Vec<(usize, Outcome)>,
}

pub(super) struct PlannedFile {
    pub folder: Folder,
    /// In order. There is one at least, and they differ only in time and sequence.
    pub places: Vec<usize>,
    pub rows: u64,
    pub content: Arc<Content>,
}

#[async_trait]
pub(super) trait Encoder: Send + Sync {
    /// Fails if what we would write does not suit the archive as `head` leaves it.
    async fn schema_after(&self, head: &LogEntry) -> Result<Schema, WriteError>;

    /// All the rows of a record go into one commit.
    async fn plan(&self, schema: Schema, waiting: Vec<Waiting>) -> Result<Plan, WriteError>;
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
        held: vec![Held::default(); copies().count()],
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
        if let shared @ (Outcome::Rejected(_) | Outcome::NoRow) = outcomes[copies[0].1].clone() {
            copies
                .iter()
                .for_each(|(_, position)| outcomes[*position] = shared.clone());
        }
    }
    Ok(outcomes)
}

struct Commit<'a> {
    log: &'a Log,
    encoder: &'a dyn Encoder,
    batch: &'a [Arc<Record>],
    /// What is still to be stored, sorted, with the place of each in the batch and what the log
    /// says of it.
    messages: Vec<Identity<'a>>,
    positions: Vec<usize>,
    held: Vec<Held>,
    outcomes: Vec<Outcome>,
    /// The files of a plan. No entry can come to name them but by our doing.
    staged: Vec<Listing>,
    staged_after: u64,
}

/// A plan whose files are staged.
struct Prepared {
    /// What it started from.
    basis: Schema,
    schema: Schema,
    outcomes: Vec<(usize, Outcome)>,
}

impl Commit<'_> {
    async fn run(&mut self) -> Result<(), WriteError> {
        let (mut searched_through, mut head) = (0, self.log.head().await?);
        let (mut kept, mut lost_races) = (None::<Prepared>, 0);
        while lost_races < MOST_ATTEMPTS {
            let basis = self.encoder.schema_after(&head).await?;
            let has_found = self.search(searched_through + 1, &head).await?;
            searched_through = head.number;
            let is_stale = head.number >= self.staged_after + STAGED_LIFETIME_COMMITS;
            // The first to commit sets the format of an archive, and the type of a new column.
            let prepared = match kept.take() {
                Some(kept) if kept.basis == basis && !is_stale && !has_found => kept,
                _ if self.messages.is_empty() => return Ok(()),
                _ => {
                    self.discard_staged().await;
                    self.staged_after = head.number;
                    self.stage(basis).await?
                }
            };
            if !self.staged.is_empty() {
                // From here on the entry may exist, so its files must stay even if we fail.
                let entry = head.next(std::mem::take(&mut self.staged), &prepared.schema);
                match self.log.append(&entry).await? {
                    Claim::Won => self.log.publish_own(&entry.files).await?,
                    Claim::Lost => {
                        // The winner may be our own request, sent twice. Then this publishes our
                        // files.
                        head = self.log.head().await?;
                        self.staged = entry.files;
                        (kept, lost_races) = (Some(prepared), lost_races + 1);
                        continue;
                    }
                    Claim::Refused(error) => {
                        self.staged = entry.files;
                        return Err(error);
                    }
                }
                (searched_through, lost_races) = (entry.number, 0);
                head = entry;
            }
            self.settle(prepared.outcomes);
            if self.messages.is_empty() {
                return Ok(());
            }
        }
        Err(too_many_writers())
    }

    /// Drops the duplicates. Returns whether these commits hold any row of the messages.
    async fn search(&mut self, first: u64, head: &LogEntry) -> Result<bool, WriteError> {
        let found = self.log.find(&self.messages, first, head).await?;
        let has_found = found.iter().any(|held| held.folders().next().is_some());
        for (held, more) in self.held.iter_mut().zip(found) {
            held.extend(more);
        }
        let is_whole = Vec::from_iter(self.held.iter().map(|it| it.is_whole(&head.layout)));
        self.drop_messages(&is_whole);
        Ok(has_found)
    }

    fn settle(&mut self, outcomes: Vec<(usize, Outcome)>) {
        let mut is_settled = vec![false; self.messages.len()];
        for (place, outcome) in outcomes {
            is_settled[place] = true;
            self.outcomes[self.positions[place]] = outcome;
        }
        self.drop_messages(&is_settled);
    }

    async fn stage(&mut self, basis: Schema) -> Result<Prepared, WriteError> {
        let waiting = self.positions.iter().zip(&self.held);
        let waiting = waiting.map(|(position, held)| Waiting {
            record: Arc::clone(&self.batch[*position]),
            stored_in: held.folders().cloned().collect(),
        });
        let waiting = waiting.collect();
        let plan = self.encoder.plan(basis.clone(), waiting).await?;
        for files in plan.files.chunks(FILES_AT_ONCE) {
            let results = join_all(files.iter().map(|file| self.stage_file(&basis, file))).await;
            let mut outcome = Ok(());
            for result in results {
                match result {
                    Ok(listing) => self.staged.push(listing),
                    Err(error) => outcome = Err(error),
                }
            }
            outcome?;
        }
        Ok(Prepared {
            basis,
            schema: plan.schema,
            outcomes: plan.outcomes,
        })
    }

    async fn stage_file(&self, schema: &Schema, file: &PlannedFile) -> Result<Listing, WriteError> {
        let (first, token) = (self.messages[file.places[0]].sequence, token());
        let path = file.folder.file(first, &token, schema.kind);
        let staged = log::staging_key(self.staged_after, &token);
        let digest = self.log.stage(&staged, Arc::clone(&file.content)).await?;
        let messages = file.places.iter().map(|place| self.messages[*place]);
        let mut listing = Listing::new(path, staged, messages).expect("a file has a message");
        listing.describe(file.rows, &digest);
        listing.partition.clone_from(&file.folder.values);
        if schema.layout.holds_whole_messages() {
            let record = |place: &usize| &*self.batch[self.positions[*place]];
            listing.contents = Some(Contents::of(file.places.iter().map(record)));
        }
        Ok(listing)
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
        sieve(&mut self.held, is_dropped);
    }
}
