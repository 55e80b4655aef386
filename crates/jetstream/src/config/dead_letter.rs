//! The `dead_letter` section.

use nats_sink_model::config::{Int, NULL};
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::section;

use crate::connection::config::JetStreamName;

section! {
    /// Where messages go that can never be stored. Without it they stay unacknowledged.
    pub struct DeadLetterConfig {
        /// Publish a dead letter for each such message, and then acknowledge the message.
        enabled: bool = false,
        /// The subject of dead letters. A stream must hold it. Required when enabled.
        subject: Option<String> = NULL,
        /// If no stream holds `subject`, a worker creates one of this name at its start, in files
        /// and with no limits. Not in nats-sinks.
        create_stream: Option<JetStreamName> = NULL,
        /// Put the payload in the dead letter. Without it, the message cannot be redriven.
        include_payload: bool = true,
        /// Put the message's headers in the dead letter.
        include_headers: bool = true,
        /// Put the reason in the dead letter.
        include_error: bool = true,
        /// End the message with a TERM in place of an ACK, so that the server sends an advisory.
        ack_term_after_publish: bool = false,
        /// Rely on a stream that may remove unread messages other than by `max_age`, such as one
        /// with `max_msgs` and `discard: old`, or whose settings the NATS user may not read.
        allow_eviction: bool = false,
        /// The most dead letters in any one minute. Past it, the worker stops fetching and is
        /// unready until it may send the next, so that a bad deploy cannot reject a whole stream.
        max_rate: Option<Int<1, 1_000_000>> = NULL,
    }
}

impl DeadLetterConfig {
    /// `None` unless letters will be published to it.
    pub(crate) fn active_subject(&self) -> Option<SubjectPattern> {
        self.usable_subject().filter(|_| self.enabled)
    }

    /// `None` unless letters can be published to it.
    pub(crate) fn usable_subject(&self) -> Option<SubjectPattern> {
        let subject = SubjectPattern::new(self.subject.as_deref()?).ok();
        subject.filter(SubjectPattern::is_literal)
    }
}
