//! Kinds of config value that several sinks use.

mod collections;

pub use collections::OrEmpty;
