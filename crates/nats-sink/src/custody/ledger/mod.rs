//! The signed ledger: for each worker, a chain of entries that say what it acknowledged.

mod chain;
mod entry;
pub(crate) mod probe;
mod reader;
mod source;

pub use entry::Head;
pub(super) use entry::{Entry, Note, Outcome};
pub(super) use reader::{Event, LedgerReader};
pub use source::Ledger;

const EXTENSION: &str = "ledger";
