//! An open directory, and the entries that lead to it.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustix::fd::AsFd;
use rustix::fs::{CWD, Mode, OFlags};

use super::{DiskError, Modes, StoreOptions};

/// Tells one file or directory from another. Inode numbers are reused at once, hence the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inode {
    device: u64,
    number: u64,
    created: Option<SystemTime>,
}

impl From<&Metadata> for Inode {
    fn from(metadata: &Metadata) -> Self {
        Self {
            device: metadata.dev(),
            number: metadata.ino(),
            created: metadata.created().ok(),
        }
    }
}

/// All work in a directory goes through its descriptor, so that the directory that is synced is
/// the one that was written to, whatever happens to its path meanwhile.
pub(super) struct Folder {
    pub handle: Arc<File>,
    pub inode: Inode,
    pub path: PathBuf,
    pub modes: Modes,
}

impl Folder {
    /// Creates it if it is missing.
    pub fn open(options: &StoreOptions, relative: &str) -> Result<Arc<Self>, DiskError> {
        let path = match relative {
            "" => options.root.clone(),
            _ => options.root.join(relative),
        };
        refuse_escape(&options.root, &path)?;
        let opened = match open_directory(CWD, &path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                create(options, &path)?;
                open_directory(CWD, &path)
            }
            opened => opened,
        };
        let (handle, inode) =
            opened.map_err(|cause| DiskError::new("open the directory", &path, &cause))?;
        Ok(Arc::new(Self {
            handle,
            inode,
            path,
            modes: options.modes,
        }))
    }

    pub fn failed(&self, action: &'static str) -> impl Fn(io::Error) -> DiskError {
        move |cause| DiskError::new(action, &self.path, &cause)
    }

    /// A collector that has taken the directory may have listed it before our files arrived.
    pub fn confirm_in_place(&self) -> io::Result<()> {
        match fs::metadata(&self.path) {
            Ok(now) if Inode::from(&now) == self.inode => Ok(()),
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause),
            _ => Err(io::Error::other("it was moved or deleted during the write")),
        }
    }
}

fn open_directory(base: impl AsFd, path: &Path) -> io::Result<(Arc<File>, Inode)> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let handle = File::from(rustix::fs::openat(base, path, flags, Mode::empty())?);
    let inode = Inode::from(&handle.metadata()?);
    Ok((Arc::new(handle), inode))
}

fn create(options: &StoreOptions, path: &Path) -> Result<(), DiskError> {
    if !options.create_root && !options.root.exists() {
        return Err(DiskError::no_root(&options.root));
    }
    options
        .modes
        .create_directories(&options.root, path)
        .map_err(|cause| DiskError::new("create the directory", path, &cause))
}

/// The root may be a symbolic link. One below it must stay inside.
fn refuse_escape(root: &Path, path: &Path) -> Result<(), DiskError> {
    let below_root = path.ancestors().take_while(|step| *step != root);
    for link in below_root.filter(|step| step.is_symlink()) {
        let resolve = |path: &Path| {
            let resolved = path.canonicalize();
            resolved.map_err(|cause| DiskError::new("follow the link", link, &cause))
        };
        if !resolve(link)?.starts_with(resolve(root)?) {
            return Err(DiskError::misconfigured(format!(
                "{} is a link that leads out of {}; put a directory in its place",
                link.display(),
                root.display()
            )));
        }
    }
    Ok(())
}

/// The directories whose own entries, all the way up, this process has synced.
///
/// That a directory exists proves nothing: whoever made it may have died before syncing.
#[derive(Default)]
pub(super) struct SyncedFolders(Mutex<HashSet<Inode>>);

impl SyncedFolders {
    /// The directories above `folder`, nearest first, that must be synced before it is anchored.
    pub fn parents_to_sync(&self, folder: &Folder) -> io::Result<Vec<(Arc<File>, Inode)>> {
        let mut parents = Vec::new();
        let (mut handle, mut inode) = (Arc::clone(&folder.handle), folder.inode);
        while !self.0.lock().contains(&inode) {
            let child = inode;
            (handle, inode) = match open_directory(&handle, Path::new("..")) {
                // Syncing needs the right to read, so this is as far as we can go.
                Err(cause) if cause.kind() == ErrorKind::PermissionDenied => break,
                parent => parent?,
            };
            if inode == child || inode.device != child.device {
                break;
            }
            parents.push((Arc::clone(&handle), inode));
        }
        Ok(parents)
    }

    pub fn extend(&self, inodes: impl IntoIterator<Item = Inode>) {
        // Subjects may be countless. Forgetting costs only a few more syncs.
        const MOST_REMEMBERED: usize = 14_000;
        let mut known = self.0.lock();
        if known.len() >= MOST_REMEMBERED {
            known.clear();
        }
        known.extend(inodes);
    }
}
