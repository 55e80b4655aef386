//! Saves what a command would otherwise print.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::console::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// For text that may hold a secret.
    OwnerOnly,
    ByUmask,
}

/// Makes the folders that lead to `path`, and adds a final line break.
pub fn save(path: &Path, text: &str, overwrite: bool, readers: Readers) -> Result<(), Failure> {
    let shown = path.display();
    let failed = |error| Failure::work(format_args!("Cannot write {shown}: {error}"));
    path.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .map_err(failed)?;
    match create(path, overwrite, readers) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Failure::Usage(format!(
            "Output file already exists: {shown}; --overwrite replaces it"
        ))),
        opened => opened
            .and_then(|mut file| writeln!(file, "{text}"))
            .map_err(failed),
    }
}

fn create(path: &Path, overwrite: bool, readers: Readers) -> io::Result<File> {
    let is_private = readers == Readers::OwnerOnly;
    let mode = if is_private { 0o600 } else { 0o666 };
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(mode);
    let file = options.create_new(!overwrite).open(path)?;
    // A file that is overwritten would keep its old mode.
    if is_private && file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    Ok(file)
}
