//! Everything that takes metrics out of the worker. Nothing here can hold up a delivery.

mod completion;
mod files;
pub mod inspect;
mod number;
mod pattern;
mod prometheus;
mod snapshot_writer;

pub use completion::Completion;
pub use snapshot_writer::SnapshotWriter;
