//! NATS JetStream as a source of messages and a home for dead letters.

pub mod advisories;
pub mod connection;
