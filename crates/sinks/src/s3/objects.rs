//! The bodies and metadata of objects, and recognising a record in one that is read back.

use std::borrow::Cow;

use nats_sink_model::gzip;
use nats_sink_model::json::Style;
use nats_sink_model::record::{
    ErrorType, Reason, Record, Rejection, Sha256, StoredPayload, Timestamp,
};
use nats_sink_net::Bytes;
use nats_sink_net::bucket::{Attribute, Attributes, Object};
use nats_sink_storage::document::{Extra, Layout, Metadata, Storage, fits_a_line, read};
use nats_sink_storage::fingerprint::{Fingerprint, KeyMeaning};
use nats_sink_storage::keyed::{BodyFormat, Existing, StoredCopy};

use super::{Compression, MetadataMode, S3Config};

const OBJECT: Layout = Layout {
    metadata: Metadata::WithCustody,
    ..Layout::whole("nats_sinks.s3.object.v1")
};
const SIDECAR: Layout = Layout {
    payload: false,
    ..Layout::whole("nats_sinks.s3.sidecar.v1")
};

const ID_DIGEST: Attribute = Attribute::Metadata(Cow::Borrowed("nats-sinks-message-id-sha256"));
/// On an object that holds only the payload: the tags of its key and of its stream message.
const IDENTITY: Attribute = Attribute::Metadata(Cow::Borrowed("nats-sinks-identity"));

pub(super) struct Upload {
    pub key: String,
    pub attributes: Attributes,
    pub body: Bytes,
}

pub(super) struct Objects {
    pub config: S3Config,
    object_attributes: Attributes,
    pub sidecar_attributes: Attributes,
}

impl Objects {
    /// Refuses settings under which every message would be rejected.
    pub fn new(config: S3Config) -> Result<Self, Reason> {
        if config.key_start().len() + config.object_suffix.len() >= config.max_key_bytes.usize() {
            return Err("max_key_bytes leaves no room after the prefixes and the suffix".into());
        }
        let mut object_attributes = constant_attributes(&config, OBJECT.schema)?;
        if config.compression == Compression::Gzip {
            object_attributes.insert(Attribute::ContentEncoding, "gzip".into());
        }
        let size = metadata_bytes(&object_attributes);
        if size > config.max_metadata_bytes.usize() {
            let problem = format!("max_metadata_bytes is below the {size} that every object needs");
            return Err(problem.into());
        }
        Ok(Self {
            object_attributes,
            sidecar_attributes: constant_attributes(&config, SIDECAR.schema)?,
            config,
        })
    }

    pub fn object(&self, key: &str, record: &Record) -> Result<Upload, Rejection> {
        let payload = self.config.payload_mode.apply(record.payload())?;
        let text = match self.config.object_format {
            BodyFormat::Envelope => envelope(&self.config, record, payload).into(),
            BodyFormat::Payload => payload.to_bytes(),
        };
        let body = match self.config.compression {
            Compression::None => text,
            Compression::Gzip => gzip::compress(&text, gzip::USUAL_LEVEL).into(),
        };
        self.within_limits(Upload {
            key: key.to_owned(),
            attributes: self.attributes(record),
            body,
        })
    }

    pub fn sidecar(&self, key: &str, record: &Record) -> Result<Option<Upload>, Rejection> {
        let config = &self.config;
        if config.metadata_mode != MetadataMode::Sidecar {
            return Ok(None);
        }
        let extras: [Extra<'_>; 5] = [
            ("duplicate_policy", &config.duplicate_policy.as_str()),
            ("key_strategy", &config.key_strategy.as_str()),
            ("object_key", &key),
            ("storage", &storage(config, None)),
            ("stored_at_epoch_ns", &Timestamp::now().epoch_nanos()),
        ];
        let payload = config.payload_mode.apply(record.payload())?;
        let upload = Upload {
            key: config.sidecar_key(key),
            attributes: self.sidecar_attributes.clone(),
            body: SIDECAR
                .encode(record, payload, &extras, Style::CANONICAL)
                .into(),
        };
        self.within_limits(upload).map(Some)
    }

    fn attributes(&self, record: &Record) -> Attributes {
        let mut attributes = self.object_attributes.clone();
        if self.config.metadata_mode == MetadataMode::None {
            return attributes;
        }
        if let Some(digest) = id_digest(record) {
            attributes.insert(ID_DIGEST, digest.into());
        }
        if self.config.object_format == BodyFormat::Payload {
            attributes.insert(IDENTITY, self.identity(record).join(".").into());
            // A limit that suits nats-sinks must not begin to reject messages.
            if metadata_bytes(&attributes) > self.config.max_metadata_bytes.usize() {
                attributes.remove(&IDENTITY);
            }
        }
        attributes
    }

    fn identity(&self, record: &Record) -> [String; 2] {
        let meanings = [
            self.config.key_strategy.meaning(),
            KeyMeaning::StreamMessage,
        ];
        let fingerprint = Fingerprint::of(record);
        meanings.map(|meaning| fingerprint.tag(meaning))
    }

    pub fn check_key(&self, key: &str) -> Result<(), Rejection> {
        within("key", key.len(), self.config.max_key_bytes.usize())
    }

    fn within_limits(&self, upload: Upload) -> Result<Upload, Rejection> {
        let (config, metadata) = (&self.config, metadata_bytes(&upload.attributes));
        within("object", upload.body.len(), config.max_object_bytes.usize())?;
        within("metadata", metadata, config.max_metadata_bytes.usize())?;
        Ok(upload)
    }

    pub fn judge(&self, found: &Object, record: &Record) -> Existing {
        let meaning = self.config.key_strategy.meaning();
        if self.config.object_format == BodyFormat::Envelope {
            return Existing::of_document(&found.body, record, meaning);
        }
        let meta = |name: Attribute| found.attributes.get(&name).map(|value| &**value);
        let (is_same_message, is_another_attempt);
        if let Some((of_key, of_message)) = meta(IDENTITY).and_then(|id| id.split_once('.')) {
            let ours = Fingerprint::of(record);
            let is_ours =
                |tag: &str, meaning| tag == ours.tag(meaning) || tag == ours.unkeyed_tag(meaning);
            is_same_message = is_ours(of_key, meaning);
            is_another_attempt = is_ours(of_message, KeyMeaning::StreamMessage);
        } else {
            let same_id = meta(ID_DIGEST).map(|it| id_digest(record).as_deref() == Some(it));
            let same_payload = self.holds_the_payload(found, record);
            is_same_message = match (meaning, same_id) {
                (KeyMeaning::MessageId, Some(same_id)) => same_id,
                (KeyMeaning::StreamMessage, Some(false)) => false,
                // Envelopes of equal payloads differ, and the key holds the digest.
                (KeyMeaning::SubjectAndPayload, _) if record.is_sealed() => true,
                _ => same_payload,
            };
            is_another_attempt = same_payload && record.origin.is_redelivery();
        }
        if !is_same_message {
            return Existing::OtherMessage;
        }
        Existing::SameMessage(StoredCopy {
            is_another_attempt,
            is_better: false,
        })
    }

    fn holds_the_payload(&self, found: &Object, record: &Record) -> bool {
        let payload = self.config.payload_mode.apply(record.payload());
        payload.is_ok_and(|payload| read::is_payload_of(&found.body, record, payload))
    }
}

fn storage(config: &S3Config, payload_exact: Option<bool>) -> Storage<'_> {
    Storage {
        duplicate_policy: config.duplicate_policy.as_str(),
        key_strategy: config.key_strategy.as_str(),
        mode: config.object_format.as_str(),
        payload_exact,
    }
}

fn envelope(config: &S3Config, record: &Record, payload: StoredPayload<'_>) -> String {
    let (in_stream, created) = (record.origin.timestamp(), record.created().at);
    let is_exact = payload.is_wrapped() || fits_a_line(record.payload().bytes());
    let storage = storage(config, Some(is_exact));
    let extras: [Extra<'_>; 7] = [
        ("headers", &record.headers),
        ("idempotency_key", &record.idempotency_key()),
        ("jetstream_timestamp_epoch_ns", &in_stream.epoch_nanos()),
        ("message_created_at_epoch_ns", &created.epoch_nanos()),
        ("received_at_epoch_ns", &record.received_at.epoch_nanos()),
        ("storage", &storage),
        ("stored_at_epoch_ns", &Timestamp::now().epoch_nanos()),
    ];
    OBJECT.encode(record, payload, &extras, Style::CANONICAL)
}

fn within(part: &str, size: usize, limit: usize) -> Result<(), Rejection> {
    if size <= limit {
        return Ok(());
    }
    let reason = format!("the {part} has {size} bytes, and max_{part}_bytes is {limit}");
    Err(Rejection::new(ErrorType::Serialization, reason))
}

fn constant_attributes(config: &S3Config, schema: &'static str) -> Result<Attributes, Reason> {
    let mut attributes = Attributes::new();
    attributes.insert(Attribute::ContentType, config.content_type.as_str().into());
    if config.metadata_mode == MetadataMode::None {
        return Ok(attributes);
    }
    for (name, text) in [
        ("nats-sinks-schema", schema),
        ("nats-sinks-schema-version", "1"),
        ("nats-sinks-key-strategy", config.key_strategy.as_str()),
    ] {
        attributes.insert(Attribute::Metadata(name.into()), text.into());
    }
    for (name, text) in config.object_metadata.0.iter() {
        let (name, text) = (name.as_str(), &**text);
        if !text.chars().all(|c| matches!(c, '\t' | ' '..='~')) {
            return Err(format!("object_metadata.{name} must be ASCII").into());
        }
        attributes.insert(
            Attribute::Metadata(name.to_lowercase().into()),
            text.to_owned().into(),
        );
    }
    Ok(attributes)
}

fn metadata_bytes(attributes: &Attributes) -> usize {
    let sizes = attributes.iter().map(|(attribute, value)| match attribute {
        Attribute::Metadata(name) => name.len() + value.len(),
        _ => 0,
    });
    sizes.sum()
}

fn id_digest(record: &Record) -> Option<String> {
    Some(Sha256::of(record.message_id()?.as_bytes()).to_string())
}
