//! The commit-then-acknowledge engine of nats-sink, and the stages before it.
//!
//! This crate knows neither NATS nor any driver.

pub mod delivery;
pub mod engine;
pub mod runtime;
pub mod stages;
