//! Logs connection events at a bounded rate, so that a flapping link cannot fill a disk.

use std::fmt::Arguments;
use std::time::Instant;

use nats_sink_model::rate::LogRate;
use tracing::Span;

const LINES_PER_MINUTE: u64 = 5;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Attempt,
    Lost,
    Regained,
    Denial,
    Overflow,
    Server,
}

pub(super) struct EventLog {
    rate: LogRate<Topic>,
    /// Of whoever opened the connection, because the client reports from a task of its own.
    pub span: Span,
}

impl EventLog {
    pub fn new(span: Span) -> Self {
        Self {
            rate: LogRate::new(LINES_PER_MINUTE, ""),
            span,
        }
    }

    pub fn info(&self, topic: Topic, line: Arguments<'_>) {
        if let Some(note) = self.rate.admit(topic, Instant::now()) {
            self.span.in_scope(|| tracing::info!("{line}{note}"));
        }
    }

    pub fn warn(&self, topic: Topic, line: Arguments<'_>) {
        if let Some(note) = self.rate.admit(topic, Instant::now()) {
            self.span.in_scope(|| tracing::warn!("{line}{note}"));
        }
    }
}
