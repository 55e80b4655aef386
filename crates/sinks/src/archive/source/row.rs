//! Turns a row back into the message that was published.

use nats_sink_model::encryption::{ENVELOPE_KEY, Envelope};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Headers, Origin, Payload, Reason, Record};
use nats_sink_storage::archive::Selection;
use nats_sink_storage::document::read;
use nats_sink_storage::read_back::{Fidelity, Keys, OriginalContent, StoredOriginal};

use super::contents::Form;

const DAMAGED: &str = "its row is damaged";

/// Its origin has only the sequence. `None` if its subject is not selected.
pub(super) fn message(
    (columns, payload): (Json, String),
    form: Option<Form>,
    selection: &Selection,
    keys: &Keys,
) -> Result<Option<Record>, Reason> {
    let subject = columns.get("subject").and_then(Json::as_str);
    let (subject, filters) = (subject.ok_or(DAMAGED)?, &selection.subjects);
    if !filters.is_empty() && !filters.iter().any(|filter| filter.matches(subject)) {
        return Ok(None);
    }
    let sequence = columns.get("stream_sequence").and_then(Json::as_i64);
    let origin = Origin {
        stream_sequence: sequence.ok_or(DAMAGED)?.cast_unsigned(),
        ..Origin::default()
    };
    let body = match form {
        Some(Form::Original | Form::EncryptedOriginal) => original(&columns, keys)?,
        _ => opened(stored_body(&columns, payload, selection)?, form, keys)?,
    };
    let headers = headers(&columns).ok_or(DAMAGED)?;
    Ok(Some(Record::new(subject.to_owned(), headers, body, origin)))
}

fn headers(columns: &Json) -> Option<Headers> {
    let (repeated, mut lines) = (columns.get("repeated_headers")?, Vec::new());
    for (name, last) in columns.get("headers")?.as_object()? {
        let all = repeated.get(name).and_then(Json::as_array);
        for value in all.unwrap_or(std::slice::from_ref(last)) {
            lines.push((name.as_str(), value.as_str()?));
        }
    }
    Some(lines.into_iter().collect())
}

fn stored_body(columns: &Json, payload: String, selection: &Selection) -> Result<Payload, Reason> {
    let is_json = columns.get("payload_format").and_then(Json::as_str) == Some("json");
    if is_json && columns.get("payload_exact") == Some(&Json::Bool(true)) {
        return Ok(payload.into());
    }
    let body = read::body(columns, payload.as_bytes()).map_err(Reason::new)?;
    if body.digests.fidelity != Fidelity::Exact && !selection.accepts_incomplete {
        return Err(Reason::new(
            "it is not held as published: release 0.1.0 did not keep the line breaks and padding of \
             JSON in JSON Lines. Add --accept-incomplete to take it without them",
        ));
    }
    Ok(body.payload)
}

fn opened(body: Payload, form: Option<Form>, keys: &Keys) -> Result<Payload, Reason> {
    // The log of 0.1.0 does not say, so there the body's looks must.
    let starts_as_envelope = || {
        let rest = body.bytes().strip_prefix(b"{\"");
        rest.is_some_and(|rest| rest.starts_with(ENVELOPE_KEY.as_bytes()))
    };
    let envelope = match form {
        Some(Form::Encrypted) => Some(Envelope::parse(body.bytes())?),
        None if starts_as_envelope() => Envelope::parse(body.bytes()).ok(),
        _ => None,
    };
    envelope.map_or(Ok(body), |envelope| decrypted(&envelope, keys))
}

fn original(columns: &Json, keys: &Keys) -> Result<Payload, Reason> {
    let mut storage = columns.get("storage").cloned().unwrap_or_default();
    let original = StoredOriginal::take(&mut storage).and_then(|it| it.content());
    match original.ok_or(DAMAGED)? {
        OriginalContent::Clear(bytes) => Ok(bytes.into()),
        OriginalContent::Sealed(envelope) => decrypted(&envelope, keys),
    }
}

fn decrypted(envelope: &Envelope, keys: &Keys) -> Result<Payload, Reason> {
    let opened = keys.open(envelope).map(Payload::from);
    opened.map_err(|cause| format!("it is encrypted, and {cause}").into())
}
