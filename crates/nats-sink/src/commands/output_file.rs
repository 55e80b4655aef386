//! Saves what a command would otherwise print.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use super::console::Failure;

/// Makes the folders that lead to `path`, and adds a final line break.
pub fn save(path: &Path, text: &str, overwrite: bool) -> Result<(), Failure> {
    let shown = path.display();
    let failed = |error| Failure::work(format_args!("Cannot write {shown}: {error}"));
    (path.parent().map_or(Ok(()), fs::create_dir_all)).map_err(failed)?;
    let opened = match overwrite {
        true => File::create(path),
        false => File::create_new(path),
    };
    match opened {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Failure::Usage(format!(
            "Output file already exists: {shown}; --overwrite replaces it"
        ))),
        opened => (opened.and_then(|mut file| writeln!(file, "{text}"))).map_err(failed),
    }
}
