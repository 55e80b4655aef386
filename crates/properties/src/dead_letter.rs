//! A dead letter gives back what it was to keep of its message, and a damaged one only what it says.

use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_jetstream::DeadLetter;
use nats_sink_jetstream::config::DeadLetterConfig;
use nats_sink_jetstream::probes::letter_as_delivered;
use nats_sink_model::config::Setting;
use nats_sink_model::record::{ErrorType, Payload, Record, Rejection};
use serde_json::Value;

use crate::draw::Draw;
use crate::{Verdict, assert_fit_for_a_log};

pub fn check(input: &[u8]) -> Verdict {
    let draw = &mut Draw::new(input);
    let config = DeadLetterConfig {
        include_payload: !draw.one_in(4),
        include_headers: !draw.one_in(4),
        include_error: !draw.one_in(4),
        ..DeadLetterConfig::from_json("{}").unwrap()
    };
    let is_gzipped = draw.one_in(4);
    let record = draw.record();
    let rejection = Rejection::new(ErrorType::Validation, draw.text());
    let message = letter_as_delivered(&record, &rejection, &config, is_gzipped);

    let letter = DeadLetter::parse(&message).unwrap();
    assert_eq!(
        (&letter.origin, &letter.subject),
        (&record.origin, &record.subject)
    );
    assert_eq!(letter.sequence, message.origin.stream_sequence);
    assert_eq!(letter.message_id.as_deref(), record.message_id());
    assert_eq!(letter.is_sealed, Some(false));
    assert_eq!(letter.error_type.as_deref(), Some("ValidationError"));
    assert_eq!(
        letter.error,
        config.include_error.then(|| rejection.reason.to_string())
    );
    assert_eq!(
        letter.headers.as_ref(),
        config.include_headers.then_some(&record.headers)
    );
    let payload = letter.payload.as_ref().map(Payload::bytes);
    assert_eq!(
        payload,
        config.include_payload.then(|| record.payload().bytes())
    );

    let body = draw.damaged(message.payload().bytes());
    let damaged = Record::new(
        message.subject,
        message.headers,
        body.clone().into(),
        message.origin,
    );
    match DeadLetter::parse(&damaged) {
        Ok(letter) => {
            // Text that is ignored need not be sound, and then there is no second opinion.
            if let Ok(body) = serde_json::from_slice(&body) {
                assert_says(&body, &letter, &record);
            }
            "read"
        }
        Err(reason) => {
            assert_fit_for_a_log(reason.as_str());
            "refused"
        }
    }
}

fn assert_says(body: &Value, letter: &DeadLetter, original: &Record) {
    assert_eq!(body["subject"], letter.subject);
    assert_eq!(body["stream"], *letter.origin.stream);
    assert_eq!(body["stream_sequence"], letter.origin.stream_sequence);
    let payload = letter.payload.as_ref().map(Payload::bytes);
    match (
        body["payload_base64"].as_str(),
        body["payload_gzip_base64"].as_str(),
    ) {
        // Its checksum lets no other payload through.
        (None, Some(_)) => assert_eq!(payload, Some(original.payload().bytes())),
        (plain, _) => assert_eq!(
            payload.map(|it| BASE64_STANDARD.encode(it)).as_deref(),
            plain
        ),
    }
}
