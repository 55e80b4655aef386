//! Rows in ClickHouse, over its HTTP interface.
//!
//! ClickHouse has no transactions and no unique keys. What keeps a message from being stored twice
//! is in `insert.rs`.

mod catalog;
mod client;
mod config;
mod connection;
mod connector;
mod dialect;
mod engine;
mod errors;
mod ingest;
mod insert;
mod lookup;
mod row_binary;
mod settings;
mod types;

use std::sync::Arc;

use nats_sink_model::record::Reason;
use nats_sink_model::sink::{Gather, OptionalWait, Sink};
use nats_sink_storage::spec::{SinkContext, SinkSpec};
use nats_sink_storage::sql::{Database, Dialect, SqlSection, Tables, WriterOptions, open_sink};
use nats_sink_storage::sql_driver::{SqlDriver, server_starter};
use nats_sink_storage::table::KeyRule;

pub use config::*;

use self::connection::Server;
use self::dialect::ClickhouseDialect;

pub const SPEC: SinkSpec =
    SinkSpec::of::<ClickhouseConfig>("clickhouse", Some(OptionalWait::REMOTE), server_starter)
        .with_stores(&[ingest::URLS]);

impl SqlDriver for ClickhouseSection {
    const DIALECT: &dyn Dialect = &ClickhouseDialect;

    fn open(&self, tables: &Tables, context: &SinkContext) -> Result<Box<dyn Sink>, Reason> {
        let options = WriterOptions {
            gather: self.gather(),
            ..self.writer_options()
        };
        Ok(open_sink(
            self.database()?,
            Self::DIALECT,
            tables,
            KeyRule::NewestWins,
            options,
            &context.metrics,
        ))
    }

    fn database(&self) -> Result<Arc<dyn Database>, Reason> {
        Ok(Arc::new(Server::new(self.client_options()?)))
    }

    fn gather(&self) -> Option<Gather> {
        Some(Gather {
            max_records: self.flush_records.usize(),
            max_age: self.flush_interval_ms.millis(),
            in_parts_up_to_bytes: None,
        })
    }
}
