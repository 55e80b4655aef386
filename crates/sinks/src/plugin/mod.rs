//! Sinks that are executables, installed apart from the program.
//!
//! [`Connector`] runs an executable as a sink, wherever it came from. [`Plugins`] finds those that
//! a config allows. The protocol is in `docs/sinks/plugins.md`.

mod config;
mod connector;
mod discovery;
pub(crate) mod protocol;
mod session;
mod writer;

pub use config::{PluginName, PluginsConfig};
pub use connector::{Connector, ConnectorConfig};
pub use discovery::{Plugin, Plugins, find_on_path};
pub use protocol::Description;
pub(crate) use writer::ConnectorSink;
