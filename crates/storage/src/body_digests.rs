//! What is known of a body, by which two are compared although one or both may be encrypted.

use bytes::Bytes;
use nats_sink_model::encryption::Envelope;
use nats_sink_model::record::{ORIGINAL_DIGEST_HEADER, Record, Sha256};
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BodyDigests {
    /// In hex, unkeyed digests: of a message, that of its body as it was sent, and of a stored
    /// body, that of its bytes.
    pub(super) digests: Vec<String>,
    /// Only for a message that has arrived.
    sent: Option<Sent>,
    /// Only for a stored body that looks like an encryption envelope.
    stated: Option<Stated>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Sent {
    size_bytes: usize,
    is_correction: bool,
    is_replaced: bool,
    /// If we encrypted it, its keyed digest and its envelope.
    sealed: Option<(Sha256, Bytes)>,
}

/// What a stored envelope says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Stated {
    key_id: Option<String>,
    pub plaintext_sha256: Option<String>,
    plaintext_size_bytes: Option<usize>,
}

impl BodyDigests {
    pub fn of(record: &Record) -> Self {
        // A correction is the same message as its original, and no clash with it.
        let original = record.headers.get(ORIGINAL_DIGEST_HEADER);
        let mut digests = vec![record.secret_sha256().to_string()];
        digests.extend(original.map(Into::into));
        let sealed = || (record.sent_sha256(), record.payload().bytes().clone());
        Self {
            digests,
            sent: Some(Sent {
                size_bytes: record.sent_size_bytes(),
                is_correction: original.is_some(),
                is_replaced: record.is_replaced(),
                sealed: record.is_sealed().then(sealed),
            }),
            stated: None,
        }
    }

    /// From the bytes that a destination holds.
    pub fn of_stored(body: &[u8]) -> Self {
        let stated = Envelope::parse(body).ok().map(|envelope| Stated {
            plaintext_sha256: envelope.plaintext_sha256.map(|digest| digest.to_string()),
            plaintext_size_bytes: Some(envelope.plaintext_size_bytes),
            key_id: Some(envelope.key_id),
        });
        Self::of_digest(Sha256::of(body).to_string(), stated)
    }

    /// From the digest of those bytes.
    pub fn of_digest(digest: String, stated: Option<Stated>) -> Self {
        Self {
            digests: vec![digest],
            sent: None,
            stated,
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.digests.is_empty()
    }

    /// What names may hold in place of `digests`, if we encrypted the body.
    pub(super) fn keyed_digest(&self) -> Option<Sha256> {
        Some(self.sealed()?.0)
    }

    fn sealed(&self) -> Option<&(Sha256, Bytes)> {
        self.sent.as_ref()?.sealed.as_ref()
    }

    /// True if a digest shows it. Under one key, a message always has the same envelope.
    pub(super) fn is_same_as(&self, stored: &Self) -> bool {
        let stated = stored
            .stated
            .as_ref()
            .and_then(|it| it.plaintext_sha256.as_ref());
        let is_held = |digest: &String| stored.digests.contains(digest) || stated == Some(digest);
        self.digests.iter().any(is_held)
            || self
                .sealed()
                .is_some_and(|(_, ours)| is_held(&Sha256::of(ours).to_string()))
    }

    /// True if the body was decoded or transformed, so that another config gives another.
    pub(super) fn is_replaced(&self) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.is_replaced)
    }

    /// True if `stored` is an envelope that states this body's size.
    pub(super) fn fits_in(&self, stored: &Self) -> bool {
        let size_bytes = stored
            .stated
            .as_ref()
            .and_then(|it| it.plaintext_size_bytes);
        self.sent
            .as_ref()
            .is_some_and(|sent| size_bytes == Some(sent.size_bytes))
    }

    /// True if `stored` is an envelope that may hold this body or its original, and we cannot
    /// know: it is under another key, or we no longer have the original.
    pub(super) fn may_be_hidden_in(&self, stored: &Self) -> bool {
        let (Some(sent), Some(stated)) = (&self.sent, &stored.stated) else {
            return false;
        };
        let key_id = || Some(Envelope::parse(&self.sealed()?.1).ok()?.key_id);
        let is_comparable = || stated.plaintext_sha256.is_some() || key_id() == stated.key_id;
        sent.is_correction || (self.fits_in(stored) && !is_comparable())
    }
}
