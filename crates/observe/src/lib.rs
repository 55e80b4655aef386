//! Everything that takes metrics out of the worker. Nothing here can hold up a delivery.

mod completion;
mod endpoint;
mod files;
pub mod inspect;
mod number;
mod pattern;
mod prometheus;
mod server;
mod snapshot_writer;

pub use completion::Completion;
pub use endpoint::Endpoint;
pub use snapshot_writer::SnapshotWriter;
