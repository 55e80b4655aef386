//! Reading and replacing the files that hold metrics.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::Path;

use nats_sink_model::metrics::{MAX_SNAPSHOT_BYTES, Snapshot};
use nats_sink_model::record::Reason;

pub fn read_snapshot(path: &Path) -> Result<Snapshot, Reason> {
    let mut text = Vec::new();
    File::open(path)
        .and_then(|file| {
            file.take(MAX_SNAPSHOT_BYTES as u64 + 1)
                .read_to_end(&mut text)
        })
        .map_err(Reason::new)
        .and_then(|_| Snapshot::parse(&text))
        .map_err(|fault| format!("{}: {fault}", path.display()).into())
}

/// A reader sees the old text or the new, never a part. The file gets mode 0600.
///
/// It is not synced: the next write mends a loss, and a sync would compete with the sink's.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other(
            "something that is not a file has that name",
        ));
    }
    let directory = path.parent().unwrap_or(path);
    fs::create_dir_all(directory)?;
    let mut draft = tempfile::NamedTempFile::new_in(directory)?;
    draft.write_all(text.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt};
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
