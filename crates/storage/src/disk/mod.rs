//! Places many files at once, each atomically, and syncs them as a group.
//!
//! A file is written under a hidden name, synced, renamed, and then its directory is synced, so a
//! reader never sees part of one, even after a power cut. No file is replaced unless its
//! [`NewFile`] has read it and said so. Any number of processes may share a directory.

mod bundle;
mod check;
mod error;
mod fill;
mod folder;
mod group;
mod modes;
mod outcomes;
mod slot;
mod staged;
mod syncs;
mod temporary;
mod tree;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Once};

pub use bundle::Bundle;
pub use check::check_directory;
pub use error::DiskError;
use folder::{Folder, SyncedFolders};
use group::Group;
pub use modes::Modes;
use nats_sink_model::sink::CheckOutcome;
pub use outcomes::{Earlier, RecordOutcomes, SkipOrFail, stem_for, unkeyed_stem_for};
use staged::Staged;
use syncs::Syncer;
use tokio::sync::Semaphore;
pub use tree::{Linked, Tree};

/// Groups at work in one store. This bounds its descriptors however many writes overlap.
const MOST_GROUPS_AT_ONCE: usize = 2;

/// A file to be placed.
pub trait NewFile: Send + Sync + 'static {
    /// What the caller wants to know about a file that made this one unnecessary.
    type Kept: Send + 'static;

    /// Its directory below the root, or `""` for the root itself. Must be safe as a path.
    fn folder(&self) -> &str;

    /// Its name. Choice 0 is the usual one, and each later one serves if those before are taken.
    fn name(&self, choice: usize) -> String;

    /// Asked for on another thread, and only when a file is needed.
    fn content(&self) -> io::Result<Vec<u8>>;

    /// May refuse a file of this size. Asked in order, and only when one is needed.
    fn admit(&self, _size_bytes: usize) -> io::Result<()> {
        Ok(())
    }

    /// Reads a file that has one of its names. An empty file is replaced without asking.
    fn judge(&self, existing: &File) -> io::Result<ExistingFile<Self::Kept>>;
}

/// What to do about a file that is in the way.
pub enum ExistingFile<T> {
    /// It stands for this entry: make sure that it is durable, and write nothing.
    Keep(T),
    Replace,
    /// It is something else: leave it alone, and try the next name.
    Unrelated,
}

/// Either way the file and the path to it are durable.
#[derive(Debug, PartialEq, Eq)]
pub enum Placed<T> {
    /// `choice` says under which of its names.
    Written {
        choice: usize,
    },
    Kept(T),
}

pub type Placement<T> = Result<Placed<T>, DiskError>;

#[derive(Debug)]
pub struct StoreOptions {
    pub root: PathBuf,
    pub create_root: bool,
    pub fsync: bool,
    pub modes: Modes,
    /// How many directories deep entries lie below the root, which is how far temporary files are looked for.
    pub depth: usize,
}

/// A directory tree that files are placed in. It is looked up afresh for each group, so a
/// collector may move or delete any part of it.
pub struct Store {
    options: StoreOptions,
    /// `None` if nothing is to be synced.
    syncer: Option<Syncer>,
    synced_folders: SyncedFolders,
    turns: Semaphore,
    sweep: Once,
}

impl Store {
    pub fn new(options: StoreOptions) -> Self {
        Self {
            syncer: options.fsync.then(Syncer::default),
            options,
            synced_folders: SyncedFolders::default(),
            turns: Semaphore::new(MOST_GROUPS_AT_ONCE),
            sweep: Once::new(),
        }
    }

    /// One result for each entry, in order. Entries that share a name are placed in that order.
    pub async fn place<E: NewFile>(
        self: &Arc<Self>,
        entries: Vec<E>,
    ) -> Result<Vec<Placement<E::Kept>>, DiskError> {
        self.in_groups(entries, |store, rest| Group::commit(store, rest))
            .await
    }

    /// The same for directories of files, each of which appears whole.
    pub async fn place_bundles<B: Bundle>(
        self: &Arc<Self>,
        bundles: Vec<B>,
    ) -> Result<Vec<Placement<B::Kept>>, DiskError> {
        self.in_groups(bundles, bundle::commit).await
    }

    /// `commit` deals with as many of the first entries as fit in one group.
    async fn in_groups<E: Send + 'static, T: Send + 'static>(
        self: &Arc<Self>,
        entries: Vec<E>,
        commit: fn(&Self, &[E]) -> Vec<T>,
    ) -> Result<Vec<T>, DiskError> {
        let _turn = self.turns.acquire().await;
        self.blocking(move |store| {
            store
                .sweep
                .call_once(|| temporary::sweep_in_background(&store.options));
            let mut placements = Vec::with_capacity(entries.len());
            while placements.len() < entries.len() {
                placements.extend(commit(store, &entries[placements.len()..]));
            }
            Ok(placements)
        })
        .await
    }

    /// Writes, syncs and removes a hidden file in the root.
    pub async fn check(self: &Arc<Self>) -> Result<(), DiskError> {
        self.blocking(|store| {
            let root = Folder::open(&store.options, "")?;
            let probe = Staged::write(&root, b"\n").map_err(root.failed("write a file in"))?;
            let synced = store
                .syncer
                .map_or(Ok(()), |syncer| (syncer.file)(probe.file()));
            synced.map_err(root.failed("sync a file in"))
        })
        .await
    }

    pub async fn check_read_only(self: &Arc<Self>) -> Result<CheckOutcome, DiskError> {
        self.blocking(|store| check_directory(&store.options.root, store.options.create_root))
            .await
    }

    async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        let store = Arc::clone(self);
        let ended = tokio::task::spawn_blocking(move || work(&store)).await;
        ended.map_err(|cause| DiskError::new("write to", &self.options.root, &cause.into()))?
    }
}

#[cfg(test)]
mod tests;
