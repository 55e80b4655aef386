//! What a sink does with a message that it has already, told from its config without opening it.

use nats_sink_model::json::Json;
use nats_sink_model::json_object;
use nats_sink_storage::facts::OnDuplicate;

use crate::config::Destination;

pub(super) fn is_safe(sink: &Destination<'_>) -> bool {
    let on_duplicate = sink.config.facts().on_duplicate;
    !matches!(on_duplicate, OnDuplicate::Refuses | OnDuplicate::Unknown)
}

/// What an operator should know before old messages go to it.
pub(super) fn warning(sink: &Destination<'_>) -> Option<String> {
    let facts = sink.config.facts();
    let risk = match facts.on_duplicate {
        OnDuplicate::Replaces if facts.key.can_be_shared() => {
            "replaces by a key that messages can share, so an old one may overwrite a newer one"
        }
        OnDuplicate::Skips | OnDuplicate::Replaces | OnDuplicate::ReplacesUnlessNewer => {
            return None;
        }
        OnDuplicate::Delegates => "is safe only if the receiver knows a key that it has seen",
        OnDuplicate::Refuses => "may refuse, or store again, a message that it has already",
        OnDuplicate::Unknown => "has no known way to recognise a message that it has already",
    };
    Some(format!("sink {sink} {risk}"))
}

pub(super) fn to_json(sink: &Destination<'_>) -> Json {
    json_object! {
        "name": sink.name,
        "type": sink.sink_type,
        "key": sink.config.facts().key.as_str(),
        "on_duplicate": handling(sink),
        "safe_against_duplicates": is_safe(sink),
    }
}

pub(super) fn to_text(sink: &Destination<'_>) -> String {
    let (key, handling) = (sink.config.facts().key.as_str(), handling(sink));
    let verdict = if is_safe(sink) { "safe" } else { "NOT safe" };
    format!("{sink}, keyed by {key}; {verdict} against duplicates ({handling})")
}

fn handling(sink: &Destination<'_>) -> &'static str {
    match sink.config.facts().on_duplicate {
        OnDuplicate::Skips => "skipped",
        OnDuplicate::Replaces | OnDuplicate::ReplacesUnlessNewer => "replaced",
        OnDuplicate::Delegates => "left to the receiver",
        OnDuplicate::Refuses => "refused",
        OnDuplicate::Unknown => "unknown",
    }
}

#[cfg(all(test, feature = "postgres"))]
mod tests {
    use super::*;
    use crate::config::Starter;

    #[test]
    fn only_a_sink_that_replaces_by_a_shared_key_may_overwrite_a_newer_message() {
        let warning = |sink_type, settings: &[(&str, &str)]| {
            let mut starter = Starter::new("nats://localhost:4222", "S", sink_type, None).unwrap();
            for (path, value) in settings {
                starter.set(&format!("sink.{path}"), *value, "the test");
            }
            let config = starter.read().unwrap();
            warning(&config.destinations.active()[0])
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
