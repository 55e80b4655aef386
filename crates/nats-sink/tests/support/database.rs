//! A database that a test reads or prepares itself.

use std::sync::Arc;

use nats_sink::probes::Destination;
use nats_sink_storage::sql::{DEFAULT_TIMEOUT, Database, with_deadlines};

/// Takes a URI as `ingest` does.
pub fn database_at(uri: &str) -> Arc<dyn Database> {
    let destination: Destination = uri.parse().unwrap();
    with_deadlines(destination.open().unwrap(), DEFAULT_TIMEOUT)
}
