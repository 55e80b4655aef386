//! Everything that takes metrics out of the worker. Nothing here can hold up a delivery.

mod completion;
mod console;
mod endpoint;
mod export;
mod exporters;
mod files;
pub mod inspect;
mod monitoring;
mod number;
mod pattern;
mod policy;
mod prometheus;
mod server;
pub mod share;
mod snapshot_writer;

pub use clap_complete::Shell;
pub use completion::Completion;
pub use endpoint::Endpoint;
pub use snapshot_writer::SnapshotWriter;
