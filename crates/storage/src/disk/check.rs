//! Whether a directory could be written to, found out without writing.

use std::io::{self, ErrorKind};
use std::path::Path;

use nats_sink_model::sink::CheckOutcome;
use rustix::fs::Access;

use super::DiskError;

/// A directory that is missing is judged by the nearest one above it.
pub fn check_directory(path: &Path, may_create: bool) -> Result<CheckOutcome, DiskError> {
    for step in path.ancestors() {
        match writable(step) {
            Ok(()) if step == path => return Ok(CheckOutcome::Ready),
            Ok(()) => break,
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(DiskError::new("write in", step, &cause));
            }
            Err(_) if !may_create => return Err(DiskError::no_root(path)),
            Err(_) => {}
        }
    }
    let what = format!("the directory {}", path.display());
    Ok(CheckOutcome::WillCreate(what.into()))
}

fn writable(directory: &Path) -> io::Result<()> {
    // The dot makes a file fail as no directory, and the empty path mean the working directory.
    let directory = directory.join(".");
    rustix::fs::access(
        &directory,
        Access::READ_OK | Access::WRITE_OK | Access::EXEC_OK,
    )?;
    let space = rustix::fs::statvfs(&directory)?;
    if space.f_blocks > 0 && space.f_bavail == 0 {
        Err(ErrorKind::StorageFull.into())
    } else {
        Ok(())
    }
}
