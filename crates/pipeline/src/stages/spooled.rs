//! A record from a spool has met the stages of one config, and now meets those of another.

use std::sync::Arc;

use nats_sink_model::encryption::{Envelope, Keyring};
use nats_sink_model::json::Json;
use nats_sink_model::record::{Labels, Payload, Record};

/// What the stages may change, as it was in the spool.
pub(super) struct Spooled {
    payload: Payload,
    marks: Marks,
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
        let spooled = Self {
            payload: record.payload().clone(),
            marks: marks(record),
        };
        if keyring.for_subject(&record.subject).is_some()
            && let Ok(envelope) = Envelope::parse(record.payload().bytes())
            && let Ok(plaintext) = keyring.open(&envelope)
        {
            record.unseal(plaintext.into());
        }
        spooled
    }

    /// The old hashes would no longer hold, and that of a plaintext would give it away.
    pub fn renew_custody_if_changed(&self, record: &mut Record) {
        if self.payload.bytes() != record.payload().bytes() || self.marks != marks(record) {
            record.renew_custody();
        }
    }
}
