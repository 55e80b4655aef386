//! What a config says of its sink, for commands that must not open it.

use nats_sink_model::choice;
use nats_sink_model::sink::Gather;

use crate::archive::Archive;
use crate::disk::SkipOrFail;
use crate::spool::Spool;
use crate::table::fields::{AutoConfig, FieldConfig};

#[derive(Clone, Copy, Debug)]
pub struct SinkFacts<'a> {
    /// The size of commit that the sink will ask for, if it gathers.
    pub gather: Option<Gather>,
    pub key: KeyKind,
    pub on_duplicate: OnDuplicate,
    /// The values that it takes out of each message into columns of their own.
    pub fields: &'a [FieldConfig],
    /// The settings of `"auto"` among those. A SQL sink has them for each of its tables instead.
    pub auto: Option<&'a AutoConfig>,
    pub stores_headers: bool,
    /// `None` unless `replay-spool` can forward what it stores.
    pub spool: Option<&'a dyn Spool>,
    /// `None` unless `replay` and `restore` can read what it stores.
    pub archive: Option<&'a dyn Archive>,
    /// The service that its settings choose, if our tests have only a stand-in for that.
    pub untested_service: Option<&'static str>,
}

impl SinkFacts<'_> {
    /// For a plugin or an embedding program's sink, whose settings mean nothing to us.
    pub const UNKNOWN: Self = Self::new(KeyKind::StreamSequence, OnDuplicate::Unknown);

    /// For a sink that stores each message whole, with its headers, as soon as it comes.
    pub const fn new(key: KeyKind, on_duplicate: OnDuplicate) -> Self {
        Self {
            gather: None,
            key,
            on_duplicate,
            fields: &[],
            auto: None,
            stores_headers: true,
            spool: None,
            archive: None,
            untested_service: None,
        }
    }
}

choice! {
    /// What a sink recognises a message by, in the words by which a config chooses it.
    pub enum KeyKind {
        StreamSequence = "stream_sequence",
        IdempotencyKey = "idempotency_key",
        MessageId = "message_id",
        PayloadSha256 = "payload_sha256",
        PayloadField = "payload_field",
        UpsertKey = "upsert_key",
    }
}

impl KeyKind {
    /// Whether two messages of one stream can have the same key.
    pub fn can_be_shared(self) -> bool {
        !matches!(self, Self::StreamSequence | Self::IdempotencyKey)
    }
}

/// What a sink does with a message whose key it has already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDuplicate {
    Skips,
    Replaces,
    /// It replaces what it has unless that came later in the stream.
    ReplacesUnlessNewer,
    /// It sends the same key again, and the receiver must recognise it.
    Delegates,
    Refuses,
    Unknown,
}

impl OnDuplicate {
    pub fn replaces(self) -> bool {
        matches!(self, Self::Replaces | Self::ReplacesUnlessNewer)
    }
}

impl From<SkipOrFail> for OnDuplicate {
    fn from(policy: SkipOrFail) -> Self {
        match policy {
            SkipOrFail::SkipExisting => Self::Skips,
            SkipOrFail::Fail => Self::Refuses,
        }
    }
}
