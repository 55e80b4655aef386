//! What the stages must know of the sinks that read messages as changes to rows.

use std::fmt::Debug;

use nats_sink_model::record::{Payload, Record};

/// Answers for the tables that a record may go to.
pub trait Changes: Debug + Send + Sync {
    /// Whether the record has no body because it is a tombstone or a marker. It is then neither
    /// decoded nor transformed.
    fn is_marker(&self, record: &Record) -> bool;

    /// A column for which the record has only a placeholder, and `mapped` has a value.
    fn lost_placeholder(&self, record: &Record, mapped: &Payload) -> Option<String>;
}
