//! The file's name, and the hidden ones beside it that belong to the run which has its lock.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nats_sink_storage::sql::create_folders;

use super::unsuitable;

const PRIVATE_FILE: u32 = 0o600;
const PRIVATE_FOLDER: u32 = 0o700;

pub(super) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Whether there is a file that is not empty.
pub(super) fn has_content(path: &Path) -> io::Result<bool> {
    match unless_missing(fs::metadata(path))? {
        Some(found) if !found.is_file() => Err(unsuitable("it is not a regular file")),
        found => Ok(found.is_some_and(|it| it.len() > 0)),
    }
}

/// `.NAME.ending`, which no pattern for the file's kind matches.
fn hidden(path: &Path, ending: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default();
    path.with_file_name(OsString::from_iter([".".as_ref(), name, ending.as_ref()]))
}

/// Makes the folder, and the names of all that it makes durable.
fn make_folder(folder: &Path) -> io::Result<()> {
    let missing = folder.ancestors().take_while(|it| !it.exists()).count();
    create_folders(folder, PRIVATE_FOLDER)?;
    let mut parents = folder.ancestors().skip(1).take(missing);
    parents.try_for_each(|parent| File::open(parent)?.sync_all())
}

fn lock(path: &Path) -> io::Result<File> {
    loop {
        let mut options = File::options();
        let file = options
            .append(true)
            .create(true)
            .mode(PRIVATE_FILE)
            .open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::other("another run is writing it"),
            TryLockError::Error(error) => error,
        })?;
        // A run that has just ended may have removed the file that we opened.
        let named = unless_missing(fs::metadata(path))?;
        if named.map(|it| it.ino()) == Some(file.metadata()?.ino()) {
            return Ok(file);
        }
    }
}

pub(super) struct Place {
    pub path: PathBuf,
    /// The version that is being made.
    next: PathBuf,
    /// The version that is being replaced.
    last: PathBuf,
    lock_path: PathBuf,
    _lock: File,
}

impl Place {
    /// Takes the lock, and removes what a killed run has left.
    pub fn claim(path: &Path) -> io::Result<Self> {
        has_content(path)?;
        // A rename would replace a symbolic link, and not the file that it leads to.
        let path = unless_missing(path.canonicalize())?.unwrap_or_else(|| path.to_owned());
        make_folder(path.parent().unwrap_or(&path))?;
        let lock_path = hidden(&path, ".lock");
        let place = Self {
            _lock: lock(&lock_path)?,
            lock_path,
            next: hidden(&path, ".next"),
            last: hidden(&path, ".last"),
            path,
        };
        place.clear()?;
        Ok(place)
    }

    fn clear(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(&self.last))?;
        unless_missing(fs::remove_file(&self.next)).map(drop)
    }

    /// An empty next version.
    pub fn begin(&self) -> io::Result<File> {
        self.clear()?;
        let mut options = File::options();
        options
            .write(true)
            .create_new(true)
            .mode(PRIVATE_FILE)
            .open(&self.next)
    }

    /// Puts the next version, which is `file`, in the place of the present one.
    pub fn publish(&self, file: &File) -> io::Result<()> {
        if let Some(present) = unless_missing(fs::metadata(&self.path))? {
            // Only root can give a file away, and only a member can give it to a group.
            drop(std::os::unix::fs::fchown(file, None, Some(present.gid())));
            drop(std::os::unix::fs::fchown(file, Some(present.uid()), None));
            file.set_permissions(present.permissions())?;
        }
        file.sync_all()?;
        fs::rename(&self.next, &self.path)?;
        File::open(self.path.parent().unwrap_or(&self.path))?.sync_all()
    }

    /// The same, and the present version becomes the start of the next. That is given back, unless
    /// there is none, it has another name too, or the file system has no hard links.
    pub fn publish_and_recycle(&self, file: &File) -> io::Result<Option<File>> {
        let linked = fs::hard_link(&self.path, &self.last);
        self.publish(file)?;
        let recycled = linked.and_then(|()| {
            fs::rename(&self.last, &self.next)?;
            File::options().write(true).open(&self.next)
        });
        Ok(recycled
            .ok()
            .filter(|it| it.metadata().is_ok_and(|it| it.nlink() == 1)))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        drop(self.clear());
        drop(fs::remove_file(&self.lock_path));
    }
}
