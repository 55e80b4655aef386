//! The commit-then-acknowledge engine of nats-sink, and the stages before it.
//!
//! This crate knows neither NATS nor any driver.

pub mod delivery;
pub mod engine;
pub mod ports;
pub mod runtime;
#[cfg(test)]
mod sim;
pub mod stages;
mod values;
