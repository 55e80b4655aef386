//! What sinks that store one object for each record have in common.

mod config;

pub use config::{BodyFormat, DuplicatePolicy, Durability, KeyPrefix, KeyStrategy, SkipOrFail};
