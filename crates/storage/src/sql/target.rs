//! A SQL sink as the commands see it: its tables, and a database to query.

use std::sync::Arc;

use async_trait::async_trait;
use nats_sink_model::record::{Reason, Record};

use super::{Database, Dialect, Tables};
use crate::table::preview::SinkPreview;

#[async_trait]
pub trait SqlTarget: Send + Sync {
    fn tables(&self) -> &Tables;

    /// For statements that are spelt before there is a connection. It suits every version.
    fn dialect(&self) -> &'static dyn Dialect;

    /// Reads the sink's secrets, and connects to nothing. Its connections create nothing.
    fn database(&self) -> Result<Arc<dyn Database>, Reason>;

    /// What the sink would store of `sample`. Only for `"auto"` does it read the tables, if it can,
    /// and it never changes them.
    async fn preview(&self, sample: &[Arc<Record>]) -> SinkPreview;
}
