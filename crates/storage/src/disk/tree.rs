//! Single steps on files below a root, for a caller that has a commit protocol of its own.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use nats_sink_model::sink::CheckOutcome;
use rustix::io::Errno;

use super::folder::{Folder, SyncedFolders};
use super::syncs::Syncer;
use super::{DiskError, Modes, StoreOptions};

#[derive(Debug, PartialEq, Eq)]
pub enum Linked {
    Now,
    NameIsTaken,
    SourceIsGone,
}

/// Files are named by relative paths, which must be safe. Every method blocks.
pub struct Tree {
    options: StoreOptions,
    synced_folders: SyncedFolders,
}

impl Tree {
    pub fn new(root: PathBuf, modes: Modes) -> Self {
        Self {
            options: StoreOptions {
                root,
                create_root: true,
                fsync: true,
                modes,
                depth: 0,
            },
            synced_folders: SyncedFolders::default(),
        }
    }

    pub fn check_read_only(&self) -> Result<CheckOutcome, DiskError> {
        super::check_directory(&self.options.root, true)
    }

    /// Creates a file and syncs its content, but not its name.
    pub fn write(&self, name: &str, content: &[u8]) -> Result<(), DiskError> {
        self.write_chunks(name, [content].into_iter())
    }

    /// The same for content that comes in pieces.
    pub fn write_chunks(
        &self,
        name: &str,
        mut chunks: impl Iterator<Item: AsRef<[u8]>>,
    ) -> Result<(), DiskError> {
        self.folder_of(name)?;
        let created = self.options.modes.create_file(&self.path(name));
        let written = created.and_then(|mut file| {
            chunks.try_for_each(|chunk| file.write_all(chunk.as_ref()))?;
            file.sync_data()
        });
        written.map_err(self.failed("write", name))
    }

    /// Gives a file a second name, which is not synced.
    pub fn link(&self, source: &str, name: &str) -> Result<Linked, DiskError> {
        let folder = self.folder_of(name)?;
        let Err(cause) = fs::hard_link(self.path(source), self.path(name)) else {
            return Ok(Linked::Now);
        };
        match Errno::from_io_error(&cause) {
            Some(Errno::EXIST) => Ok(Linked::NameIsTaken),
            Some(Errno::NOENT) if !self.exists(source)? => Ok(Linked::SourceIsGone),
            Some(Errno::PERM | Errno::NOTSUP | Errno::NOSYS | Errno::XDEV) => {
                Err(DiskError::misconfigured(format!(
                    "cannot make a hard link in {}: {cause}; all of {} must be on one file system \
                     that has hard links, and be written by one user",
                    folder.path.display(),
                    self.options.root.display()
                )))
            }
            _ => Err(self.failed("create", name)(cause)),
        }
    }

    /// Makes a name durable, with the file's link count and every directory that leads to it.
    pub fn sync(&self, name: &str) -> Result<(), DiskError> {
        let folder = self.folder_of(name)?;
        let sync_directory = Syncer::default().directory;
        let sync = || {
            File::open(self.path(name))?.sync_all()?;
            sync_directory(&folder.handle)?;
            let parents = self.synced_folders.parents_to_sync(&folder)?;
            parents
                .iter()
                .try_for_each(|(parent, _)| sync_directory(parent))?;
            let inodes = parents.into_iter().map(|(_, inode)| inode);
            self.synced_folders.extend(inodes.chain([folder.inode]));
            folder.confirm_in_place()
        };
        sync().map_err(self.failed("sync", name))
    }

    pub fn read(&self, name: &str) -> Result<Option<Vec<u8>>, DiskError> {
        if_present(fs::read(self.path(name))).map_err(self.failed("read", name))
    }

    /// The last `bytes` of a file, or all of a shorter one, and its size.
    pub fn read_end(&self, name: &str, bytes: usize) -> Result<Option<(Vec<u8>, u64)>, DiskError> {
        let end = File::open(self.path(name)).and_then(|file| {
            let size = file.metadata()?.len();
            let mut end = vec![0; size.min(bytes as u64) as usize];
            let start = size - end.len() as u64;
            file.read_exact_at(&mut end, start)?;
            Ok((end, size))
        });
        if_present(end).map_err(self.failed("read", name))
    }

    pub fn exists(&self, name: &str) -> Result<bool, DiskError> {
        self.path(name)
            .try_exists()
            .map_err(self.failed("look for", name))
    }

    pub fn remove(&self, name: &str) -> Result<(), DiskError> {
        let removed = if_present(fs::remove_file(self.path(name)));
        removed.map(drop).map_err(self.failed("remove", name))
    }

    /// In order, the first `limit` files at any depth in `folder` whose names sort after `after`.
    /// `folder` is empty or ends in a slash.
    pub fn list(&self, folder: &str, after: &str, limit: usize) -> Result<Vec<String>, DiskError> {
        let children = self.children(folder, after, limit);
        let mut found = Vec::new();
        for child in children.map_err(self.failed("list", folder))? {
            match limit - found.len() {
                0 => break,
                room if child.ends_with('/') => found.extend(self.list(&child, after, room)?),
                _ => found.push(child),
            }
        }
        Ok(found)
    }

    /// The directories that may hold a name after `after`, and the first `limit` such files.
    fn children(&self, folder: &str, after: &str, limit: usize) -> io::Result<BTreeSet<String>> {
        let (mut files, mut directories) = (BTreeSet::new(), BTreeSet::new());
        for entry in if_present(fs::read_dir(self.path(folder)))?
            .into_iter()
            .flatten()
        {
            let entry = entry?;
            let mut name = format!("{folder}{}", entry.file_name().display());
            if if_present(entry.file_type())?.is_some_and(|kind| kind.is_dir()) {
                name.push('/');
                if name.as_str() > after || after.starts_with(&name) {
                    directories.insert(name);
                }
            } else if name.as_str() > after && files.insert(name) && files.len() > limit {
                files.pop_last();
            }
        }
        files.append(&mut directories);
        Ok(files)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.options.root.join(name)
    }

    /// Creates it if it is missing.
    fn folder_of(&self, name: &str) -> Result<Arc<Folder>, DiskError> {
        let folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
        Folder::open(&self.options, folder)
    }

    fn failed(&self, action: &'static str, name: &str) -> impl Fn(io::Error) -> DiskError {
        move |cause| DiskError::new(action, &self.path(name), &cause)
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_a_listing_give_every_file_once_and_in_order() {
        let root = tempfile::tempdir().unwrap();
        let tree = Tree::new(root.path().into(), Modes::PRIVATE);
        let names = ["a-b", "a/b/c", "a/b/d", "a/e", "a0", "c", "d", "e/f"];
        names.iter().for_each(|name| tree.write(name, b"").unwrap());
        fs::create_dir_all(root.path().join("a/a/empty")).unwrap();
        for limit in 1..=names.len() {
            let mut found = tree.list("", "", limit).unwrap();
            assert_eq!(found.len(), limit);
            for _ in names {
                found.extend(tree.list("", found.last().unwrap(), limit).unwrap());
            }
            assert_eq!(found, names);
        }
    }
}
