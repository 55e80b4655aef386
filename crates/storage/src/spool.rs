//! A folder of records that wait to be forwarded, as `replay-spool` sees it.

use std::fmt::Debug;
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nats_sink_model::record::{Reason, Record};

use crate::read_back::ReadError;

pub const EXTENSION: &str = ".spool.json";

pub trait Spool: Debug + Sync {
    fn directory(&self) -> Result<PathBuf, Reason>;

    /// The mode with which a missing directory is created. `None` if it must exist.
    fn new_directory_mode(&self) -> Option<u32>;

    fn deletes_forwarded_files(&self) -> bool;

    /// Reads the keys from the environment.
    fn files(&self) -> Result<Box<dyn SpoolFiles>, Reason>;
}

pub trait SpoolFiles: Send + Sync {
    /// The record as it was spooled: its first origin, and all that the stages added.
    fn read(&self, path: &Path) -> Result<Record, ReadError>;

    /// It decrypts nothing.
    fn turn(&self, path: &Path) -> Result<Turn, ReadError>;
}

/// A file's place in the order of forwarding. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub rank: i64,
    pub spooled_at_ns: i64,
}

/// The committed files, in no order. A directory that does not exist has none.
pub fn file_names(directory: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for_each_file(directory, |name, _| names.push(name))?;
    Ok(names)
}

pub fn for_each_file(directory: &Path, mut visit: impl FnMut(String, DirEntry)) -> io::Result<()> {
    let entries = match fs::read_dir(directory) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries?,
    };
    for entry in entries {
        let entry = entry?;
        if let Ok(name) = entry.file_name().into_string()
            && name.ends_with(EXTENSION)
            && !name.starts_with('.')
        {
            visit(name, entry);
        }
    }
    Ok(())
}
