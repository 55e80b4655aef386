//! The group commit for directories: fill each under a hidden name, sync them together, rename.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::folder::Folder;
use super::group::{MOST_DESCRIPTORS, settle_folders};
use super::slot::MOST_NAMES;
use super::syncs::Syncer;
use super::{Placed, Placement, Store, temporary};

/// A directory of a few files, to be placed in the root. It never replaces one that holds anything.
pub trait Bundle: Send + Sync + 'static {
    type Kept: Send + 'static;

    /// Choice 0 is the usual name, and each later one serves if those before are taken.
    fn name(&self, choice: usize) -> String;

    fn files(&self) -> Vec<(&'static str, Bytes)>;

    /// Reads a directory that has one of its names. `None` unless that is whole and stands for it.
    fn judge(&self, existing: &Path) -> io::Result<Option<Self::Kept>>;
}

/// A directory, and the files in it.
struct Handles {
    directory: Arc<File>,
    files: Vec<Arc<File>>,
}

enum State<T> {
    Staged(TemporaryFolder),
    /// Whoever wrote it may have died before syncing.
    Kept(T),
}

/// Removes a directory that did not get its real name.
struct TemporaryFolder(Option<PathBuf>);

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        // If this fails, the next sweep finds it.
        let _ = self.0.take().map(fs::remove_dir_all);
    }
}

/// Commits as many of the first bundles as fit in one group.
pub(super) fn commit<B: Bundle>(store: &Store, bundles: &[B]) -> Vec<Placement<B::Kept>> {
    let root = match Folder::open(&store.options, "") {
        Ok(root) => root,
        Err(error) => return bundles.iter().map(|_| Err(error.clone())).collect(),
    };
    let (mut states, mut handles, mut descriptors) = (Vec::new(), Vec::new(), 0);
    for bundle in bundles {
        states.push(stage(&root, bundle).map(|(state, opened)| {
            descriptors += 1 + opened.files.len();
            handles.push(opened);
            state
        }));
        if descriptors >= MOST_DESCRIPTORS {
            break;
        }
    }
    let synced = sync(store.syncer, handles).map_err(root.failed("sync a directory in"));
    let name = |(bundle, state): (&B, io::Result<_>)| {
        let state = state.map_err(root.failed("write a directory in"))?;
        synced.clone()?;
        match state {
            State::Kept(found) => Ok(Placed::Kept(found)),
            State::Staged(hidden) => publish(&root.path, bundle, hidden, store.syncer)
                .map_err(root.failed("name a directory in")),
        }
    };
    let named: Vec<_> = bundles.iter().zip(states).map(name).collect();
    let fault = settle_folders(store, std::slice::from_ref(&root)).remove(&root.inode);
    let confirm = |placed: Placement<_>| fault.clone().map_or(placed, Err);
    named.into_iter().map(confirm).collect()
}

fn stage<B: Bundle>(root: &Folder, bundle: &B) -> io::Result<(State<B::Kept>, Handles)> {
    if let Some((found, handles)) = find(&root.path.join(bundle.name(0)), bundle)? {
        return Ok((State::Kept(found), handles));
    }
    let path = root.path.join(temporary::hidden_name());
    root.modes.create_directory(&path)?;
    let hidden = TemporaryFolder(Some(path.clone()));
    let write = |(name, content): (&str, Bytes)| {
        let mut file = root.modes.create_file(&path.join(name))?;
        file.write_all(&content)?;
        Ok(Arc::new(file))
    };
    let files = bundle.files().into_iter().map(write);
    let handles = Handles {
        files: files.collect::<io::Result<_>>()?,
        directory: Arc::new(File::open(&path)?),
    };
    Ok((State::Staged(hidden), handles))
}

/// A link, or another user's directory, proves nothing.
fn find<B: Bundle>(path: &Path, bundle: &B) -> io::Result<Option<(B::Kept, Handles)>> {
    let look = || -> io::Result<_> {
        if !path.symlink_metadata()?.is_dir() {
            return Ok(None);
        }
        let Some(found) = bundle.judge(path)? else {
            return Ok(None);
        };
        let mut files = Vec::new();
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            if entry.file_type()?.is_file() {
                files.push(Arc::new(File::open(entry.path())?));
            }
        }
        let directory = Arc::new(File::open(path)?);
        Ok(Some((found, Handles { directory, files })))
    };
    look().or_else(|cause| match cause.kind() {
        ErrorKind::NotFound | ErrorKind::PermissionDenied => Ok(None),
        _ => Err(cause),
    })
}

fn sync(syncer: Option<Syncer>, handles: Vec<Handles>) -> io::Result<()> {
    let Some(syncer) = syncer else { return Ok(()) };
    let split = |handles: Handles| (handles.directory, handles.files);
    let (directories, files): (Vec<_>, Vec<_>) = handles.into_iter().map(split).unzip();
    let results = syncer.files(files.concat()).into_iter();
    results.chain(syncer.directories(directories)).collect()
}

/// A rename replaces an empty directory and nothing else, so two workers need no lock.
fn publish<B: Bundle>(
    root: &Path,
    bundle: &B,
    mut hidden: TemporaryFolder,
    syncer: Option<Syncer>,
) -> io::Result<Placed<B::Kept>> {
    use ErrorKind::{AlreadyExists, DirectoryNotEmpty, NotADirectory};
    for choice in 0..MOST_NAMES {
        let path = root.join(bundle.name(choice));
        match hidden.0.iter().try_for_each(|from| fs::rename(from, &path)) {
            Ok(()) => {
                hidden.0 = None;
                return Ok(Placed::Written { choice });
            }
            Err(cause) => match cause.kind() {
                AlreadyExists | DirectoryNotEmpty | NotADirectory => {}
                _ => return Err(cause),
            },
        }
        if let Some((found, handles)) = find(&path, bundle)? {
            return sync(syncer, vec![handles]).map(|()| Placed::Kept(found));
        }
    }
    Err(io::Error::other(format!(
        "{} and the names that stand in for it are all unreadable or taken; check their owner",
        bundle.name(0)
    )))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::tests::{fail, on_directory_sync, on_file_sync, store_at};

    struct Note;

    impl Bundle for Note {
        type Kept = ();

        fn name(&self, choice: usize) -> String {
            format!("note{choice}")
        }

        fn files(&self) -> Vec<(&'static str, Bytes)> {
            vec![("text", "words".into())]
        }

        fn judge(&self, _: &Path) -> io::Result<Option<()>> {
            Ok(Some(()))
        }
    }

    #[tokio::test]
    async fn a_bundle_whose_files_or_directory_cannot_be_synced_is_not_named() {
        for syncer in [on_file_sync(fail), on_directory_sync(fail)] {
            let root = tempfile::tempdir().unwrap();
            let store = store_at(root.path(), syncer);
            let placed = store.place_bundles(vec![Note]).await.unwrap();
            assert!(placed[0].is_err());
            assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);
        }
    }
}
