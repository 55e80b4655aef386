//! Fills a stream from an archive.

mod execute;
mod plan;

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

pub use self::plan::Plan;

pub struct Request {
    pub stream: String,
    /// The archived stream, if the user has named it.
    pub from_stream: Option<String>,
    /// Which life of the archived stream, counted from 1.
    pub life: Option<usize>,
    pub sequences: RangeInclusive<u64>,
    pub times_ns: RangeInclusive<i64>,
    pub accepts_incomplete: bool,
    /// Settings of the JetStream API.
    pub changes: Map<String, Value>,
    pub next_sequence: Option<u64>,
}
