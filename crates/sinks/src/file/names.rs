//! Where a message's file goes. The usual names are those of nats-sinks.

use std::borrow::Cow;

use nats_sink_model::record::{ErrorType, Record, Rejection, Sha256};

use super::config::FilenameStrategy;

const LONGEST_COMPONENT: usize = 120;
const KEPT_OF_A_LONG_COMPONENT: usize = 80;

pub(super) fn partition(subject: &str) -> Cow<'_, str> {
    component(subject, "subject")
}

/// The file name without its extension.
pub(super) fn stem(record: &Record, strategy: FilenameStrategy) -> Result<String, Rejection> {
    Ok(match strategy {
        FilenameStrategy::StreamSequence => {
            let stream = component(&record.origin.stream, "stream");
            format!("{stream}-{:020}", record.origin.stream_sequence)
        }
        FilenameStrategy::MessageId => {
            let id = record.message_id().ok_or_else(|| {
                let reason =
                    "filename_strategy is message_id, but the message has no Nats-Msg-Id header";
                Rejection::new(ErrorType::PermanentSink, reason)
            })?;
            format!(
                "{}-{:.16}",
                component(id, "message"),
                Sha256::of(id.as_bytes())
            )
        }
        FilenameStrategy::PayloadSha256 => by_digest(record, record.sent_sha256()),
    })
}

pub(super) fn by_digest(record: &Record, digest: Sha256) -> String {
    format!("{}-{digest}", partition(&record.subject))
}

/// Makes text from outside safe as one step of a path. Two texts may give the same result.
fn component<'a>(text: &'a str, kind: &str) -> Cow<'a, str> {
    const PUNCTUATION: [char; 3] = ['.', '_', '-'];
    let is_foreign = |c: char| !c.is_ascii_alphanumeric() && !PUNCTUATION.contains(&c);
    let safe: Cow<'a, str> = if text.contains(is_foreign) {
        let runs: Vec<_> = text
            .split(is_foreign)
            .filter(|run| !run.is_empty())
            .collect();
        runs.join("_").trim_matches(PUNCTUATION).to_owned().into()
    } else {
        text.trim_matches(PUNCTUATION).into()
    };
    let digest = || Sha256::of(text.as_bytes());
    match safe.len() {
        0 => format!("{kind}-{:.16}", digest()).into(),
        1..=LONGEST_COMPONENT => safe,
        _ => format!("{}-{:.32}", &safe[..KEPT_OF_A_LONG_COMPONENT], digest()).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cleaned_as_nats_sinks_cleans_it() {
        let long = "x".repeat(121);
        let cut = format!("{}-79072a47bfaa54e6057a9ee21e0dea64", &long[..80]);
        for (text, expected) in [
            ("orders.created", "orders.created"),
            ("a/b", "a_b"),
            ("a_/b", "a__b"),
            ("a//_b", "a__b"),
            ("../../up", "up"),
            ("-", "subject-3973e022e93220f9"),
            ("東京", "subject-130016b2599bf7e5"),
            (&format!("/{}", &long[..120]), &long[..120]),
            (&long, &cut),
        ] {
            assert_eq!(partition(text), expected);
        }
    }

    #[test]
    fn each_strategy_gives_the_name_that_nats_sinks_gives() {
        let mut record = Record::sample(42, "a/b", r#"{"a":1}"#);
        assert!(stem(&record, FilenameStrategy::MessageId).is_err());
        record.headers = [("Nats-Msg-Id", "a/b")].into_iter().collect();
        let named = |strategy| stem(&record, strategy).unwrap();
        assert_eq!(
            named(FilenameStrategy::StreamSequence),
            "EVENTS-00000000000000000042"
        );
        assert_eq!(named(FilenameStrategy::MessageId), "a_b-c14cddc033f64b9d");
        assert_eq!(
            named(FilenameStrategy::PayloadSha256),
            "a_b-015abd7f5cc57a2dd94b7590f04ad8084273905ee33ec5cebeae62276a97f862"
        );
    }
}
