//! The messages that the log lists, in the order of their times.
//!
//! The entries form a search tree over time, so a block of them is read only when its turn comes.
//! In memory are a path through that tree, and the files whose times overlap.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures_util::future::try_join_all;
use nats_sink_model::record::Reason;
use nats_sink_storage::archive::Selection;

use super::listed::{Listed, ListedFile};
use super::patiently;
use crate::archive::index::{Cover, LogEntry};
use crate::archive::log::{FILES_AT_ONCE, Log};

/// Entries that are gone, and may have listed some of what is selected.
#[derive(Clone, Debug, Default)]
pub(super) struct Expired {
    pub commits: u64,
    /// None of their messages is later.
    pub until_ns: i64,
}

pub(super) struct Merge {
    log: Arc<Log>,
    selection: Arc<Selection>,
    queue: BinaryHeap<Reverse<Turn>>,
    pub expired: Expired,
}

struct Turn {
    /// A time and a sequence. A block has no sequence, so it precedes the messages of its time.
    key: (i64, Option<u64>),
    next: Next,
}

enum Next {
    Block(Block),
    /// A file, and the place among its selected messages.
    Message(Arc<ListedFile>, usize),
}

struct Block {
    commits: RangeInclusive<u64>,
    times_ns: RangeInclusive<i64>,
}

impl Merge {
    pub fn new(log: Arc<Log>, selection: Arc<Selection>, last_commit: u64) -> Self {
        let whole = Block {
            commits: 1..=last_commit,
            times_ns: i64::MIN..=i64::MAX,
        };
        let mut merge = Self {
            log,
            selection,
            queue: BinaryHeap::new(),
            expired: Expired::default(),
        };
        merge.queue_block(whole);
        merge
    }

    /// Of a message that is in several files, it gives the best copy.
    pub async fn next(&mut self) -> Result<Option<Listed>, Reason> {
        let mut best: Option<Listed> = None;
        while let Some(Reverse(turn)) = self.queue.peek()
            && best.as_ref().is_none_or(|it| turn.key == key_of(it))
            && let Some(Reverse(turn)) = self.queue.pop()
        {
            match turn.next {
                Next::Block(block) => self.open(block).await?,
                Next::Message(file, place) => {
                    let copy = file.message(place);
                    self.queue_message(file, place + 1);
                    if best.as_ref().is_none_or(|it| copy.lack < it.lack) {
                        best = Some(copy);
                    }
                }
            }
        }
        Ok(best)
    }

    async fn open(&mut self, block: Block) -> Result<(), Reason> {
        let (first, last) = (*block.commits.start(), *block.commits.end());
        let log = Arc::clone(&self.log);
        let Some(entry) = patiently(|| log.entry(last)).await? else {
            // Any entry sums up those before it, so the newest that is left leads to the rest.
            let left = patiently(|| log.entry_numbers(Some(last))).await?;
            let left = left.first().map_or(0, |it| *it).max(first - 1);
            self.expired.commits += last - left;
            self.expired.until_ns = self.expired.until_ns.max(*block.times_ns.end());
            let commits = first..=left;
            self.queue_block(Block { commits, ..block });
            return Ok(());
        };
        for inner in entry.earlier.iter().filter(|inner| inner.first >= first) {
            if let Some(times_ns) = self.selected_times(&inner.cover) {
                let commits = inner.first..=inner.last;
                self.queue_block(Block { commits, times_ns });
            }
        }
        match self.selected_times(&entry.cover) {
            // Reading it again costs less than holding an entry for each level of the tree.
            Some(times_ns) if first < last => {
                let commits = last..=last;
                self.queue_block(Block { commits, times_ns });
            }
            Some(_) => self.queue_files(&entry).await?,
            None => {}
        }
        Ok(())
    }

    /// From the first to the last time at which both `cover` and the selection may have messages.
    fn selected_times(&self, cover: &Cover) -> Option<RangeInclusive<i64>> {
        let (start, end) = self.selection.times_ns.clone().into_inner();
        let spans = cover.spans().iter();
        let mut shared = spans
            .map(|span| (span.0.max(start), span.1.min(end)))
            .filter(|(from, to)| from <= to);
        let first = shared.next()?;
        Some(first.0..=shared.next_back().unwrap_or(first).1)
    }

    async fn queue_files(&mut self, entry: &LogEntry) -> Result<(), Reason> {
        let mut files = Vec::new();
        for listing in &entry.files {
            files.extend(ListedFile::select(entry, listing, &self.selection)?);
        }
        for files in files.chunks_mut(FILES_AT_ONCE) {
            let looks = files.iter_mut().map(|file| file.look_for(&self.log));
            try_join_all(Vec::from_iter(looks)).await?;
        }
        for file in files {
            self.queue_message(Arc::new(file), 0);
        }
        Ok(())
    }

    fn queue_block(&mut self, block: Block) {
        if !block.commits.is_empty() {
            let (key, next) = ((*block.times_ns.start(), None), Next::Block(block));
            self.queue.push(Reverse(Turn { key, next }));
        }
    }

    fn queue_message(&mut self, file: Arc<ListedFile>, place: usize) {
        if let Some(row) = file.rows.get(place) {
            let key = (row.time_ns, Some(row.sequence));
            let next = Next::Message(file, place);
            self.queue.push(Reverse(Turn { key, next }));
        }
    }
}

fn key_of(message: &Listed) -> (i64, Option<u64>) {
    (message.time_ns, Some(message.sequence))
}

impl Ord for Turn {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Turn {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Turn {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Turn {}
