//! Which files of a directory are the spool.

use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::path::Path;

pub(super) const EXTENSION: &str = ".spool.json";

/// The committed files, in no order. A directory that does not exist has none.
pub fn file_names(directory: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for_each_file(directory, |name, _| names.push(name))?;
    Ok(names)
}

pub(super) fn for_each_file(
    directory: &Path,
    mut visit: impl FnMut(String, DirEntry),
) -> io::Result<()> {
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
