//! The `clickhouse` sink, and `ingest` into ClickHouse. What we write is read by the engine's SQL.

mod commands;
mod faults;
mod fields;
mod ingest;
mod keys;
mod kills;
mod live;
mod old_server;
mod server;
mod tables;
mod types;

mod suite {
    nats_sink_model::sink_suite!(super::server::ClickHouse::current().await);
}
