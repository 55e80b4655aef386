//! A record as any destination gives it back.

use std::fmt::Display;

use nats_sink_model::encryption::Envelope;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Origin, Record, Sha256, Timestamp};

use super::{Body, Fidelity, Keys, ReadError, StoredOriginal};
use crate::body_digests::BodyDigests;
use crate::disk::Earlier;
use crate::fingerprint::Fingerprint;
use crate::table::fields::{FieldSource, FieldType, Fields, Value};

pub struct StoredRecord {
    /// Its file, key or table.
    pub place: String,
    pub stream: String,
    pub sequence: u64,
    pub subject: String,
    /// All that it holds but the payload, under the names that the file sink uses.
    pub fields: Json,
    /// `None` where the config leaves it out.
    pub body: Option<Body>,
    pub original: Option<StoredOriginal>,
    pub may_lack_metadata: bool,
    /// What is wrong by the rules of its own format.
    pub faults: Vec<String>,
    /// Its name is that of another sequence.
    pub is_misnamed: bool,
    /// A hash of its table and key, where messages share keys.
    pub row_key: Option<i64>,
    /// It says which message it is, and may have its payload, but has no metadata to compare.
    pub is_bare: bool,
    /// The stream drops its message only when a later one replaces or deletes it.
    pub needs_its_message: bool,
}

impl StoredRecord {
    pub fn new(mut fields: Json, body: Option<Body>) -> Result<Self, ReadError> {
        let original = StoredOriginal::take(&mut fields);
        let lacking = || ReadError::damaged("it lacks its stream, sequence or subject");
        let text = |key| Some(fields.get(key)?.as_str()?.to_owned());
        let sequence = fields.get("stream_sequence").and_then(Json::as_number);
        let sequence = sequence.and_then(|number| number.as_str().parse().ok());
        Ok(Self {
            place: String::new(),
            stream: text("stream").ok_or_else(lacking)?,
            sequence: sequence.ok_or_else(lacking)?,
            subject: text("subject").ok_or_else(lacking)?,
            fields,
            body,
            original,
            may_lack_metadata: false,
            faults: Vec::new(),
            is_misnamed: false,
            row_key: None,
            is_bare: false,
            needs_its_message: false,
        })
    }

    /// Gives the record, or the error, the place that it was read from.
    pub fn located(place: impl Display, read: Result<Self, ReadError>) -> Result<Self, ReadError> {
        let mut record = read.map_err(|error| error.at(&place))?;
        record.place = place.to_string();
        Ok(record)
    }

    /// `None` for null too.
    pub fn at(&self, path: &[&str]) -> Option<&Json> {
        self.fields.at(path).filter(|value| !value.is_null())
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.as_str()
    }

    pub fn time(&self, path: &[&str]) -> Option<Timestamp> {
        self.at(path)?.as_i64().map(Timestamp::from_nanos)
    }

    /// When the stream stored its message.
    pub fn stream_time(&self) -> Option<Timestamp> {
        self.time(&["metadata", "jetstream", "timestamp_epoch_ns"])
            .or_else(|| self.time(&["jetstream_timestamp_epoch_ns"]))
            .or_else(|| self.time(&["identity", "timestamp_epoch_ns"]))
    }

    /// The rules under which it was stored. A row of a database has them in its custody block.
    pub fn storage(&self, key: &str) -> Option<&str> {
        let own = self.text(&["storage", key]);
        own.or_else(|| self.text(&["custody", "storage", key]))
    }

    pub fn headers(&self) -> Option<&Json> {
        self.at(&["metadata", "headers"]).or(self.at(&["headers"]))
    }

    /// True if it says that a headers-only consumer left the body out.
    pub fn is_body_omitted(&self) -> bool {
        let omitted = self.at(&["metadata", "payload", "omitted"]);
        omitted.or(self.at(&["identity", "payload_omitted"])) == Some(&true.into())
    }

    /// What a writer compares with the message that it is about to store under the same name.
    pub fn as_earlier(&self, body: BodyDigests) -> Earlier {
        Earlier {
            fingerprint: Fingerprint {
                stream: self.stream.clone(),
                stream_sequence: self.sequence,
                stream_time: self.stream_time(),
                subject: self.subject.clone(),
                message_id: self.text(&["message_id"]).map(Into::into),
                body,
                body_is_omitted: self.is_body_omitted(),
            },
            received_at: self.time(&["metadata", "timestamps", "received_at_epoch_ns"]),
        }
    }

    /// `stored` has a value for each of `fields`. Null passes: the field may be newer than the row.
    /// So does a value from a payload that none of the `keys` decrypts. `is_held` takes a field's
    /// position, what the message gives it, and what is stored.
    pub fn check_typed(
        &mut self,
        fields: &Fields,
        keys: &Keys,
        stored: impl IntoIterator<Item = Value>,
        is_held: impl Fn(usize, &Value, &Value) -> bool,
    ) {
        let Some(body) = &self.body else { return };
        if fields.is_empty() || body.digests.fidelity == Fidelity::Normalised {
            return;
        }
        let expected = fields.extract_leniently(&self.message(body, fields, keys));
        let has_time = self.stream_time().is_some();
        for (position, (expected, stored)) in expected.into_iter().zip(stored).enumerate() {
            let field = &fields[position];
            let is_comparable = !matches!(stored, Value::Absent | Value::Null)
                && field.r#type.kind != FieldType::Json
                && (has_time || !field.from.contains(&FieldSource::StreamTime));
            if is_comparable && expected.is_some_and(|it| !is_held(position, &it, &stored)) {
                let name = field.name.as_str();
                let fault = format!("its field {name} is not what its message gives");
                self.faults.push(fault);
            }
        }
    }

    /// As much of its message as `fields` can read.
    fn message(&self, body: &Body, fields: &Fields, keys: &Keys) -> Record {
        let headers = self.headers().and_then(Json::as_object);
        let headers = headers.into_iter().flatten();
        let headers = headers.filter_map(|(name, value)| Some((name, value.as_str()?)));
        let time_ns = self.stream_time().map_or(0, Timestamp::epoch_nanos);
        let origin = Origin {
            stream_sequence: self.sequence,
            timestamp_ns: time_ns.try_into().unwrap_or_default(),
            ..Origin::default()
        };
        let (subject, payload) = (self.subject.clone(), body.payload.clone());
        let mut message = Record::new(subject, headers.collect(), payload, origin);
        if fields.iter().any(|field| field.in_clear)
            && let Ok(envelope) = Envelope::parse(body.payload.bytes())
        {
            match keys.open(&envelope) {
                Ok(plaintext) => message.unseal(plaintext.into()),
                // A sealed payload gives no values.
                Err(_) => message.seal(body.payload.clone()),
            }
        }
        message
    }

    pub fn check_raw_digest(&mut self, stated: Option<Sha256>) {
        if self.body.as_ref().map(|body| body.digests.exact) != stated {
            let fault = "the payload's bytes do not have the SHA-256 that is stored with them";
            self.faults.push(fault.into());
        }
    }
}
