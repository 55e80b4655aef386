//! What sinks that store one object for each record have in common.
//!
//! Such a sink implements `KeyedStore` and opens as a `KeyedSink`. For a plain store of JSON
//! documents, the smaller `KeyValue` is enough.

mod config;
mod documents;
mod key;
mod lanes;
mod on_demand;
mod sink;
mod store;

pub use config::{BodyFormat, DuplicatePolicy, Durability, KeyPrefix, KeyStrategy};
pub use documents::{Documents, KeyValue, KeyedDocument, Limit, Lookup};
pub use lanes::Lanes;
pub use on_demand::OnDemand;
pub use sink::KeyedSink;
pub use store::{Existing, Failure, KeyedStore, StoredCopy};
