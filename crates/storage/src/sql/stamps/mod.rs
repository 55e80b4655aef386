//! The side table, which says what messages a table has taken where its own rows cannot.
//!
//! It is written in the transaction of the rows. `docs/sinks/your-table.md` gives its format.
//!
//! No two workers can decide about one key at once. A stamp that exists is locked as it is read, and
//! one that does not is added by a plain insert, which fails if another worker came first. A table
//! that is truncated or has no key is taken in turns, by a lock on the side table's head.

mod blocks;
pub(super) mod keyed;
pub(super) mod keyless;
mod lookup;
mod row_key;
mod side_table;
mod state;
mod truncate;

pub(super) use lookup::FoundKey;
pub(super) use side_table::SideTable;
pub(super) use state::{Head, KeyStamps, MessageStamp};
pub(super) use truncate::truncate;
