//! Destinations that keep each record under a name of its own in a folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use nats_sink_model::record::Reason;

use super::{LARGEST_BYTES, OpenedReader, ReadBack, ReadError, Sharing, StoredRecord, Visit};

pub trait FolderFormat: Send + Sync {
    /// A folder that is no record is searched.
    fn is_record(&self, name: &str, is_folder: bool) -> bool;

    fn read(&self, path: &Path) -> Result<StoredRecord, ReadError>;

    /// As [`ReadBack::sharing`].
    fn sharing(&self) -> Sharing;
}

pub struct FolderReader<F> {
    root: PathBuf,
    format: F,
}

impl<'a, F: FolderFormat + 'a> FolderReader<F> {
    pub fn open(root: Result<PathBuf, Reason>, format: F) -> OpenedReader<'a> {
        let root = root?;
        Ok(Box::new(Self { root, format }))
    }

    fn walk(&self, folder: &Path, visit: &mut dyn FnMut(&Path)) -> Result<(), Reason> {
        let unlisted = |cause| format!("cannot list {}: {cause}", folder.display());
        for entry in fs::read_dir(folder).map_err(unlisted)? {
            let entry = entry.map_err(unlisted)?;
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            match &*entry.file_name().to_string_lossy() {
                // A hidden name is a write in progress.
                hidden if hidden.starts_with('.') => {}
                name if self.format.is_record(name, is_folder) => visit(&entry.path()),
                _ if is_folder => self.walk(&entry.path(), visit)?,
                _ => {}
            }
        }
        Ok(())
    }
}

#[async_trait]
impl<F: FolderFormat> ReadBack for FolderReader<F> {
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason> {
        let is_gone = |path: &Path| {
            let about = path.symlink_metadata();
            about.is_err_and(|cause| cause.kind() == ErrorKind::NotFound)
        };
        self.walk(&self.root, &mut |path| match self.format.read(path) {
            Err(_) if is_gone(path) => {}
            read => visit(StoredRecord::located(path.display(), read)),
        })
    }

    fn sharing(&self, _: &str) -> Sharing {
        self.format.sharing()
    }

    fn count(&self) -> Option<u64> {
        let mut count = 0;
        self.walk(&self.root, &mut |_| count += 1).ok()?;
        Some(count)
    }
}

/// It takes only a regular file, because opening a named pipe would wait for ever.
pub fn load(path: &Path) -> Result<Vec<u8>, ReadError> {
    if !fs::metadata(path)?.is_file() {
        return Err(ReadError::damaged("it is not a regular file"));
    }
    Ok(read_bounded(&File::open(path)?)?)
}

/// A file that is too large to be a record comes back cut off, and so reads as damaged.
pub fn read_bounded(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8192);
    file.take(LARGEST_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
