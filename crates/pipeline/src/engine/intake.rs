//! What is known of the source, and the records that have not been through the stages yet.

use std::collections::VecDeque;

use nats_sink_model::record::Record;

use super::RecordId;
use super::postponing::RegistryOutage;

#[derive(Debug, Default)]
pub(super) struct Intake {
    pub fetching: bool,
    pub ended: bool,
    /// What the source last said was waiting behind a message.
    pub pending: u64,
    pub last_fetch_was_empty: bool,
    pub backlog: Backlog,
    pub unprepared: VecDeque<(RecordId, Record)>,
    /// The batch that is in the stages. One at a time keeps the order.
    pub preparing: Vec<RecordId>,
    /// The stages decode, so a record may leave them many times as large as it came.
    pub is_expanding: bool,
    pub outage: Option<RegistryOutage>,
}

/// What waited in the stream at the start. It has waited long enough, so its last commit does not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Backlog {
    #[default]
    Unknown,
    Arriving,
    Arrived,
    Over,
}

impl Intake {
    pub fn on_the_way(&self) -> usize {
        self.unprepared.len() + self.preparing.len()
    }
}

/// Why a gathered commit should not wait to grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FlushReason {
    NoMoreComing,
    NoRoom,
}
