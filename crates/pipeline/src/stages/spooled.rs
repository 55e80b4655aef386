//! A record from a spool has met the stages of one config, and now meets those of another.

use std::sync::Arc;

use nats_sink_model::encryption::{Envelope, Keyring};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Headers, Labels, ORIGINAL_DIGEST_HEADER, Payload, Record};

/// What the stages may change, as it was in the spool.
pub(super) struct Spooled {
    payload: Payload,
    marks: Marks,
    /// The headers, if the digest in them is keyed already and must not be keyed a second time.
    keyed_headers: Option<Headers>,
}

type Marks = ([Option<String>; 2], Labels, [Option<Arc<Json>>; 2]);

fn marks(record: &Record) -> Marks {
    (
        [record.priority.clone(), record.classification.clone()],
        record.labels.clone(),
        [
            record.mission_metadata.clone(),
            record.security_labels.clone(),
        ],
    )
}

impl Spooled {
    /// Decrypts a payload that these keys open and will seal again, so that the stages see what was
    /// published. A file of nats-sinks does not say whether its payload is encrypted, and only a
    /// key can tell an envelope from a publisher's imitation.
    pub fn reopen(record: &mut Record, keyring: &Keyring) -> Self {
        let mut spooled = Self {
            payload: record.payload().clone(),
            marks: marks(record),
            keyed_headers: None,
        };
        if keyring.for_subject(&record.subject).is_some()
            && let Ok(envelope) = Envelope::parse(record.payload().bytes())
            && let Ok(plaintext) = keyring.open(&envelope)
        {
            // Release 0.1.0 keyed no digest, and its envelopes state one.
            let is_keyed = record.is_sealed() && envelope.plaintext_sha256.is_none();
            if is_keyed && record.headers.get(ORIGINAL_DIGEST_HEADER).is_some() {
                spooled.keyed_headers = Some(record.headers.clone());
            }
            let original = record.original().filter(|_| record.is_sealed());
            let original = original.map(|it| keyring.open(&Envelope::parse(it.bytes())?));
            match original {
                Some(Ok(original)) => record.unseal_original(original.into()),
                Some(Err(_)) => return spooled,
                None => {}
            }
            record.unseal(plaintext.into());
        }
        spooled
    }

    /// Call it once the record is sealed again.
    pub fn finish(self, record: &mut Record) {
        if let Some(headers) = self.keyed_headers {
            record.headers = headers;
        }
        // The old hashes would no longer hold, and that of a plaintext would give it away.
        if self.payload.bytes() != record.payload().bytes() || self.marks != marks(record) {
            record.renew_custody();
        }
    }
}
