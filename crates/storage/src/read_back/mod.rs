//! One way to read back what any destination holds, for `verify`, `trace` and `decrypt`.

mod body;
mod error;
mod folder;
mod keys;
mod original;
mod reader;
mod record;

pub use body::{Body, DigestsByFidelity, Fidelity, WRAPPER_KEY, compact_digest};
pub use error::ReadError;
pub use folder::{FolderFormat, FolderReader, load, read_bounded};
pub use keys::Keys;
pub use original::{OriginalContent, StoredOriginal};
pub use reader::{Holding, OpenedReader, ReadBack, Sharing, Visit};
pub use record::StoredRecord;

/// More than the record of the largest message that a server can carry.
pub const LARGEST_BYTES: u64 = 1 << 30;
