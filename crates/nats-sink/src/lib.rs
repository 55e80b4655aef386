//! Drains NATS JetStream into durable storage, and acknowledges only what is committed.

pub mod commands;
pub mod config;
pub mod forward;
pub mod ingest;
pub mod logging;
mod optional_sink;
mod repair;
mod trail;
pub mod worker;
