//! The files that the log has and the table lacks.

use futures_util::future::try_join_all;
use nats_sink_model::sink::WriteError;

use super::footer::Footer;
use super::misconfigured;
use super::partitions::{self, Term};
use super::position::file_name;
use crate::archive::format::FileKind;
use crate::archive::index::{Listing, LogEntry};
use crate::archive::log::{FILES_AT_ONCE, Log};

/// A snapshot takes no further entry once it has this many files, which bounds its memory.
const FILES_IN_A_SNAPSHOT: usize = 512;

pub(super) struct ArchivedFile {
    pub path: String,
    pub footer: Footer,
    pub partition: Vec<Term>,
}

/// Whole entries, as many as one snapshot takes.
#[derive(Default)]
pub(super) struct Backlog {
    pub files: Vec<ArchivedFile>,
    /// The paths of the files that are gone.
    pub missed: Vec<String>,
    pub last_entry: u64,
    pub last_file: String,
}

impl Backlog {
    /// The files of `head` must be published.
    pub async fn after(log: &Log, taken: u64, head: &LogEntry) -> Result<Self, WriteError> {
        let mut backlog = Self::default();
        for number in taken + 1..=head.number {
            if backlog.files.len() + backlog.missed.len() >= FILES_IN_A_SNAPSHOT {
                break;
            }
            if number == head.number {
                backlog.add(log, head).await?;
            } else {
                backlog
                    .add(log, &required_entry(log, number).await?)
                    .await?;
            }
        }
        Ok(backlog)
    }

    async fn add(&mut self, log: &Log, entry: &LogEntry) -> Result<(), WriteError> {
        for listings in entry.files.chunks(FILES_AT_ONCE) {
            let files = try_join_all(listings.iter().map(|it| describe(log, entry, it))).await?;
            for (listing, file) in listings.iter().zip(files) {
                match file {
                    Some(file) => self.files.push(file),
                    None => self.missed.push(listing.path.clone()),
                }
            }
        }
        (self.last_entry, self.last_file) = (entry.number, last_file(entry).to_owned());
        Ok(())
    }
}

pub(super) fn last_file(entry: &LogEntry) -> &str {
    entry.files.last().map_or("", |file| file_name(&file.path))
}

/// The newest file that is still there, as the model of a new table.
pub(super) async fn newest_file(log: &Log) -> Result<Option<ArchivedFile>, WriteError> {
    for number in (1..=log.head().await?.number).rev() {
        let entry = required_entry(log, number).await?;
        for listing in entry.files.iter().rev() {
            if let Some(file) = describe(log, &entry, listing).await? {
                return Ok(Some(file));
            }
        }
    }
    Ok(None)
}

/// Refuses an archive that can never fill a table which has taken the entries up to `taken`.
pub(super) async fn check_next(log: &Log, taken: u64) -> Result<(), WriteError> {
    if taken < log.newest_number().await?.unwrap_or(0) {
        let next = required_entry(log, taken + 1).await?;
        next.files.iter().try_for_each(require_parquet)?;
    }
    Ok(())
}

async fn required_entry(log: &Log, number: u64) -> Result<LogEntry, WriteError> {
    log.entry(number).await?.ok_or_else(|| {
        misconfigured(format_args!(
            "entry {number} of the archive's log is gone, so the Iceberg table cannot learn its \
             files; restore _commits/, or choose a new url and table"
        ))
    })
}

fn require_parquet(listing: &Listing) -> Result<(), WriteError> {
    match FileKind::of(&listing.path) {
        Some(FileKind::Parquet) => Ok(()),
        _ => Err(misconfigured(
            "the archive holds JSON Lines, which an Iceberg table cannot; choose a new url",
        )),
    }
}

async fn describe(
    log: &Log,
    entry: &LogEntry,
    listing: &Listing,
) -> Result<Option<ArchivedFile>, WriteError> {
    require_parquet(listing)?;
    let Some(footer) = Footer::read(&*log.store, &listing.path).await? else {
        return Ok(None);
    };
    Ok(Some(ArchivedFile {
        path: listing.path.clone(),
        partition: partitions::terms(entry, listing, &footer)?,
        footer,
    }))
}
