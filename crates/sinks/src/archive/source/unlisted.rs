//! Notices files that are older than the log.
//!
//! A log that has expired as a whole begins again at 1, and then nothing in it tells of them.

use std::collections::HashSet;

use nats_sink_model::record::{Reason, Timestamp};
use nats_sink_storage::token::token_time;

use super::patiently;
use crate::archive::log::{Log, STAGED_LIFETIME_COMMITS};
use crate::archive::partition::without_values;

const NAMES_AT_ONCE: usize = 10_000;
const SEQUENCE_DIGITS: usize = 20;

/// One such file, if it could hold a message of `since_ns` or later.
pub(super) async fn older_file(
    log: &Log,
    last_commit: u64,
    since_ns: i64,
) -> Result<Option<String>, Reason> {
    // Only the first commits can take a file that was staged before the very first.
    let (mut listed, mut log_began) = (HashSet::new(), None);
    for number in 1..=last_commit.min(STAGED_LIFETIME_COMMITS) {
        let Some(entry) = patiently(|| log.entry(number)).await? else {
            // The merge reports an entry that is gone.
            return Ok(None);
        };
        let times = entry.files.iter().filter_map(|it| staged_at(&it.path));
        log_began = log_began.or(times.min());
        if log_began.is_some_and(|began| began.epoch_nanos() < i128::from(since_ns)) {
            return Ok(None);
        }
        let is_early = |path: &String| staged_at(path) < log_began;
        listed.extend(entry.files.into_iter().map(|it| it.path).filter(is_early));
    }
    let is_older = |path: &String| {
        let precedes_log = |time| log_began.map_or(last_commit == 0, |began| time < began);
        staged_at(path).is_some_and(precedes_log) && !listed.contains(path)
    };
    let mut after = String::new();
    loop {
        let mut page = patiently(|| log.data_files(&after, NAMES_AT_ONCE)).await?;
        if let Some(found) = page.iter().position(is_older) {
            return Ok(Some(without_values(&page[found])));
        }
        match page.pop() {
            Some(last) => after = last,
            None => return Ok(None),
        }
    }
}

/// `None` for a file of another engine, whose UUID would read as a token of 1970.
fn staged_at(path: &str) -> Option<Timestamp> {
    let name = path.rsplit('/').next()?.strip_prefix("part-")?;
    let (sequence, token) = name.split_once('.')?.0.split_once('-')?;
    token_time(token).filter(|_| sequence.len() == SEQUENCE_DIGITS)
}
