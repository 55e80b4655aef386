//! Faults of the file system, in words that name the place and the fix.

use std::io::{self, ErrorKind};
use std::path::Path;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::WriteError;

/// Always a fault of the destination, never of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiskError {
    pub reason: Reason,
    needs_a_person: bool,
}

impl DiskError {
    /// Reads as "cannot `action` `path`: `cause`".
    pub(super) fn new(action: &str, path: &Path, cause: &io::Error) -> Self {
        let (advice, needs_a_person) = match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                ("; free some space or inodes there", false)
            }
            ErrorKind::PermissionDenied => ("; let this user read and write there", true),
            ErrorKind::ReadOnlyFilesystem => ("; mount it for writing", true),
            ErrorKind::NotADirectory => ("; move away the file that is in its place", true),
            _ => ("", false),
        };
        let reason = format!("cannot {action} {}: {cause}{advice}", path.display());
        Self {
            reason: reason.into(),
            needs_a_person,
        }
    }

    pub(super) fn no_root(root: &Path) -> Self {
        Self::misconfigured(format!(
            "the directory {} does not exist; create it, or set create_directory to true",
            root.display()
        ))
    }

    pub(super) fn misconfigured(reason: String) -> Self {
        Self {
            reason: reason.into(),
            needs_a_person: true,
        }
    }
}

impl From<DiskError> for WriteError {
    fn from(error: DiskError) -> Self {
        if error.needs_a_person {
            Self::Misconfigured(error.reason)
        } else {
            Self::Unavailable(error.reason)
        }
    }
}
