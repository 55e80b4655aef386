//! Kinds of config value that several sinks use.

mod mode;
mod set;
mod shape;
mod text;

pub(crate) use mode::Mode;
pub(crate) use nats_sink_model::config::trim;
pub use set::Set;
pub(crate) use set::{has_repeats, require_distinct};
pub(crate) use shape::{First, Letters, Shape};
pub use text::{Plain, ProfileName, UpperEnvName};
pub(crate) use text::{has_controls, plain, read_text, spelt_as_text};
