//! What the Foundry and Gotham sinks have in common.

mod config;

pub(crate) use config::palantir_section;
