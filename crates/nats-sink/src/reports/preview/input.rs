//! Messages from a file, one on each line.

use base64::prelude::{BASE64_STANDARD, Engine};
use nats_sink_model::json::{self, Json};
use nats_sink_model::record::{Headers, Origin, Payload, Reason, Record, Timestamp};
use nats_sink_storage::table::fields::{JsonSlice, Step};
use tracing::warn;

use crate::config::PipelineConfig;

const MOST_MESSAGES: usize = 10_000;

/// The caller says which it is, because any envelope could also be a payload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LineForm {
    Payload,
    Envelope,
}

/// A subject that the config reads: its first filter, with a word for each wildcard.
pub fn usual_subject(config: &PipelineConfig) -> String {
    config.subjects()[0].replace(['*', '>'], "preview")
}

/// A message's sequence is the number of its line. `subject` is for those that name none.
pub fn read_lines(
    input: &[u8],
    form: LineForm,
    stream: &str,
    subject: &str,
) -> Result<Vec<Record>, Reason> {
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    let now_ns = Timestamp::now().epoch_micros().saturating_mul(1000);
    let mut messages = Vec::new();
    for (line, number) in input.split(|byte| *byte == b'\n').zip(1_u64..) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        if line.trim_ascii().is_empty() {
            continue;
        }
        if messages.len() == MOST_MESSAGES {
            return Err(format!("has more than {MOST_MESSAGES} messages").into());
        }
        let mut envelope = Envelope::default();
        if form == LineForm::Envelope {
            let read = envelope.read(line);
            read.map_err(|problem| format!("line {number}: {problem}"))?;
        } else {
            if messages.is_empty() && looks_like_an_envelope(line) {
                warn!(
                    "line {number} is taken as a payload; if it is an envelope, give --envelopes"
                );
            }
            envelope.body = Some(line.to_vec());
        }
        let origin = Origin {
            stream: stream.into(),
            stream_sequence: number,
            consumer_sequence: number,
            deliveries: 1,
            timestamp_ns: now_ns,
            ..Origin::default()
        };
        messages.push(Record::new(
            envelope.subject.unwrap_or_else(|| subject.to_owned()),
            envelope.headers,
            envelope.body.unwrap_or_default().into(),
            origin,
        ));
    }
    Ok(messages)
}

fn looks_like_an_envelope(line: &[u8]) -> bool {
    let mut envelope = Envelope::default();
    envelope.read(line).is_ok() && envelope.subject.is_some() && envelope.body.is_some()
}

#[derive(Default)]
struct Envelope {
    subject: Option<String>,
    headers: Headers,
    body: Option<Vec<u8>>,
}

impl Envelope {
    /// No error quotes the line.
    fn read(&mut self, line: &[u8]) -> Result<(), String> {
        json::validate(line).map_err(|cause| format!("it is not JSON: {cause}"))?;
        let line = Payload::from(line.trim_ascii().to_vec());
        let object = JsonSlice::of(&line).ok();
        let object = object.filter(|it| it.text().starts_with('{'));
        for (step, value) in object.ok_or("an envelope must be an object")?.children() {
            if let Step::Key(key) = step {
                self.set(&key, value.text())?;
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, json: &str) -> Result<(), String> {
        let parsed = || Json::parse(json.as_bytes()).unwrap_or_default();
        let text = || match parsed() {
            Json::String(text) => Ok(text),
            _ => Err(format!("{key} must be text")),
        };
        let body = match key {
            "subject" => {
                self.subject = Some(text()?);
                return Ok(());
            }
            "headers" => {
                let problem = "headers must be an object whose values are text, or lists of text";
                self.headers = headers(&parsed()).ok_or(problem)?;
                return Ok(());
            }
            "payload" => json.as_bytes().to_vec(),
            "body" => text()?.into_bytes(),
            "body_b64" => {
                let decoded = BASE64_STANDARD.decode(text()?);
                decoded.map_err(|_| "body_b64 must be base64")?
            }
            _ => {
                return Err(
                    "an envelope has only subject, headers, and one of payload, body and \
                            body_b64. For bare payloads, leave out --envelopes"
                        .into(),
                );
            }
        };
        match self.body.replace(body) {
            Some(_) => Err("give only one of payload, body and body_b64".into()),
            None => Ok(()),
        }
    }
}

fn headers(object: &Json) -> Option<Headers> {
    let mut lines = Vec::new();
    for (name, values) in object.as_object()? {
        for value in values.as_array().unwrap_or(std::slice::from_ref(values)) {
            lines.push((name, value.as_str()?));
        }
    }
    Some(lines.into_iter().collect())
}
