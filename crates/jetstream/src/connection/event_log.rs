//! Logs connection events at a bounded rate, so that a flapping link cannot fill a disk.

use std::fmt::Arguments;
use std::time::Instant;

use nats_sink_model::rate::LogRate;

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

pub(super) struct EventLog(LogRate<Topic>);

impl Default for EventLog {
    fn default() -> Self {
        Self(LogRate::new(LINES_PER_MINUTE, ""))
    }
}

impl EventLog {
    pub fn info(&self, topic: Topic, line: Arguments<'_>) {
        if let Some(note) = self.0.admit(topic, Instant::now()) {
            tracing::info!("{line}{note}");
        }
    }

    pub fn warn(&self, topic: Topic, line: Arguments<'_>) {
        if let Some(note) = self.0.admit(topic, Instant::now()) {
            tracing::warn!("{line}{note}");
        }
    }
}
