//! One way to read back what any destination holds.

mod archive;
mod bucket;
pub(super) mod document;
mod folder;
mod package;
mod row_keys;
pub(super) mod spool;
mod tables;

use std::any::Any;

use async_trait::async_trait;
use nats_sink_model::encryption::Envelope;
use nats_sink_model::json::Json;
use nats_sink_model::record::{Origin, Reason, Record, Timestamp};
use nats_sink_sinks::archive::ArchiveConfig;
use nats_sink_sinks::file::FileConfig;
use nats_sink_sinks::review_package::ReviewPackageConfig;
use nats_sink_sinks::s3::S3Config;
use nats_sink_sinks::spool::SpoolConfig;
use nats_sink_storage::table::fields::{FieldType, Fields, Value};

use self::row_keys::RowKeys;
use self::tables::SqlTables;
use super::content::{Body, Fidelity};
use super::decrypt::Keys;
use crate::config::Destination;

/// A destination, which is only read.
#[async_trait(?Send)]
pub(super) trait Store {
    /// Shows `visit` everything, holding little at a time. An error means that some was not shown.
    async fn read(&self, visit: &mut Visit<'_>) -> Result<(), Reason>;

    /// Why a message on this subject may rightly have no record of its own.
    fn sharing(&self, _subject: &str) -> Sharing {
        Sharing::None
    }

    /// The [`StoredRecord::row_key`] that this message would have.
    fn row_key(&self, _message: &Record) -> Option<i64> {
        None
    }

    /// How many records there are, where that is cheap to learn.
    fn size(&self) -> Option<u64> {
        None
    }
}

pub(super) type Visit<'a> = dyn FnMut(Result<StoredRecord, Unread>) + Send + 'a;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sharing {
    None,
    /// One record stands for all messages with its id.
    MessageId,
    /// One record stands for all messages with its subject and payload.
    Payload,
    /// One row stands for all messages with its key.
    RowKey {
        /// The row is that of the newest of them.
        by_newer: bool,
        is_message_id: bool,
    },
    /// It is deleted once forwarded.
    Unknown,
}

/// Each is a line that starts with the place.
#[derive(Debug)]
pub(super) enum Unread {
    /// It is not a record as a sink writes it.
    Damaged(Reason),
    /// It may be whole.
    Closed(Reason),
}

impl Unread {
    fn damaged(place: &str, problem: impl std::fmt::Display) -> Self {
        Self::Damaged(Reason::new(format_args!("{place}: {problem}")))
    }

    fn closed(place: &str, problem: impl std::fmt::Display) -> Self {
        Self::Closed(Reason::new(format_args!("{place}: {problem}")))
    }

    pub fn into_reason(self) -> Reason {
        let (Self::Damaged(reason) | Self::Closed(reason)) = self;
        reason
    }
}

pub(super) struct StoredRecord {
    /// Its file, key or table.
    pub place: String,
    pub stream: String,
    pub sequence: u64,
    pub subject: String,
    /// All that it holds but the payload, under the names that the file sink uses.
    pub fields: Json,
    /// `None` where the config leaves it out.
    pub body: Option<Body>,
    pub may_lack_metadata: bool,
    /// What is wrong by the rules of its own format.
    pub faults: Vec<String>,
    /// Its name is that of another sequence.
    pub is_misnamed: bool,
    /// A hash of its table and key, where messages share keys.
    pub row_key: Option<i64>,
}

impl StoredRecord {
    fn new(place: String, fields: Json, body: Option<Body>) -> Result<Self, Unread> {
        let text = |key| Some(fields.get(key)?.as_str()?.to_owned());
        let sequence = fields.get("stream_sequence").and_then(integer);
        let sequence = sequence.and_then(|number| u64::try_from(number).ok());
        let (Some(stream), Some(sequence), Some(subject)) =
            (text("stream"), sequence, text("subject"))
        else {
            let problem = "it lacks its stream, sequence or subject";
            return Err(Unread::damaged(&place, problem));
        };
        Ok(Self {
            place,
            stream,
            sequence,
            subject,
            fields,
            body,
            may_lack_metadata: false,
            faults: Vec::new(),
            is_misnamed: false,
            row_key: None,
        })
    }

    /// `None` for null too.
    pub fn at(&self, path: &[&str]) -> Option<&Json> {
        find(&self.fields, path).filter(|value| !value.is_null())
    }

    pub fn text(&self, path: &[&str]) -> Option<&str> {
        self.at(path)?.as_str()
    }

    pub fn time(&self, path: &[&str]) -> Option<Timestamp> {
        self.at(path).and_then(integer).map(Timestamp::from_nanos)
    }

    /// When the stream stored its message.
    pub fn stream_time(&self) -> Option<Timestamp> {
        self.time(&["metadata", "jetstream", "timestamp_epoch_ns"])
            .or_else(|| self.time(&["jetstream_timestamp_epoch_ns"]))
            .or_else(|| self.time(&["identity", "timestamp_epoch_ns"]))
    }

    /// The rules under which it was stored. A row of a database has them in its custody block.
    pub fn storage(&self, key: &str) -> Option<&str> {
        (self.text(&["storage", key])).or_else(|| self.text(&["custody", "storage", key]))
    }

    pub fn headers(&self) -> Option<&Json> {
        (self.at(&["metadata", "headers"])).or_else(|| self.at(&["headers"]))
    }

    /// `stored` has a value for each of `fields`. Null passes: the field may be newer than the row.
    /// So does a value from a payload that none of the `keys` decrypts.
    fn check_typed(&mut self, fields: &Fields, keys: &Keys, stored: impl Iterator<Item = Value>) {
        let is_kept = |body: &&Body| body.content.fidelity != Fidelity::Normalised;
        let Some(body) = (self.body.as_ref().filter(is_kept)).filter(|_| !fields.is_empty()) else {
            return;
        };
        let headers = self
            .headers()
            .and_then(Json::as_object)
            .into_iter()
            .flatten();
        let headers = headers.filter_map(|(name, value)| Some((name, value.as_str()?)));
        let may_be_sealed = fields.iter().any(|field| field.in_clear);
        let payload = match may_be_sealed.then(|| Envelope::parse(body.payload.bytes())) {
            // An empty payload gives no values.
            Some(Ok(envelope)) => keys.open(&envelope).unwrap_or_default().into(),
            _ => body.payload.clone(),
        };
        let subject = self.subject.clone();
        let message = Record::new(subject, headers.collect(), payload, Origin::default());
        let expected = fields.extract_leniently(&message);
        for ((field, expected), stored) in fields.iter().zip(expected).zip(stored) {
            let is_comparable = stored != Value::Null && field.r#type != FieldType::Json;
            if is_comparable && expected.is_some_and(|it| field.r#type.restore(stored) != it) {
                let name = field.name.as_str();
                (self.faults).push(format!("its field {name} is not what its message gives"));
            }
        }
    }

    fn check_raw_digest(&mut self, stated: Option<&str>) {
        let found = self.body.as_ref().map(|body| body.content.exact);
        if found.is_some_and(|found| Some(found.to_string().as_str()) != stated) {
            let fault = "the payload's bytes do not have the SHA-256 that is stored with them";
            self.faults.push(fault.into());
        }
    }
}

pub(super) fn find<'a>(json: &'a Json, path: &[&str]) -> Option<&'a Json> {
    path.iter().try_fold(json, |json, key| json.get(key))
}

pub(super) fn integer(json: &Json) -> Option<i64> {
    json.as_number()?.as_i64()
}

/// Reads secrets from the environment, and touches nothing. `keys` may open older spool files.
pub(super) fn open<'a>(
    destination: Destination<'a>,
    keys: &'a Keys,
) -> Result<Box<dyn Store + 'a>, Reason> {
    let any: &'a dyn Any = destination.config;
    Ok(if let Some(config) = any.downcast_ref::<FileConfig>() {
        Box::new(folder::files(config)?)
    } else if let Some(config) = any.downcast_ref::<ArchiveConfig>() {
        Box::new(archive::Archive { config, keys })
    } else if let Some(config) = any.downcast_ref::<S3Config>() {
        Box::new(bucket::Objects::new(config)?)
    } else if let Some(config) = any.downcast_ref::<SpoolConfig>() {
        Box::new(spool::files(config, keys)?)
    } else if let Some(config) = any.downcast_ref::<ReviewPackageConfig>() {
        Box::new(package::folders(config)?)
    } else if let Some(target) = destination.config.sql() {
        let tables = target.tables();
        Box::new(SqlTables {
            database: target.database()?,
            tables,
            normalising_type: target.dialect().normalising_json_type(),
            keys,
            row_keys: RowKeys::new(tables),
        })
    } else {
        let sink_type = destination.sink_type;
        return Err(format!("a sink of the type {sink_type} cannot be read back").into());
    })
}
