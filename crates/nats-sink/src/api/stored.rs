use std::fmt;

use super::error::Error;
use crate::custody::{Cover, check_document, decrypt};

/// How errors refer to the bytes that they were given.
const PLACE: &str = "the record";

/// The keys that decrypt stored payloads, of any number of generations.
#[derive(Default)]
pub struct Keys(decrypt::Keys);

impl Keys {
    /// No keys.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a key as `encryption` gives it: its `key_id`, and the base64 of its 32 bytes.
    pub fn add(&mut self, key_id: &str, key_b64: &str) -> Result<(), Error> {
        let added = self.0.add_section(key_id, "key_b64", key_b64.trim());
        added.map_err(Error::config)
    }

    /// The bytes that the publisher sent, as `nats-sink decrypt` restores them from a record, a
    /// line of an archive, a spool file, the body of a dead letter or a bare envelope.
    pub fn decrypt(&self, stored: &[u8]) -> Result<Vec<u8>, Error> {
        decrypt::from_file(PLACE, stored, &self.0).map_err(|cause| {
            let text = format!("{cause:#}").replace("give its key as --key", "add the key");
            Error::failure(text.replace("=ENV_NAME", ""))
        })
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Keys").finish_non_exhaustive()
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
        Cover::Whole => Ok(Verified::Whole),
        Cover::Part => Ok(Verified::Part),
        Cover::None => Err(Error::failure(
            "the record has no custody data; a worker adds that with custody.enabled",
        )),
    }
}
