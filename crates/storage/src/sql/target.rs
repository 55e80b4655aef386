//! A SQL sink as the commands see it: its tables, and a database to query.

use std::sync::Arc;

use nats_sink_model::record::Reason;

use super::{Database, Dialect, Tables};

pub trait SqlTarget: Send + Sync {
    fn tables(&self) -> &Tables;

    /// For statements that are spelt before there is a connection. It suits every version.
    fn dialect(&self) -> &'static dyn Dialect;

    /// Reads the sink's secrets, and connects to nothing. Its connections create nothing.
    fn database(&self) -> Result<Arc<dyn Database>, Reason>;
}
