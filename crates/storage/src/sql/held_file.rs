//! Notices that an embedded database's file is no longer the one at its path.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::DbError;

/// SQLite and DuckDB go on committing to a file that has been deleted.
pub struct HeldFile {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

impl HeldFile {
    /// For a file that has just been opened.
    pub fn at(path: PathBuf) -> Self {
        Self {
            identity: identity(&path),
            path,
        }
    }

    /// A commit counts only if this passes after it.
    pub fn check_still_there(&self) -> Result<(), DbError> {
        if self.identity.is_some() && identity(&self.path) == self.identity {
            return Ok(());
        }
        let problem = format_args!("{} was moved, replaced or deleted", self.path.display());
        Err(DbError::unavailable(problem))
    }
}
