//! One group commit: write every file, sync them together, name them, sync each directory once.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use super::fill::{self, Fill};
use super::folder::{Folder, Inode};
use super::slot::{self, Slot, Target};
use super::staged::Staged;
use super::syncs::Syncer;
use super::{DiskError, NewFile, Placed, Placement, Store};

/// Files stay open until they are synced. Larger groups are no faster.
pub(super) const MOST_DESCRIPTORS: usize = 128;
/// How often a name may change hands between our look at it and our rename.
const MOST_RACES: usize = 8;

pub(super) struct Group<'a, E: NewFile> {
    store: &'a Store,
    folders: HashMap<&'a str, Result<Arc<Folder>, DiskError>>,
    members: Vec<Result<Member<'a, E>, DiskError>>,
}

struct Member<'a, E: NewFile> {
    entry: &'a E,
    folder: Arc<Folder>,
    state: State<E::Kept>,
}

enum State<T> {
    Staged(Staged, Target),
    /// Whoever wrote it may have died before syncing, or never have meant to.
    Kept(Arc<File>, T),
}

impl<T> State<T> {
    fn file(&self) -> Arc<File> {
        Arc::clone(match self {
            Self::Staged(staged, _) => staged.file(),
            Self::Kept(file, _) => file,
        })
    }
}

impl<'a, E: NewFile> Group<'a, E> {
    /// Commits as many of the first entries as fit in one group.
    pub fn commit(store: &'a Store, entries: &'a [E]) -> Vec<Placement<E::Kept>> {
        let mut group = Self {
            store,
            folders: HashMap::new(),
            members: Vec::new(),
        };
        let entries = &entries[..entries.len().min(MOST_DESCRIPTORS)];
        let filled = fill::alongside(entries.len(), store.syncer.is_some(), |fill| {
            for entry in entries {
                if group.members.len() + group.folders.len() >= MOST_DESCRIPTORS {
                    break;
                }
                let member = group.stage(entry, fill);
                group.members.push(member);
            }
        });
        let is_new = |member: &Member<E>| matches!(member.state, State::Staged(..));
        group.note("write a file in", is_new, filled);
        if let Some(syncer) = store.syncer {
            group.sync_files(syncer);
        }
        let named: Vec<_> = group
            .members
            .into_iter()
            .map(|member| member?.name(store.syncer))
            .collect();
        let folders: Vec<_> = group.folders.into_values().flatten().collect();
        let faults = settle_folders(store, &folders);
        let confirm = |(folder, placed)| faults.get(&folder).cloned().map_or(Ok(placed), Err);
        named.into_iter().map(|named| confirm(named?)).collect()
    }

    fn stage(
        &mut self,
        entry: &'a E,
        fill: &mut Fill<'_, 'a, E>,
    ) -> Result<Member<'a, E>, DiskError> {
        let open = || Folder::open(&self.store.options, entry.folder());
        let folder = self
            .folders
            .entry(entry.folder())
            .or_insert_with(open)
            .clone()?;
        let state = match slot::find(&folder, entry).map_err(folder.failed("look for a file in"))? {
            Slot::Filled(file, found) => State::Kept(file, found),
            Slot::Open(target) => {
                let staged = Staged::create(&folder).map_err(folder.failed("write a file in"))?;
                fill(entry, Arc::clone(staged.file()));
                State::Staged(staged, target)
            }
        };
        Ok(Member {
            entry,
            folder,
            state,
        })
    }

    fn sync_files(&mut self, syncer: Syncer) {
        let files = self
            .members
            .iter()
            .flatten()
            .map(|member| member.state.file());
        let results = syncer.started_files(files.collect());
        self.note("sync a file in", |_| true, results);
    }

    /// `results` has one for each member that has not failed yet and that `took_part`.
    fn note(
        &mut self,
        step: &'static str,
        took_part: impl Fn(&Member<'a, E>) -> bool,
        results: Vec<io::Result<()>>,
    ) {
        let members = self.members.iter_mut();
        let members = members.filter(|member| member.as_ref().is_ok_and(&took_part));
        for (member, result) in members.zip(results) {
            if let (Ok(Member { folder, .. }), Err(cause)) = (&*member, result) {
                let error = folder.failed(step)(cause);
                *member = Err(error);
            }
        }
    }
}

impl<E: NewFile> Member<'_, E> {
    fn name(self, syncer: Option<Syncer>) -> Result<(Inode, Placed<E::Kept>), DiskError> {
        let placed = match self.state {
            State::Kept(_, found) => Ok(Placed::Kept(found)),
            State::Staged(staged, target) => {
                publish(self.entry, &self.folder, staged, target, syncer)
            }
        };
        let placed = placed.map_err(self.folder.failed("name a file in"))?;
        Ok((self.folder.inode, placed))
    }
}

/// Another worker, or an earlier entry of this group, may have taken the name since we looked.
fn publish<E: NewFile>(
    entry: &E,
    folder: &Folder,
    mut staged: Staged,
    mut target: Target,
    syncer: Option<Syncer>,
) -> io::Result<Placed<E::Kept>> {
    for _ in 0..MOST_RACES {
        if staged.publish(&target)? {
            return Ok(Placed::Written {
                choice: target.choice,
            });
        }
        match slot::find(folder, entry)? {
            Slot::Open(next) => target = next,
            Slot::Filled(file, found) => {
                syncer.map_or(Ok(()), |syncer| (syncer.file)(&file))?;
                return Ok(Placed::Kept(found));
            }
        }
    }
    Err(io::Error::other(format!(
        "another program keeps changing {}",
        target.name
    )))
}

/// Makes the folders' entries durable, and returns those for which that cannot be promised.
pub(super) fn settle_folders(store: &Store, folders: &[Arc<Folder>]) -> HashMap<Inode, DiskError> {
    let mut faults = match store.syncer {
        Some(syncer) => sync_folders(store, syncer, folders),
        None => HashMap::new(),
    };
    for folder in folders {
        if let Err(cause) = folder.confirm_in_place() {
            faults.insert(folder.inode, folder.failed("rely on the directory")(cause));
        }
    }
    faults
}

fn sync_folders(
    store: &Store,
    syncer: Syncer,
    folders: &[Arc<Folder>],
) -> HashMap<Inode, DiskError> {
    // Folders share parents, which are synced once.
    let mut handles = HashMap::new();
    let mut list_chain = |folder: &Folder| {
        let mut chain = store.synced_folders.parents_to_sync(folder)?;
        chain.push((Arc::clone(&folder.handle), folder.inode));
        let inodes: Vec<_> = chain.iter().map(|(_, inode)| *inode).collect();
        handles.extend(chain.into_iter().map(|(handle, inode)| (inode, handle)));
        Ok::<_, io::Error>(inodes)
    };
    let chains: Vec<_> = folders.iter().map(|folder| list_chain(folder)).collect();
    let (inodes, handles): (Vec<_>, Vec<_>) = handles.into_iter().unzip();
    let results: HashMap<_, _> = inodes
        .into_iter()
        .zip(syncer.directories(handles))
        .collect();

    let mut faults = HashMap::new();
    for (folder, chain) in folders.iter().zip(chains) {
        let cause = match &chain {
            Ok(chain) => chain.iter().find_map(|inode| results[inode].as_ref().err()),
            Err(cause) => Some(cause),
        };
        if let Some(cause) = cause {
            faults.insert(
                folder.inode,
                DiskError::new("sync the directory", &folder.path, cause),
            );
        } else {
            store.synced_folders.extend(chain.into_iter().flatten());
        }
    }
    faults
}
