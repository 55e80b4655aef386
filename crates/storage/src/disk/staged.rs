//! A file under a hidden name, and the ways to give it its real one.
//!
//! `O_TMPFILE` would leave no temporary file behind, but linking such a file changes its inode after the sync. On
//! a file system with no journal, each file would need a second sync to survive a power cut.

use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::folder::{Folder, Inode};
use super::slot::{Target, open_existing};
use super::temporary;

/// Removes its hidden name when it is dropped.
pub(super) struct Staged {
    folder: Arc<Folder>,
    file: Arc<File>,
    name: String,
    is_renamed: bool,
}

impl Staged {
    pub fn create(folder: &Arc<Folder>) -> io::Result<Self> {
        let name = temporary::hidden_name();
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = rustix::fs::openat(&folder.handle, &name, flags, Mode::RUSR | Mode::WUSR)?;
        let staged = Self {
            folder: Arc::clone(folder),
            file: Arc::new(file.into()),
            name,
            is_renamed: false,
        };
        folder.modes.widen_file(&staged.file)?;
        Ok(staged)
    }

    pub fn write(folder: &Arc<Folder>, content: &[u8]) -> io::Result<Self> {
        let staged = Self::create(folder)?;
        staged.file.as_ref().write_all(content)?;
        Ok(staged)
    }

    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Returns false, having changed nothing, if the name is no longer as `target` found it.
    pub fn publish(&mut self, target: &Target) -> io::Result<bool> {
        if target.replaces.is_some() {
            return self.rename_under_lock(target);
        }
        // Network file systems tend to lack the first way, and FAT and FUSE mounts the second.
        let mut claimed = self.rename_exclusively(&target.name);
        if claimed.is_err_and(is_unsupported) {
            claimed = self.link(&target.name);
        }
        match claimed {
            Ok(()) => Ok(true),
            Err(Errno::EXIST) => Ok(false),
            Err(cause) if is_unsupported(cause) => self.rename_under_lock(target),
            Err(cause) => Err(cause.into()),
        }
    }

    fn rename_exclusively(&mut self, name: &str) -> rustix::io::Result<()> {
        let (folder, flags) = (&self.folder.handle, rustix::fs::RenameFlags::NOREPLACE);
        rustix::fs::renameat_with(folder, &self.name, folder, name, flags)?;
        self.is_renamed = true;
        Ok(())
    }

    fn link(&self, name: &str) -> rustix::io::Result<()> {
        let folder = &self.folder.handle;
        rustix::fs::linkat(folder, &self.name, folder, name, AtFlags::empty())
    }

    /// The lock keeps another worker from putting a record there between the look and the rename.
    fn rename_under_lock(&mut self, target: &Target) -> io::Result<bool> {
        let folder = Arc::clone(&self.folder.handle);
        // Where directories cannot be locked, the look alone narrows that gap to microseconds.
        let _ = folder.lock();
        let renamed = self.rename_if_unchanged(target);
        let _ = folder.unlock();
        renamed
    }

    fn rename_if_unchanged(&mut self, target: &Target) -> io::Result<bool> {
        let existing = match open_existing(&self.folder, &target.name) {
            Err(Errno::NOENT) => None,
            file => Some(Inode::from(&file?.metadata()?)),
        };
        if existing == target.replaces {
            let folder = &self.folder.handle;
            rustix::fs::renameat(folder, &self.name, folder, &target.name)?;
            self.is_renamed = true;
        }
        Ok(self.is_renamed)
    }
}

fn is_unsupported(cause: Errno) -> bool {
    use Errno as E;
    [E::INVAL, E::NOSYS, E::NOTSUP, E::OPNOTSUPP, E::PERM].contains(&cause)
}

impl Drop for Staged {
    fn drop(&mut self) {
        if !self.is_renamed {
            // If this fails, the next sweep finds it.
            let _ = rustix::fs::unlinkat(&self.folder.handle, &self.name, AtFlags::empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::disk::tests::options;

    #[test]
    fn each_way_of_naming_takes_a_free_name_and_spares_a_taken_one() {
        let ways: [fn(&mut Staged, &Target) -> bool; 3] = [
            |staged, target| staged.rename_exclusively(&target.name).is_ok(),
            |staged, target| staged.link(&target.name).is_ok(),
            |staged, target| staged.rename_under_lock(target).unwrap(),
        ];
        for way in ways {
            let root = tempfile::tempdir().unwrap();
            let folder = Folder::open(&options(root.path()), "").unwrap();
            let target = Target {
                name: "name".into(),
                choice: 0,
                replaces: None,
            };
            let name = |content: &[u8]| way(&mut Staged::write(&folder, content).unwrap(), &target);
            assert!(name(b"first"));
            assert!(!name(b"second"));
            assert_eq!(fs::read(root.path().join("name")).unwrap(), b"first");
            assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
        }
    }
}
