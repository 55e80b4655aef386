//! The Foundry and Gotham sinks, and what they have in common.

mod batches;
mod config;
pub mod foundry;
pub mod gotham;
mod service;
#[cfg(test)]
mod tests;

pub(crate) use batches::{Limits, PalantirSink, Product, must_wait};
pub(crate) use config::palantir_section;
pub(crate) use service::{Answer, Service, ServiceSettings};
