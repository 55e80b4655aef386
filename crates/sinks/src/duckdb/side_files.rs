//! DuckDB makes its log and its spill folder as open as the umask lets it, and uses those that it
//! finds. So they are made for it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nats_sink_storage::sql::{create_empty_file, create_folders};

pub(super) const PRIVATE_FOLDER: u32 = 0o700;

fn beside(file: &Path, ending: &str) -> PathBuf {
    let mut name = file.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

pub(super) fn log_of(file: &Path) -> PathBuf {
    beside(file, ".wal")
}

pub(super) fn spill_folder(file: &Path) -> PathBuf {
    beside(file, ".tmp")
}

/// It must be dropped while the file is still locked, or it could take another process's log.
pub(super) struct SideFiles {
    log: PathBuf,
    spill_folder: PathBuf,
    /// The file's own.
    mode: u32,
}

impl SideFiles {
    /// For a file that has just been opened.
    pub fn of(file: &Path) -> io::Result<Self> {
        let files = Self {
            log: log_of(file),
            spill_folder: spill_folder(file),
            mode: fs::metadata(file)?.mode() & 0o777,
        };
        // Where we cannot make it, DuckDB cannot either, and says so if it needs it.
        drop(create_folders(&files.spill_folder, PRIVATE_FOLDER));
        Ok(files)
    }

    /// Each checkpoint deletes the log, so this comes before each statement that may commit.
    pub fn provide_log(&self) {
        drop(create_empty_file(&self.log, self.mode));
    }
}

impl Drop for SideFiles {
    fn drop(&mut self) {
        if fs::metadata(&self.log).is_ok_and(|log| log.len() == 0) {
            drop(fs::remove_file(&self.log));
        }
        drop(fs::remove_dir(&self.spill_folder));
    }
}
