//! The nonces and digests that are derived from an encryption key, each under a key of its own.

use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use aws_lc_rs::hmac::{self, HMAC_SHA256};

use super::config::Suite;
use crate::record::{Origin, Sha256};

// Stored names and envelopes depend on these labels, so they must never change.
const NONCE_LABEL: &[u8] = b"nats_sinks.nonce.v1";
const DIGEST_LABEL: &[u8] = b"nats_sinks.keyed_digest.v1";

/// The keys are wiped on drop. Boxed, so that a move leaves no copy behind.
#[derive(Debug)]
pub(super) struct Derived {
    nonce_key: Box<hmac::Key>,
    digest_key: Box<hmac::Key>,
}

impl Derived {
    pub fn new(key: &[u8]) -> Option<Self> {
        let root = Salt::new(HKDF_SHA256, &[]).extract(key);
        let expand = |label| Some(Box::new(root.expand(&[label], HMAC_SHA256).ok()?.into()));
        Some(Self {
            nonce_key: expand(NONCE_LABEL)?,
            digest_key: expand(DIGEST_LABEL)?,
        })
    }

    /// The same for each delivery of a message. Between two messages or two plaintexts, it repeats
    /// no more often than a random nonce of its size.
    pub fn nonce(&self, suite: Suite, origin: &Origin, plaintext: Sha256) -> Vec<u8> {
        let mut context = hmac::Context::with_key(&self.nonce_key);
        // Only the last part varies in length, so no two inputs run together.
        for part in [
            suite.algorithm.as_str().as_bytes(),
            &[suite.nonce_bytes as u8, suite.tag_bytes as u8],
            &plaintext.0,
            &origin.stream_sequence.to_be_bytes(),
            &origin.timestamp_ns.to_be_bytes(),
            origin.stream.as_bytes(),
        ] {
            context.update(part);
        }
        context.sign().as_ref()[..suite.nonce_bytes].to_vec()
    }

    pub fn digest(&self, plaintext: Sha256) -> Sha256 {
        let mut keyed = [0; 32];
        keyed.copy_from_slice(hmac::sign(&self.digest_key, &plaintext.0).as_ref());
        Sha256(keyed)
    }
}
