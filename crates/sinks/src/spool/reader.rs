//! Reads a spool file, ours or one of nats-sinks, back into its record.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use nats_sink_model::encryption::{EncryptionConfig, Envelope, Keyring, Sealer, decode_base64};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Origin, Reason, Record, Sha256, Timestamp};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::document::{RECORD_SCHEMA, WRAPPER_SCHEMA};
use super::{DrainOrdering, SpoolConfig};
use nats_sink_storage::members::Members;

/// More than the file of the largest message that a server can carry.
const LARGEST_FILE_BYTES: u64 = 1 << 30;

/// No variant quotes the file's content.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// Cut off or malformed, so that no key or later version will read it.
    #[error("it is damaged: {0}")]
    Damaged(Reason),
    /// It may be whole, but needs another key or another program.
    #[error("{0}")]
    Closed(Reason),
    #[error("it cannot be read: {0}")]
    Io(#[from] io::Error),
}

/// A file's place in the order of forwarding. The least goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    rank: i64,
    spooled_at_ns: i64,
}

/// The keys of one spool.
#[derive(Debug)]
pub struct SpoolReader {
    current: Keyring,
    previous: Vec<Keyring>,
    ordering: DrainOrdering,
}

impl SpoolReader {
    /// Reads the keys from the environment, and fails if one is missing or unusable.
    pub fn new(config: &SpoolConfig) -> Result<Self, Reason> {
        let mut previous = Vec::new();
        for (index, key) in config.previous_keys.iter().enumerate() {
            let section = EncryptionConfig {
                enabled: true,
                key_id: key.key_id.clone(),
                key_b64: key.key_b64.clone(),
                key_b64_env: key.key_b64_env.clone(),
                rules: Vec::new(),
                ..config.encryption.clone()
            };
            previous.push(Keyring::new(
                &section,
                &format!("sink.previous_keys[{index}]"),
            )?);
        }
        Ok(Self {
            current: Keyring::new(&config.encryption, "sink.encryption")?,
            previous,
            ordering: config.drain_ordering,
        })
    }

    /// The record as it was spooled: its first origin, and all that the stages added.
    pub fn read(&self, path: &Path) -> Result<Record, ReadError> {
        self.parse(&load(path)?)
    }

    /// The same from a file's content.
    pub fn parse(&self, text: &[u8]) -> Result<Record, ReadError> {
        let wrapper = object(text, WRAPPER_SCHEMA)?;
        if !field::<bool>(&wrapper, "encrypted")? {
            return parse_record(member(&wrapper, "record")?);
        }
        let envelope = Envelope::parse(member(&wrapper, "encrypted_record")?);
        parse_record(&self.open(&envelope.map_err(ReadError::Damaged)?)?)
    }

    /// Reads only the wrapper, so it decrypts nothing.
    pub fn turn(&self, path: &Path) -> Result<Turn, ReadError> {
        let text = load(path)?;
        let wrapper = object(&text, WRAPPER_SCHEMA)?;
        Ok(Turn {
            rank: match self.ordering {
                DrainOrdering::Priority => field(&wrapper, "priority_rank")?,
                DrainOrdering::Fifo => 0,
            },
            spooled_at_ns: field(&wrapper, "spooled_at_epoch_ns")?,
        })
    }

    pub(super) fn sealer(&self) -> Option<&Sealer> {
        self.current.fallback()
    }

    /// The plaintext, if one of the spool's keys opens it.
    pub fn open(&self, envelope: &Envelope) -> Result<Vec<u8>, ReadError> {
        let keys = [&self.current].into_iter().chain(&self.previous);
        let mut opened = keys.filter_map(|keys| keys.open(envelope).ok());
        opened.next().ok_or_else(|| {
            ReadError::Closed(Reason::new(format_args!(
                "it does not decrypt: it needs the key {:?} in encryption or previous_keys, or \
                 else it was altered",
                envelope.key_id
            )))
        })
    }
}

/// Opening a named pipe would wait for ever.
fn load(path: &Path) -> Result<Vec<u8>, ReadError> {
    match fs::metadata(path)? {
        about if about.is_file() => Ok(read_bounded(&File::open(path)?)?),
        _ => Err(ReadError::Damaged("it is not a regular file".into())),
    }
}

pub(super) fn read_bounded(file: &File) -> io::Result<Vec<u8>> {
    let mut text = Vec::with_capacity(8192);
    file.take(LARGEST_FILE_BYTES).read_to_end(&mut text)?;
    Ok(text)
}

fn invalid(key: &str) -> ReadError {
    ReadError::Damaged(format!("its {key} is missing or invalid").into())
}

fn member<'a>(object: &Members<'a>, key: &str) -> Result<&'a [u8], ReadError> {
    object.text(key).ok_or_else(|| invalid(key))
}

fn field<T: DeserializeOwned>(object: &Members<'_>, key: &str) -> Result<T, ReadError> {
    object.get(key).ok_or_else(|| invalid(key))
}

/// Parsed by our own reader, which keeps every digit.
fn tree(object: &Members<'_>, key: &str) -> Result<Option<Json>, ReadError> {
    let tree = Json::parse(object.text(key).unwrap_or(b"null")).map_err(|_| invalid(key))?;
    Ok((!tree.is_null()).then_some(tree))
}

fn object<'a>(text: &'a [u8], schema: &str) -> Result<Members<'a>, ReadError> {
    let not_whole = || ReadError::Damaged("it is cut off, or is not a JSON object".into());
    let members = Members::of(text).ok_or_else(not_whole)?;
    let found: String = field(&members, "schema")?;
    if !found.starts_with("nats_sinks.spool.") {
        Err(invalid("schema"))
    } else if found != schema || field::<u64>(&members, "schema_version")? != 1 {
        let reason = "it has a later format; forward it with the version that wrote it";
        Err(ReadError::Closed(reason.into()))
    } else {
        Ok(members)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extras {
    /// 0.1.0 wrote an unkeyed digest, which the payload's envelope states too.
    #[serde(alias = "plaintext_sha256")]
    plaintext_hmac: Option<String>,
    plaintext_size_bytes: usize,
    repeated_headers: BTreeMap<String, Vec<String>>,
    stream_created_epoch_ns: Option<i64>,
    timestamp_epoch_ns: Option<i64>,
}

fn parse_record(text: &[u8]) -> Result<Record, ReadError> {
    let document = object(text, RECORD_SCHEMA)?;
    let envelope = Members::of(member(&document, "envelope")?);
    let envelope = &envelope.ok_or_else(|| invalid("envelope"))?;
    let extras = field::<Option<Extras>>(&document, "extras")?.unwrap_or_default();
    let payload = decode_base64(&field::<String>(envelope, "data_b64")?);
    let headers: BTreeMap<String, String> = field(envelope, "headers")?;
    let lines = headers.iter().flat_map(|(name, last)| {
        let repeated = extras.repeated_headers.get(name);
        let values = repeated.map_or(std::slice::from_ref(last), Vec::as_slice);
        values.iter().map(move |value| (name, value))
    });
    let received_ns = within_range(field(envelope, "received_at_epoch_ns")?);
    let mut record = Record::new(
        field(envelope, "subject")?,
        lines.collect(),
        payload.ok_or_else(|| invalid("data_b64"))?.into(),
        parse_origin(envelope, extras.timestamp_epoch_ns, received_ns)?,
    );
    record.origin.stream_created_ns = extras.stream_created_epoch_ns;
    record.reply = field(envelope, "reply")?;
    record.received_at = Timestamp::from_nanos(received_ns);
    record.priority = field(envelope, "priority")?;
    record.classification = field(envelope, "classification")?;
    let labels: Vec<String> = field(envelope, "labels")?;
    record.labels = labels.iter().map(String::as_str).collect();
    record.mission_metadata = tree(envelope, "mission_metadata")?.map(Arc::new);
    record.security_labels = tree(envelope, "security_labels")?.map(Arc::new);
    record.custody = tree(envelope, "custody")?;
    // The Python API of nats-sinks can give a record an id without the header.
    if let Some(id) = field::<Option<String>>(envelope, "message_id")?
        && record.message_id().is_none()
    {
        let lines = record.headers.lines().chain([("Nats-Msg-Id", id.as_str())]);
        record.headers = lines.collect();
    }
    if let Some(digest) = extras.plaintext_hmac {
        let digest = hex::FromHex::from_hex(digest).map_err(|_| invalid("extras"))?;
        record.restore_seal(Sha256(digest), extras.plaintext_size_bytes);
    }
    Ok(record)
}

/// A time is written to the microsecond, which can round it just past what 64 bits hold.
fn within_range(epoch_ns: i128) -> i64 {
    epoch_ns.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

fn parse_origin(
    envelope: &Members<'_>,
    exact_time_ns: Option<i64>,
    received_ns: i64,
) -> Result<Origin, ReadError> {
    let text = |key| field::<Option<String>>(envelope, key).map(|text| text.map(Arc::from));
    let count = |key| field::<Option<u64>>(envelope, key);
    let (Some(stream), Some(stream_sequence)) = (text("stream")?, count("stream_sequence")?) else {
        let reason = "its record came from no stream, so it has no key; forward it with nats-sinks";
        return Err(ReadError::Closed(reason.into()));
    };
    // The times of nats-sinks carry float noise below a microsecond.
    let time_ns = field::<Option<i128>>(envelope, "timestamp_epoch_ns")?;
    let time_ns = time_ns.map_or(received_ns, within_range);
    let rounded_ns = (Timestamp::from_nanos(time_ns).epoch_micros()).saturating_mul(1000);
    let is_redelivery = field::<Option<bool>>(envelope, "redelivered")? == Some(true);
    Ok(Origin {
        stream,
        stream_sequence,
        consumer: text("consumer")?.unwrap_or_default(),
        domain: text("domain")?,
        consumer_sequence: count("consumer_sequence")?.unwrap_or_default(),
        deliveries: 1 + u64::from(is_redelivery),
        pending: count("pending")?.unwrap_or_default(),
        timestamp_ns: exact_time_ns.unwrap_or(rounded_ns),
        stream_created_ns: None,
    })
}
