//! Kinds of config value that several sections use.

mod http_headers;
mod mode;
mod set;
mod shape;
mod text;

pub use crate::config::trim;
pub use http_headers::{CREDENTIAL_HEADERS, TRANSPORT_HEADERS};
pub use mode::Mode;
pub use set::{Set, has_repeats, require_distinct};
pub use shape::{First, Letters, Shape};
pub use text::{Plain, ProfileName, UpperEnvName, has_controls, plain, read_text};

pub use crate::spelt_as_text;
