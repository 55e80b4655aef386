//! Reads a spool back: to forward it, and to check it.

use std::path::Path;

use nats_sink_model::encryption::{EncryptionConfig, Envelope, Keyring, Sealer};
use nats_sink_model::record::{Reason, Record};
use nats_sink_storage::members::Members;
use nats_sink_storage::read_back::{
    FolderFormat, FolderReader, Keys, OpenedReader, ReadError, Sharing, StoredRecord, load,
};
use nats_sink_storage::spool::{EXTENSION, SpoolFiles, Turn};

use super::config::{DrainOrdering, SpoolConfig};
use super::parse;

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
            let path = format!("sink.previous_keys[{index}]");
            previous.push(Keyring::new(&section, &path)?);
        }
        Ok(Self {
            current: Keyring::new(&config.encryption, "sink.encryption")?,
            previous,
            ordering: config.drain_ordering,
        })
    }

    /// As [`SpoolFiles::read`], from a file's content.
    pub fn parse(&self, text: &[u8]) -> Result<Record, ReadError> {
        parse::record(&parse::unwrap(text, |envelope| self.open(envelope))?)
    }

    pub(super) fn sealer(&self) -> Option<&Sealer> {
        self.current.fallback()
    }

    fn open(&self, envelope: &Envelope) -> Result<Vec<u8>, Reason> {
        let keys = [&self.current].into_iter().chain(&self.previous);
        let mut opened = keys.filter_map(|keys| keys.open(envelope).ok());
        opened.next().ok_or_else(|| {
            Reason::new(format_args!(
                "it does not decrypt: it needs the key {:?} in encryption or previous_keys, or \
                 else it was altered",
                envelope.key_id
            ))
        })
    }
}

impl SpoolFiles for SpoolReader {
    fn read(&self, path: &Path) -> Result<Record, ReadError> {
        self.parse(&load(path)?)
    }

    fn turn(&self, path: &Path) -> Result<Turn, ReadError> {
        parse::turn(&load(path)?, self.ordering)
    }
}

struct Spooled<'a> {
    config: &'a SpoolConfig,
    /// `None` if the spool's own keys are not at hand.
    own_keys: Option<SpoolReader>,
    keys: &'a Keys,
}

/// The spool's own keys may be missing if others are given.
pub(super) fn open<'a>(config: &'a SpoolConfig, keys: &'a Keys) -> OpenedReader<'a> {
    let own_keys = match SpoolReader::new(config) {
        Err(cause) if keys.is_empty() => return Err(cause),
        reader => reader.ok(),
    };
    let format = Spooled {
        config,
        own_keys,
        keys,
    };
    FolderReader::open(config.directory.path(), format)
}

impl FolderFormat for Spooled<'_> {
    fn is_record(&self, name: &str, _: bool) -> bool {
        name.ends_with(EXTENSION)
    }

    fn read(&self, path: &Path) -> Result<StoredRecord, ReadError> {
        let open = |envelope: &Envelope| match (self.keys.open(envelope), &self.own_keys) {
            (Err(_), Some(own_keys)) => own_keys.open(envelope),
            (opened, _) => opened,
        };
        let mut record = parse::stored_record(&parse::unwrap(&load(path)?, open)?)?;
        record.may_lack_metadata = !self.config.include_metadata;
        Ok(record)
    }

    fn sharing(&self) -> Sharing {
        if self.config.delete_after_replay {
            Sharing::Unknown
        } else {
            Sharing::None
        }
    }
}

pub(super) fn read_file(text: &[u8], keys: &Keys) -> Option<Result<StoredRecord, ReadError>> {
    let schema: String = Members::of(text)?.get("schema")?;
    schema.starts_with(parse::SCHEMA_START).then(|| {
        let record = parse::unwrap(text, |envelope| keys.open(envelope))?;
        parse::stored_record(&record)
    })
}
