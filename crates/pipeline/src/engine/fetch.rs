//! What the engine asks of a source, and what it gets back.

use std::time::Duration;

use nats_sink_model::record::Record;

use super::in_flight::Ticket;

/// As the broker enforces them, whatever the config asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLimits {
    /// The shortest time after which an unanswered delivery is made again.
    pub ack_wait: Duration,
    pub max_deliveries: Option<u64>,
    pub max_unacknowledged: Option<usize>,
    /// The smallest `max_bytes` that is sure to fit any one message.
    pub max_message_bytes: usize,
    /// Each record must stay in hand, and is given back when it is settled.
    pub needs_records: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchRequest {
    pub max_messages: usize,
    pub max_bytes: usize,
    pub max_wait: Duration,
}

#[derive(Debug, Default)]
pub struct Fetched {
    pub deliveries: Vec<Delivery>,
    /// Nothing more will ever come.
    pub ended: bool,
    /// How many messages wait, if none came and the source has looked that up. Other workers may
    /// have taken those that waited behind our last delivery.
    pub pending: Option<u64>,
}

#[derive(Debug)]
pub struct Delivery {
    pub record: Record,
    pub ticket: Ticket,
}
