//! The signed ledger: for each worker, a chain of entries that say what it acknowledged.

mod chain;
mod entry;
mod files;
pub(crate) mod probe;
mod reader;
mod source;

pub use entry::Head;
pub(super) use entry::{LedgerEntry, Note, Outcome, context_digest};
pub use files::ledger_directory;
pub(super) use reader::{Event, LedgerReader};
pub use source::Ledger;
