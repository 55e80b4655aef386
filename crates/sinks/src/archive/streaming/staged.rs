//! The commit of files whose records are gone, so that they enter the log as they are or not at all.

use nats_sink_model::record::{ErrorType, Rejection};
use nats_sink_model::sink::{Outcome, WriteError};

use crate::archive::commit::{Encoder, MOST_ATTEMPTS, too_many_writers};
use crate::archive::index::{Listing, LogEntry};
use crate::archive::log::{Log, STAGED_LIFETIME_COMMITS};
use crate::archive::schema::Schema;
use crate::archive::store::Claim;

pub(in crate::archive) struct StagedFiles {
    pub files: Vec<Listing>,
    /// No commit up to this one has any of their messages.
    pub after: u64,
    /// What they were written for.
    pub schema: Schema,
}

/// The engine answers this error with an ordinary write of the same messages.
pub(super) fn must_be_rewritten(cause: &str) -> WriteError {
    let reason = format!("a file must be written again, because {cause}");
    WriteError::SuspectWithin(Rejection::new(ErrorType::PermanentSink, reason))
}

impl StagedFiles {
    /// What holds for all their messages.
    pub async fn commit(mut self, log: &Log, encoder: &dyn Encoder) -> Result<Outcome, WriteError> {
        if self.files.is_empty() {
            return Ok(Outcome::Stored);
        }
        let result = self.enter(log, encoder).await;
        self.discard(log).await;
        result
    }

    pub async fn discard(self, log: &Log) {
        let keys = self.files.into_iter().map(|file| file.staged);
        log.discard(keys.collect()).await;
    }

    /// Leaves in `files` those that no entry can come to name.
    async fn enter(&mut self, log: &Log, encoder: &dyn Encoder) -> Result<Outcome, WriteError> {
        let (mut searched_through, mut head) = (self.after, log.head().await?);
        for _ in 0..MOST_ATTEMPTS {
            let schema = encoder.schema_after(&head).await?;
            if self.are_stored(log, searched_through + 1, &head).await? {
                return Ok(Outcome::Duplicate);
            }
            searched_through = head.number;
            if head.number >= self.after + STAGED_LIFETIME_COMMITS {
                return Err(must_be_rewritten(
                    "other writers made many commits meanwhile",
                ));
            }
            if !schema.takes_files_of(&self.schema) {
                return Err(must_be_rewritten(
                    "another writer changed the archive's format",
                ));
            }
            // From here on the entry may exist, so its files must stay even if we fail.
            let entry = head.next(std::mem::take(&mut self.files), &schema);
            match log.append(&entry).await? {
                Claim::Won => {
                    log.publish_own(&entry.files).await?;
                    return Ok(Outcome::Stored);
                }
                Claim::Lost => {
                    // The winner may be our own request, sent twice. Then this publishes our files.
                    head = log.head().await?;
                    self.files = entry.files;
                }
                Claim::Refused(error) => {
                    self.files = entry.files;
                    return Err(error);
                }
            }
        }
        Err(too_many_writers())
    }

    /// Whether the commits from `first` on hold all the messages. Fails if they hold only some.
    async fn are_stored(&self, log: &Log, first: u64, head: &LogEntry) -> Result<bool, WriteError> {
        if first > head.number {
            return Ok(false);
        }
        let mut messages = Vec::from_iter(self.files.iter().flat_map(Listing::messages));
        messages.sort_unstable();
        messages.dedup();
        let held = log.find(&messages, first, head).await?;
        if held.iter().all(|it| it.folders().next().is_none()) {
            return Ok(false);
        }
        if held.iter().all(|it| it.is_whole(&head.layout)) {
            return Ok(true);
        }
        Err(must_be_rewritten(
            "another writer stored some of its messages",
        ))
    }
}
