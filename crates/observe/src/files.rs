//! Reading and replacing the files that hold metrics.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use nats_sink_model::metrics::{MAX_SNAPSHOT_BYTES, Snapshot};
use nats_sink_model::record::Reason;

/// Modes, by who may read the file.
const OWNER: u32 = 0o600;
pub const GROUP: u32 = 0o640;
pub const EVERYONE: u32 = 0o644;

/// Reads one byte more than `most` at most, which shows that the file is too large.
pub fn read(path: &Path, most: usize) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    File::open(path)?
        .take(most as u64 + 1)
        .read_to_end(&mut text)?;
    Ok(text)
}

pub fn read_snapshot(path: &Path) -> Result<Snapshot, Reason> {
    read(path, MAX_SNAPSHOT_BYTES)
        .map_err(Reason::new)
        .and_then(|text| Snapshot::parse(&text))
        .map_err(|fault| format!("{}: {fault}", path.display()).into())
}

pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    replace_with_mode(path, text, OWNER)
}

/// A reader sees the old text or the new, never a part.
///
/// It is not synced: the next write mends a loss, and a sync would compete with the sink's.
pub fn replace_with_mode(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other(
            "something that is not a file has that name",
        ));
    }
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(text.as_bytes())?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_file_is_replaced_whole_and_only_its_owner_may_read_it() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("new/metrics.json");
        replace(&path, "old").unwrap();
        let opened_before = File::open(&path).unwrap();
        replace(&path, "new").unwrap();
        assert_eq!(io::read_to_string(opened_before).unwrap(), "old");
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
        assert_eq!(fs::read_dir(root.path().join("new")).unwrap().count(), 1);
    }

    #[test]
    fn what_is_not_a_file_is_never_replaced() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("socket");
        let _socket = UnixListener::bind(&path).unwrap();
        assert!(replace(&path, "new").is_err());
        assert!(fs::metadata(&path).unwrap().file_type().is_socket());
    }
}
