//! The numbered entries that put all writers' commits in one order, and the files staged for them.
//!
//! An entry is made only once all files of the one before are published. So only the newest can be
//! unfinished, and whoever reads it finishes it.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use nats_sink_model::sink::WriteError;
use nats_sink_storage::token::token;
use parking_lot::Mutex;

use super::iceberg::handover;
use super::index::{Digest, Identity, Listing, LogEntry};
use super::layout::Layout;
use super::store::{Claim, Content, Store};

const COMMITS: &str = "_commits/";
const STAGING: &str = "_staging/";

/// Entries are named counting down from here, because stores list only in ascending order.
const HIGHEST_NUMBER: u64 = 999_999_999_999;

/// A file that was staged after commit `n` may enter only the commits up to `n` plus this. After
/// those it is an orphan for certain, so no clock has to judge whether its writer is dead or slow.
pub(super) const STAGED_LIFETIME_COMMITS: u64 = 64;

/// How many files are staged, published or looked for at a time.
pub(super) const FILES_AT_ONCE: usize = 8;

/// The files that the log lists for one message: the folder of each, and whether the file is there.
#[derive(Clone, Debug, Default)]
pub(super) struct Held(Vec<(Arc<str>, bool)>);

impl Held {
    /// Those that have their share of its rows.
    pub fn folders(&self) -> impl Iterator<Item = &Arc<str>> {
        let present = self.0.iter().filter(|(_, is_there)| *is_there);
        present.map(|(folder, _)| folder)
    }

    pub fn is_whole(&self, layout: &Layout) -> bool {
        let mut gone = self.0.iter().filter(|(_, is_there)| !is_there);
        let is_made_good = |(folder, _): &(Arc<str>, bool)| self.folders().any(|it| it == folder);
        self.folders().next().is_some() && (layout.rows.is_none() || gone.all(is_made_good))
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }
}

#[derive(Clone)]
pub(super) struct Log {
    pub store: Arc<dyn Store>,
}

impl Log {
    /// The newest entry, whose files may still be staged. It changes nothing.
    pub async fn newest(&self) -> Result<LogEntry, WriteError> {
        let Some(number) = self.newest_number().await? else {
            return Ok(LogEntry::origin());
        };
        self.entry(number).await?.ok_or_else(|| {
            let key = entry_key(number);
            WriteError::Unavailable(format!("{key} is listed but cannot be read").into())
        })
    }

    /// The newest entry, once all its files are published.
    pub async fn head(&self) -> Result<LogEntry, WriteError> {
        let head = self.newest().await?;
        let staged = self.staged_keys().await?;
        let unfinished = head
            .files
            .iter()
            .filter(|file| staged.contains(&file.staged));
        let unfinished: Vec<_> = unfinished.collect();
        if !unfinished.is_empty() {
            self.store.secure(&entry_key(head.number)).await?;
            self.publish(&unfinished).await?;
        }
        let is_orphan = |key: &&String| {
            staged_after(key)
                .is_some_and(|n| n.saturating_add(STAGED_LIFETIME_COMMITS) <= head.number)
        };
        self.discard(staged.iter().filter(is_orphan).cloned().collect())
            .await;
        Ok(head)
    }

    /// For each of the sorted `messages`, the files of it that the commits from `first` to `head` made.
    ///
    /// A file counts only while it is there, so whatever is deleted can at worst cause a duplicate.
    pub async fn find(
        &self,
        messages: &[Identity<'_>],
        first: u64,
        head: &LogEntry,
    ) -> Result<Vec<Held>, WriteError> {
        let mut held = vec![Held::default(); messages.len()];
        let mut to_visit = Vec::new();
        let (mut older, mut block_start) = (None, 1);
        loop {
            let entry = older.as_ref().unwrap_or(head);
            if entry.number >= first && entry.cover.may_hold_any(messages) {
                self.find_in(entry, messages, &mut held).await?;
            }
            let within = entry
                .earlier
                .iter()
                .filter(|block| block.first >= block_start && block.last >= first)
                .filter(|block| block.cover.may_hold_any(messages));
            to_visit.extend(within.map(|block| (block.first, block.last)));
            older = None;
            while older.is_none() {
                let Some((start, last)) = to_visit.pop() else {
                    return Ok(held);
                };
                (older, block_start) = (self.entry(last).await?, start);
                if older.is_none() && last > start {
                    // Without its summary, the rest of the block can only be tried one by one. If
                    // its first entry is gone too, it has expired as a whole.
                    if self.store.exists(&entry_key(start)).await? {
                        to_visit.extend((start..last).map(|number| (number, number)));
                    }
                }
            }
        }
    }

    async fn find_in(
        &self,
        entry: &LogEntry,
        messages: &[Identity<'_>],
        held: &mut [Held],
    ) -> Result<(), WriteError> {
        let mut found = Vec::new();
        for file in &entry.files {
            let place = |message| messages.binary_search(&message).ok();
            let places: Vec<_> = file.messages().filter_map(place).collect();
            if !places.is_empty() {
                found.push((file, places));
            }
        }
        for files in found.chunks(FILES_AT_ONCE) {
            let mut questions = Vec::new();
            for (file, _) in files {
                questions.push(handover::is_stored(&*self.store, &file.path));
            }
            let answers = try_join_all(questions).await?;
            for ((file, places), is_there) in files.iter().zip(answers) {
                let folder = Arc::<str>::from(file.folder());
                for place in places {
                    held[*place].0.push((Arc::clone(&folder), is_there));
                }
            }
        }
        Ok(())
    }

    /// Makes a file durable under `key`, or leaves nothing there.
    pub async fn stage(&self, key: &str, content: Arc<Content>) -> Result<Digest, WriteError> {
        let digest = Arc::new(Mutex::new(Digest::default()));
        let shared = Arc::clone(&digest);
        let measured = move || {
            let digest = Arc::clone(&shared);
            *digest.lock() = Digest::default();
            content()
                .inspect_ok(move |it| digest.lock().add(it))
                .boxed()
        };
        if let Err(error) = self.store.stage(key, &measured).await {
            self.discard(vec![key.to_owned()]).await;
            return Err(error);
        }
        Ok(std::mem::take(&mut *digest.lock()))
    }

    /// The moment of commit, if it is won.
    pub async fn append(&self, entry: &LogEntry) -> Result<Claim, WriteError> {
        let content = serde_json::to_vec(entry)
            .map_err(|cause| WriteError::Unavailable(cause.to_string().into()))?;
        let scratch = staging_key(entry.number - 1, &token());
        self.store
            .claim(&entry_key(entry.number), content.into(), &scratch)
            .await
    }

    /// The files of an entry that we have just won.
    pub async fn publish_own(&self, files: &[Listing]) -> Result<(), WriteError> {
        if !self.publish(&Vec::from_iter(files)).await? {
            let problem = "a file of the archive was moved or deleted during its commit";
            return Err(WriteError::Unavailable(problem.into()));
        }
        Ok(())
    }

    /// Returns whether all are now in place. A staged file goes only once its copy is durable.
    pub async fn publish(&self, files: &[&Listing]) -> Result<bool, WriteError> {
        let mut are_in_place = true;
        for files in files.chunks(FILES_AT_ONCE) {
            let results = try_join_all(files.iter().map(|file| self.publish_one(file))).await?;
            are_in_place &= !results.contains(&false);
        }
        Ok(are_in_place)
    }

    async fn publish_one(&self, file: &Listing) -> Result<bool, WriteError> {
        if !self.store.publish(&file.staged, &file.path).await? {
            return self.store.exists(&file.path).await;
        }
        self.store.delete(&file.staged).await?;
        Ok(true)
    }

    /// Deletes staged files that no entry can name. One that stays becomes an orphan in time.
    pub async fn discard(&self, staged: Vec<String>) {
        for key in staged {
            if let Err(cause) = self.store.delete(&key).await {
                return tracing::debug!("a staged file stays for now: {cause}");
            }
        }
    }

    /// Tries every step of a commit on files that no reader sees.
    pub async fn check(&self) -> Result<(), WriteError> {
        let number = self.head().await?.number;
        let [claimed, copy] = [(); 2].map(|()| staging_key(number, &token()));
        let claim = async || {
            let scratch = staging_key(number, &token());
            self.store
                .claim(&claimed, Bytes::from_static(b"\n"), &scratch)
                .await
        };
        let steps = async {
            for _ in 0..2 {
                match claim().await? {
                    Claim::Won => {}
                    Claim::Lost => {
                        self.store.publish(&claimed, &copy).await?;
                        return self.store.delete(&copy).await;
                    }
                    Claim::Refused(error) => return Err(error),
                }
            }
            let problem = "the store ignores If-None-Match, so two writers could overwrite each \
                           other's commits; use a store that has conditional writes";
            Err(WriteError::Misconfigured(problem.into()))
        };
        let result = steps.await;
        self.discard(vec![claimed]).await;
        result
    }

    pub async fn entry(&self, number: u64) -> Result<Option<LogEntry>, WriteError> {
        let key = entry_key(number);
        let content = self.store.read(&key).await?;
        let entry = content.map(|content| LogEntry::parse(&content, number));
        entry.transpose().map_err(|problem| {
            WriteError::Misconfigured(format!("{key} in the archive {problem}").into())
        })
    }

    pub async fn newest_number(&self) -> Result<Option<u64>, WriteError> {
        let mut after = String::new();
        while let Some(key) = self.store.list(COMMITS, &after, 1).await?.pop() {
            if let Some(number) = entry_number(&key) {
                return Ok(Some(number));
            }
            after = key;
        }
        Ok(None)
    }

    /// The numbers of some entries before `below`, the newest first. Empty if there are no more.
    pub async fn entry_numbers(&self, below: Option<u64>) -> Result<Vec<u64>, WriteError> {
        let mut after = below.map(entry_key).unwrap_or_default();
        loop {
            let mut keys = self.store.list(COMMITS, &after, 1000).await?;
            let numbers = Vec::from_iter(keys.iter().filter_map(|key| entry_number(key)));
            match keys.pop() {
                Some(last) if numbers.is_empty() => after = last,
                _ => return Ok(numbers),
            }
        }
    }

    /// As [`Store::list`] of the whole archive, without the folders that start with `_` or a dot.
    pub async fn data_files(&self, after: &str, limit: usize) -> Result<Vec<String>, WriteError> {
        // In ASCII, `/` follows the dot, and the backtick follows `_`.
        let mut names = self.store.list("", after.max("/"), limit).await?;
        match names.iter().position(|name| name.starts_with('_')) {
            Some(0) => return self.store.list("", "`", limit).await,
            Some(hidden) => names.truncate(hidden),
            None => {}
        }
        Ok(names)
    }

    async fn staged_keys(&self) -> Result<HashSet<String>, WriteError> {
        let (mut keys, mut after) = (HashSet::new(), String::new());
        loop {
            let page = self.store.list(STAGING, &after, 1000).await?;
            match page.last() {
                Some(last) => after.clone_from(last),
                None => return Ok(keys),
            }
            keys.extend(page);
        }
    }
}

/// It has no extension, so that no glob for the data finds it.
pub(super) fn staging_key(after_commit: u64, token: &str) -> String {
    format!("{STAGING}{after_commit}-{token}")
}

fn staged_after(key: &str) -> Option<u64> {
    key.strip_prefix(STAGING)?.split_once('-')?.0.parse().ok()
}

/// No folder gets more than a thousand names, so finding the newest stays cheap.
fn entry_key(number: u64) -> String {
    let left = HIGHEST_NUMBER.saturating_sub(number);
    let [a, b, c, d] = [9, 6, 3, 0].map(|digits| left / 10_u64.pow(digits) % 1000);
    format!("{COMMITS}{a:03}/{b:03}/{c:03}/{d:03}")
}

fn entry_number(key: &str) -> Option<u64> {
    let left = key.strip_prefix(COMMITS)?.replace('/', "").parse().ok()?;
    HIGHEST_NUMBER
        .checked_sub(left)
        .filter(|number| entry_key(*number) == key)
}
