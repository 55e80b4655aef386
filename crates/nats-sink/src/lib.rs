//! Drains NATS JetStream into durable storage, and acknowledges only what is committed.

mod catalogue;
pub mod commands;
pub mod config;
pub mod custody;
mod doctor;
pub mod forward;
pub mod ingest;
pub mod logging;
mod optional_sink;
mod repair;
mod status;
mod stream_plan;
mod trail;
pub mod worker;
