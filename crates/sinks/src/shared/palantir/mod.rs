//! What the Foundry and Gotham sinks have in common.

mod batches;
mod config;
mod service;
#[cfg(test)]
mod tests;

pub(crate) use batches::{Limits, PalantirSink, Product, must_wait};
pub(crate) use config::palantir_section;
pub(crate) use service::{Answer, Service, ServiceSettings};
