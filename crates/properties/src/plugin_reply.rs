//! A reply to `write` means what the protocol says, and no other line counts as a commit.

use nats_sink_model::json::Json;
use nats_sink_model::record::{ErrorType, Rejection};
use nats_sink_model::sink::{Outcome, WriteError};
use nats_sink_sinks::probes::{BadReply, read_outcomes};
use serde_json::{Value, json};

use crate::draw::Draw;
use crate::{SECRET, Verdict, assert_fit_for_a_log};

const ID: u64 = 3;

pub fn check(input: &[u8]) -> Verdict {
    check_line(input);
    let draw = &mut Draw::new(input);
    let answer = |draw: &mut Draw<'_>| {
        let status = draw.pick(&["stored", "duplicate", "rejected", "suspect", "retry"]);
        match draw.below(16) {
            0..8 => json!({"status": status, "reason": draw.text()}),
            8..13 => json!({"status": status}),
            13 => json!([status]),
            14 => json!(status),
            _ => json!({"status": draw.below(2)}),
        }
    };
    let mut reply = json!({"id": draw.pick(&[ID, ID, ID, ID + 1]), "outcomes": draw.up_to(3, answer), "echo": SECRET});
    match draw.below(8) {
        0 => {
            reply["error"] =
                json!({"kind": draw.pick(&["misconfigured", "other"]), "message": draw.text()})
        }
        1 => {
            reply[draw.pick(&["error", "id", "outcomes", "more"])] =
                serde_json::from_str(&draw.json(2)).unwrap_or_default()
        }
        _ => {}
    }
    check_line(&draw.damaged(format!("{reply}\n").as_bytes()))
}

fn check_line(line: &[u8]) -> Verdict {
    let (read, shown) = (read_outcomes(line, ID), line.escape_ascii());
    let reply = serde_json::from_slice::<Value>(line);
    // Of a key that is repeated, the other parser keeps the last; there it has no say.
    if let (Ok(reply), Ok(_)) = (&reply, Json::parse(line)) {
        assert_eq!(
            read.as_ref().ok(),
            outcomes_by_the_protocol(reply).as_ref(),
            "{shown}"
        );
    } else if read.is_ok() {
        // Only the content of a field that is ignored may be unsound.
        let error = reply.err().map(|error| error.classify());
        assert_ne!(error, Some(serde_json::error::Category::Eof), "{shown}");
    }
    match read {
        Ok(_) => "outcomes",
        Err(BadReply::Breach(what)) => {
            assert_fit_for_a_log(what);
            "breach"
        }
        Err(BadReply::Refusal(WriteError::Unavailable(_) | WriteError::Misconfigured(_))) => {
            "refusal"
        }
        Err(refusal) => panic!("a failure of the plugin blames a record: {refusal:?}"),
    }
}

fn outcomes_by_the_protocol(reply: &Value) -> Option<Vec<Outcome>> {
    let rejection = |reason: &str| Rejection::new(ErrorType::PermanentSink, reason);
    let outcome = |answer: &Value| match (answer["status"].as_str()?, answer["reason"].as_str()) {
        ("stored", _) => Some(Outcome::Stored),
        ("duplicate", _) => Some(Outcome::Duplicate),
        ("rejected", reason) => Some(Outcome::Rejected(rejection(reason?))),
        ("suspect", reason) => Some(Outcome::Suspect(rejection(reason?))),
        ("retry", reason) => Some(Outcome::Retry(reason?.into())),
        _ => None,
    };
    let is_answer = reply["id"] == ID && reply["error"].is_null();
    reply["outcomes"]
        .as_array()
        .filter(|_| is_answer)?
        .iter()
        .map(outcome)
        .collect()
}
