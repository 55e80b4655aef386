//! Drains NATS JetStream into durable storage, and acknowledges only what is committed.
//!
//! | To | Use |
//! |---|---|
//! | Run a config, as `nats-sink run` does | [`Runner`] |
//! | Write to a destination of your own, and test that | [`sink`], [`sink_suite!`] |
//! | Load a stream into a table, as `nats-sink ingest` does | [`Ingest`] |
//! | Read metrics, and follow the connection | [`Metrics`], [`ConnectionEvent`] |
//! | Decrypt and verify a stored record | [`Keys`], [`verify_record`] |
//!
//! Later releases keep every item that these pages show. Hidden items, and the crates
//! `nats-sink-*` beneath this one, may change in any release.
//!
//! Runs need a Tokio runtime with I/O and time enabled. They log through `tracing`, and install
//! neither a subscriber nor a signal handler.
//!
//! # Example
//!
//! ```ignore
#![doc = include_str!("../examples/embed.rs")]
//! ```

mod api;
mod custody;
mod forward;
mod ingest;
mod logging;
mod repair;
mod reports;
mod service;

// For our own executables and tests.
#[doc(hidden)]
pub mod commands;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod rehearsal;
#[doc(hidden)]
pub mod worker;

pub use api::error::{Error, ErrorKind};
pub use api::ingest::Ingest;
pub use api::metrics::{Metric, MetricKind, Metrics};
pub use api::runner::{Runner, Summary};
pub use api::sink;
pub use api::stored::{Keys, Verified, verify_record};
pub use ingest::{Loaded, Strategy};
pub use nats_sink_jetstream::connection::ConnectionEvent;

/// Private parsers, for the property tests and the fuzzer. No part of the API.
#[doc(hidden)]
pub mod probes {
    pub use crate::custody::ledger::probe::{ChainReading, read_chains, signed_chain};
    pub use crate::ingest::{Destination, SourceUri};
}
