use nats_sink_storage::read_back;

use super::error::Error;
use crate::custody::decrypt;
use crate::custody::hashes::{Coverage, check_document};

/// How errors refer to the bytes that they were given.
const PLACE: &str = "the record";

/// The keys that decrypt stored payloads, of any number of generations.
#[derive(Default, derive_more::Debug)]
#[debug("Keys {{ .. }}")]
pub struct Keys(read_back::Keys);

impl Keys {
    /// No keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key as `encryption` gives it: its `key_id`, and the base64 of its 32 bytes.
    pub fn add(&mut self, key_id: &str, key_b64: &str) -> Result<(), Error> {
        let added = self.0.add(key_id, "key_b64", key_b64.trim());
        added.map_err(Error::config)
    }

    /// The bytes that the publisher sent, as `nats-sink decrypt` restores them from a record, a
    /// line of an archive, a spool file, the body of a dead letter or a bare envelope.
    pub fn decrypt(&self, stored: &[u8]) -> Result<Vec<u8>, Error> {
        let restored = decrypt::from_file(PLACE, stored, &self.0);
        restored.map_err(|cause| Error::failure(format!("{cause:#}")))
    }
}

/// How much of a record its hashes vouch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verified {
    /// Its payload and its metadata.
    Whole,
    /// Its payload or its metadata was not hashed, or not stored.
    Part,
}

/// Checks a stored record against its own custody hashes, as `nats-sink verify` checks each one.
/// It fails for a record that is altered, damaged or without custody data, and needs no key.
///
/// Whoever alters a record can compute new hashes. Only the command, with the signed ledger or the
/// stream, shows that or a removal.
pub fn verify_record(stored: &[u8]) -> Result<Verified, Error> {
    match check_document(PLACE, stored).map_err(Error::failure)? {
        Coverage::Whole => Ok(Verified::Whole),
        Coverage::Part => Ok(Verified::Part),
        Coverage::None => Err(Error::failure(
            "the record has no custody data; a worker adds that with custody.enabled",
        )),
    }
}
