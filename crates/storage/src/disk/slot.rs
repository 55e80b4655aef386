//! Finds the name that an entry belongs under.

use std::fs::File;
use std::io;
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::folder::{Folder, Inode};
use super::{ExistingFile, NewFile};

/// The second name is the entry's own, so only damaged copies of it can use up the later ones.
pub(super) const MOST_NAMES: usize = 16;

pub(super) enum Slot<T> {
    Open(Target),
    /// A file that stands for the entry is there already.
    Filled(Arc<File>, T),
}

pub(super) struct Target {
    pub name: String,
    pub choice: usize,
    /// The file that has the name now, and may be replaced.
    pub replaces: Option<Inode>,
}

pub(super) fn find<E: NewFile>(folder: &Folder, entry: &E) -> io::Result<Slot<E::Kept>> {
    for choice in 0..MOST_NAMES {
        let name = entry.name(choice);
        let replaces = match open_existing(folder, &name) {
            Err(Errno::NOENT) => None,
            // A link, a socket or another user's file proves nothing, and is not ours to replace.
            Err(Errno::LOOP | Errno::NXIO | Errno::ACCESS) => continue,
            Err(cause) => return Err(cause.into()),
            Ok(file) => {
                let metadata = file.metadata()?;
                let verdict = match metadata.len() {
                    _ if !metadata.is_file() => ExistingFile::Unrelated,
                    0 => ExistingFile::Replace,
                    _ => entry.judge(&file)?,
                };
                match verdict {
                    ExistingFile::Keep(found) => return Ok(Slot::Filled(Arc::new(file), found)),
                    ExistingFile::Replace => Some(Inode::from(&metadata)),
                    ExistingFile::Unrelated => continue,
                }
            }
        };
        return Ok(Slot::Open(Target {
            name,
            choice,
            replaces,
        }));
    }
    Err(io::Error::other(format!(
        "{} and the names that stand in for it are all unreadable or taken; check their owner",
        entry.name(0)
    )))
}

/// Does not wait, in case it is a named pipe.
pub(super) fn open_existing(folder: &Folder, name: &str) -> rustix::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::openat(&folder.handle, name, flags, Mode::empty()).map(File::from)
}
