//! What a sink does with a message that it has already, told from its config without opening it.

use std::fmt;

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_storage::facts::{OnDuplicate, SinkFacts};

use crate::config::Destination;

pub(super) struct SinkReview<'a> {
    pub sink: Destination<'a>,
    pub facts: SinkFacts<'a>,
}

impl<'a> SinkReview<'a> {
    pub fn of(sink: &Destination<'a>) -> Self {
        Self {
            sink: *sink,
            facts: sink.config.facts(),
        }
    }

    pub fn is_safe(&self) -> bool {
        !matches!(
            self.facts.on_duplicate,
            OnDuplicate::Refuses | OnDuplicate::Unknown
        )
    }

    /// What an operator should know before old messages go to it.
    pub fn warning(&self) -> Option<String> {
        let risk = match self.facts.on_duplicate {
            OnDuplicate::Replaces if self.facts.key.can_be_shared() => {
                "replaces by a key that messages can share, so an old one may overwrite a newer one"
            }
            OnDuplicate::Skips | OnDuplicate::Replaces | OnDuplicate::ReplacesUnlessNewer => {
                return None;
            }
            OnDuplicate::Delegates => "is safe only if the receiver knows a key that it has seen",
            OnDuplicate::Refuses => "may refuse, or store again, a message that it has already",
            OnDuplicate::Unknown => "has no known way to recognise a message that it has already",
        };
        Some(format!("sink {} {risk}", self.sink))
    }

    pub fn to_json(&self) -> Json {
        json_object! {
            "name": self.sink.name,
            "type": self.sink.sink_type,
            "key": self.facts.key.as_str(),
            "on_duplicate": self.duplicate_handling(),
            "safe_against_duplicates": self.is_safe(),
        }
    }

    fn duplicate_handling(&self) -> &'static str {
        match self.facts.on_duplicate {
            OnDuplicate::Skips => "skipped",
            OnDuplicate::Replaces | OnDuplicate::ReplacesUnlessNewer => "replaced",
            OnDuplicate::Delegates => "left to the receiver",
            OnDuplicate::Refuses => "refused",
            OnDuplicate::Unknown => "unknown",
        }
    }
}

impl fmt::Display for SinkReview<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sink, key) = (self.sink, self.facts.key.as_str());
        let verdict = if self.is_safe() { "safe" } else { "NOT safe" };
        let handling = self.duplicate_handling();
        write!(
            formatter,
            "{sink}, keyed by {key}; {verdict} against duplicates ({handling})"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Starter;

    #[test]
    fn only_a_sink_that_replaces_by_a_shared_key_may_overwrite_a_newer_message() {
        let warning = |sink_type, settings: &[(&str, &str)]| {
            let mut starter = Starter::new("nats://localhost:4222", "S", sink_type).unwrap();
            for (path, value) in settings {
                starter.set(&format!("sink.{path}"), *value, "the test");
            }
            let config = starter.read().unwrap();
            SinkReview::of(&config.destinations.active()[0]).warning()
        };
        let overwrites = ("duplicate_policy", "overwrite");
        let by_id = ("filename_strategy", "message_id");
        assert!(
            warning("file", &[overwrites, by_id])
                .unwrap()
                .contains("may overwrite a newer")
        );
        assert_eq!(warning("file", &[overwrites]), None);
        assert_eq!(warning("file", &[by_id]), None);
        let upserts_by_id = [
            ("database", "d"),
            ("user", "u"),
            ("idempotency.strategy", "message_id"),
        ];
        assert_eq!(warning("postgres", &upserts_by_id), None);
    }
}
