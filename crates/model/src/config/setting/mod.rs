//! Kinds of config value that several sinks use.

mod mode;
mod set;
mod shape;
mod text;

pub use crate::config::trim;
pub use mode::Mode;
pub use set::Set;
pub use set::{has_repeats, require_distinct};
pub use shape::{First, Letters, Shape};
pub use text::{Plain, ProfileName, UpperEnvName};
pub use text::{has_controls, plain, read_text};

pub use crate::spelt_as_text;
