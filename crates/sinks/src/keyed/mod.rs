//! What sinks that store one object for each record have in common.
//!
//! Such a sink implements `KeyedStore` and opens as a `KeyedSink`.

mod config;
mod key;
mod lanes;
mod sink;
mod store;

pub use config::{BodyFormat, DuplicatePolicy, Durability, KeyPrefix, KeyStrategy, SkipOrFail};
pub(crate) use lanes::{Lanes, whole_or_each};
pub(crate) use sink::KeyedSink;
pub(crate) use store::{Failure, KeyedStore, Occupant, Twin};
