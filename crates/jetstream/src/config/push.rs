//! The `push_consumer` section.

use nats_sink_model::config::setting::{First, Shape};
use nats_sink_model::config::{Int, NULL, PositiveFloat, Reader};
use nats_sink_model::record::SubjectPattern;
use nats_sink_model::{choice, section, text};

section! {
    /// Lets the server push messages, in place of the worker pulling them.
    pub struct PushConfig {
        /// Use a push consumer. It must be durable.
        enabled: bool = false,
        /// The subject to which the server sends messages. Required when enabled.
        deliver_subject: Option<DeliverSubject> = NULL,
        /// The queue group through which several workers share the consumer.
        deliver_group: Option<DeliverGroup> = NULL,
        /// Must be true when enabled: a message is acknowledged only after its commit.
        manual_ack: bool = true,
        /// The most messages that wait in the worker's queue. It is also the consumer's
        /// `max_ack_pending`, unless that is set.
        pending_msgs_limit: Int<1, 1_000_000> = 1024,
        /// The most bytes that wait in the worker's queue. An empty queue takes any one message.
        pending_bytes_limit: Int<1024, 268_435_456> = 64 << 20,
        /// What becomes of a message that arrives when the queue is full: `nak` asks for it again
        /// after `delivery.retry_backoff_ms`, and `leave_unacked` lets its ACK wait run out.
        queue_overflow_action: OverflowAction = "nak",
        /// The server sends no faster than the worker takes messages from its queue.
        flow_control: bool = false,
        /// How often an idle server shows that it is there. With `flow_control` and no value, a
        /// new consumer gets 5.
        idle_heartbeat_seconds: Option<PositiveFloat<3600>> = NULL,
        /// At shutdown, how long to go on taking messages from the queue. Any that are left then
        /// get the overflow action.
        drain_timeout_ms: Int<0, 600_000> = 30_000,
    }
    check = PushConfig::check
}

impl PushConfig {
    fn check(&mut self, reader: &mut Reader) {
        if self.enabled {
            reader.require(
                self.deliver_subject.is_some(),
                "deliver_subject",
                "is required when the push consumer is enabled",
            );
            reader.require(
                self.manual_ack,
                "manual_ack",
                "must be true, because an automatic ACK would come before the commit",
            );
        }
    }
}

text! {
    pub struct DeliverSubject = |text| match SubjectPattern::new(text) {
        Ok(subject) if subject.is_literal() => Ok(text.to_owned()),
        _ => Err("must be a subject such as deliver.orders, with no wildcard or space".into()),
    }
}

text! {
    pub struct DeliverGroup = |text| {
        let rule = "must start with a letter or digit, and be at most 128 letters, digits and ._:/-";
        Shape::new(First::LetterOrDigit, "._:/-", 128).check_or(text, rule)
    }
}

choice! {
    pub enum OverflowAction { Nak = "nak", LeaveUnacked = "leave_unacked" }
}
