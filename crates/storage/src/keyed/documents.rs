//! A key-value store that holds one JSON document for each record.

use nats_sink_model::config::Reader;
use nats_sink_model::json::Style;
use nats_sink_model::record::{
    ErrorType, PayloadMode, Reason, Record, Rejection, Sha256, Timestamp,
};
use nats_sink_model::sink::{WriteError, async_trait};

use super::{Existing, Failure, KeyPrefix, KeyStrategy, KeyedStore};
use crate::document::{Extra, Layout, Metadata};

/// An error that blames the document is `BadRecordWithin`.
#[async_trait]
pub trait KeyValue: Send + Sync {
    /// False if `only_if_absent` is set and the key is taken.
    async fn put(&self, entry: KeyedDocument<'_>, only_if_absent: bool)
    -> Result<bool, WriteError>;

    async fn get(&self, key: &str) -> Result<Lookup, WriteError>;

    async fn check(&self) -> Result<(), WriteError>;
}

pub struct KeyedDocument<'a> {
    pub key: &'a str,
    pub document: String,
    pub stored_at: Timestamp,
}

pub enum Lookup {
    Nothing,
    Document(Vec<u8>),
    /// We may write, but not read.
    Denied(Reason),
}

/// A size, and what to call it in an error.
#[derive(Clone, Copy)]
pub struct Limit {
    bytes: usize,
    name: &'static str,
}

/// How records become keys and documents.
pub struct Documents {
    pub schema: &'static str,
    pub strategy: KeyStrategy,
    pub prefix: Option<KeyPrefix>,
    pub payload_mode: PayloadMode,
    pub key_limit: Limit,
    pub value_limit: Limit,
}

impl Documents {
    pub fn warn_if_no_key_fits(&self, reader: &mut Reader) {
        if let Some(why) = self.why_no_key_fits() {
            reader.warn("key_strategy", why);
        }
    }

    /// What is wrong with `key_strategy`, if no message at all could be stored.
    fn why_no_key_fits(&self) -> Option<String> {
        let shortest = match self.strategy {
            KeyStrategy::IdempotencyKey | KeyStrategy::StreamSequence => {
                "stream-sequence:S:1".len()
            }
            KeyStrategy::MessageId => "message-id:1".len(),
            KeyStrategy::PayloadSha256 => "payload-sha256:s:".len() + 64,
        };
        let shortest = shortest + self.prefixed("").len();
        let Limit { bytes, name } = self.key_limit;
        (shortest > bytes).then(|| {
            format!(
                "makes keys of at least {shortest} bytes with key_prefix, and {name} is {bytes}; \
                 choose another strategy or a shorter prefix"
            )
        })
    }

    pub fn stored_in<S: KeyValue>(
        self,
        open: impl FnOnce() -> Result<S, Reason>,
    ) -> Result<DocumentStore<S>, Reason> {
        match self.why_no_key_fits() {
            Some(why) => Err(format!("key_strategy {why}").into()),
            None => Ok(DocumentStore {
                form: self,
                store: open()?,
            }),
        }
    }

    fn prefixed(&self, key: &str) -> String {
        match &self.prefix {
            Some(prefix) => format!("{prefix}:{key}"),
            None => key.to_owned(),
        }
    }

    fn check_key(&self, key: &str) -> Result<(), Failure> {
        let Err(reason) = self.key_limit.admit("key", key) else {
            return Ok(());
        };
        // No publisher chooses a stream's name or a sequence, and all later messages would follow.
        Err(if self.strategy.is_unique_to_a_message() {
            Reason::from(format!("{reason}; shorten key_prefix")).into()
        } else {
            Rejection::new(ErrorType::PermanentSink, reason).into()
        })
    }

    fn entry<'a>(&self, key: &'a str, record: &Record) -> Result<KeyedDocument<'a>, Rejection> {
        let payload = self.payload_mode.apply(record.payload())?;
        let stored_at = Timestamp::now();
        let [published, created, received, stored] = [
            record.origin.timestamp(),
            record.created().at,
            record.received_at,
            stored_at,
        ]
        .map(Timestamp::epoch_nanos);
        let extras: [Extra<'_>; 5] = [
            ("headers", &record.headers),
            ("jetstream_timestamp_epoch_ns", &published),
            ("message_created_at_epoch_ns", &created),
            ("received_at_epoch_ns", &received),
            ("stored_at_epoch_ns", &stored),
        ];
        let layout = Layout {
            metadata: Metadata::WithCustody,
            ..Layout::whole(self.schema)
        };
        let document = layout.encode_at(stored_at, record, payload, &extras, Style::CANONICAL);
        self.value_limit
            .admit("record", &document)
            .map_err(|reason| Rejection::new(ErrorType::PermanentSink, reason))?;
        Ok(KeyedDocument {
            key,
            document,
            stored_at,
        })
    }
}

impl Limit {
    pub fn new(bytes: usize, name: &'static str) -> Self {
        Self { bytes, name }
    }

    fn admit(self, what: &str, text: &str) -> Result<(), String> {
        let (Self { bytes, name }, size) = (self, text.len());
        if size <= bytes {
            Ok(())
        } else {
            Err(format!(
                "the {what} has {size} bytes, and {name} is {bytes}"
            ))
        }
    }
}

pub struct DocumentStore<S> {
    form: Documents,
    store: S,
}

fn failure(error: WriteError) -> Failure {
    match error {
        WriteError::BadRecordWithin(rejection) => rejection.into(),
        WriteError::SuspectWithin(rejection) => Failure::Suspect(rejection),
        WriteError::Unavailable(reason) | WriteError::Misconfigured(reason) => reason.into(),
    }
}

#[async_trait]
impl<S: KeyValue> KeyedStore for DocumentStore<S> {
    fn key(&self, record: &Record) -> Result<String, Rejection> {
        let key = self.form.strategy.key(record, "key_strategy")?;
        Ok(self.form.prefixed(&key))
    }

    fn second_key(&self, usual: &str, tag: &str) -> String {
        let (prefix, rest) = usual.split_at(self.form.prefixed("").len());
        let readable = format!("{prefix}clash:{rest}:{tag}");
        if readable.len() <= self.form.key_limit.bytes {
            readable
        } else {
            // 55 bytes, which fit the lowest limit.
            format!("clash:{:.32}:{tag}", Sha256::of(usual.as_bytes()))
        }
    }

    async fn put(&self, key: &str, record: &Record, only_if_absent: bool) -> Result<bool, Failure> {
        self.form.check_key(key)?;
        let entry = self.form.entry(key, record)?;
        self.store.put(entry, only_if_absent).await.map_err(failure)
    }

    async fn find(&self, key: &str, record: &Record) -> Result<Existing, Failure> {
        self.form.check_key(key)?;
        Ok(match self.store.get(key).await.map_err(failure)? {
            Lookup::Nothing => Existing::Nothing,
            Lookup::Denied(reason) => Existing::Unreadable(reason),
            Lookup::Document(text) => {
                Existing::of_document(&text, record, self.form.strategy.meaning())
            }
        })
    }

    async fn check(&self) -> Result<(), WriteError> {
        self.store.check().await
    }
}
