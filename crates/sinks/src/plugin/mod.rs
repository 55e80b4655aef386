//! Sinks that are installed apart from the program.

mod config;

pub use config::{PluginName, PluginsConfig};
