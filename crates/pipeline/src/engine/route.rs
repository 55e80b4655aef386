//! What the stages decide about a record.

use std::sync::Arc;

use nats_sink_model::record::{Reason, Record, Rejection};
use nats_sink_model::sink::OptionalWait;

/// One copy of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leg {
    /// A position in the pipeline's list of targets.
    pub target: usize,
    /// `None` makes the copy required.
    pub optional: Option<OptionalWait>,
}

impl Leg {
    pub const fn required(target: usize) -> Self {
        Self {
            target,
            optional: None,
        }
    }
}

/// The copies of a record, at most one for each target.
pub type Route = Arc<[Leg]>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Deliver(Route),
    /// No route takes it, and routing says to ignore such a message.
    Ignore,
    /// The config's filter or one of its routes drops it. The reason says which.
    Filter(Reason),
    Reject(Rejection),
    /// It may be neither stored nor dead-lettered, as when it cannot be encrypted.
    Withhold(Reason),
}

/// A record after the stages.
#[derive(Debug)]
pub struct Prepared {
    /// Its place in the batch that was given.
    pub position: usize,
    pub record: Arc<Record>,
    pub verdict: Verdict,
}
