//! A record whose payload a stage has replaced, and what it keeps of the bytes as published.

use std::borrow::Cow;
use std::sync::Arc;

use super::{
    ORIGINAL_DIGEST_HEADER, Payload, PayloadMode, Plaintext, Record, Sha256, StoredPayload,
};
use crate::encryption::Envelope;

/// What may leave the process of the bytes as published, apart from a dead letter. Each is
/// stricter than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Original {
    /// Sinks store them beside the payload.
    Stored,
    /// Sinks do not store them, but keys may hold their digest.
    Dropped,
    /// Nothing may tell of them, not even their digest or size.
    Secret,
}

#[derive(Clone, derive_more::Debug)]
#[debug("Published({original:?})")]
pub(super) struct Published {
    pub original: Original,
    pub content: Content,
    /// A digest of each step of `transform` that the payload has been through.
    steps: Option<Arc<[Sha256]>>,
}

#[derive(Clone)]
pub(super) enum Content {
    Clear(Payload),
    Sealed(Payload),
    /// A spool kept only the digest for keys.
    Lost {
        digest: Sha256,
        is_keyed: bool,
    },
}

impl Published {
    fn new(original: Original, content: Content) -> Box<Self> {
        Box::new(Self {
            original,
            content,
            steps: None,
        })
    }

    pub fn bytes(&self) -> Option<&Payload> {
        match &self.content {
            Content::Clear(bytes) | Content::Sealed(bytes) => Some(bytes),
            Content::Lost { .. } => None,
        }
    }
}

impl Record {
    /// Gives sinks `payload` in place of the one before. Call it before sealing. The bytes as
    /// published outlast any number of calls, and the strictest `original` holds.
    pub fn replace_payload(&mut self, payload: Payload, original: Original) {
        let before = std::mem::replace(&mut self.payload, payload);
        let first = || Published::new(original, Content::Clear(before));
        let published = self.published.get_or_insert_with(first);
        published.original = published.original.max(original);
        if original == Original::Secret {
            // A correction names the digest of the body that it corrects.
            let hide = |_: &str| Some("unknown".to_owned());
            self.headers.replace_values(ORIGINAL_DIGEST_HEADER, hide);
        }
    }

    /// For a record that is read back from a spool: says that its payload had been replaced.
    /// `digest` is what [`Self::sent_sha256`] was. Call it after [`Self::restore_seal`].
    pub fn restore_original(&mut self, stored: Option<Payload>, digest: Sha256) {
        let is_keyed = self.is_sealed();
        let (original, content) = match stored {
            Some(envelope) if self.is_sealed() => (Original::Stored, Content::Sealed(envelope)),
            Some(bytes) => (Original::Stored, Content::Clear(bytes)),
            None => (Original::Dropped, Content::Lost { digest, is_keyed }),
        };
        self.published = Some(Published::new(original, content));
    }

    /// The digests of the steps of `transform` that made its payload. A spool keeps them, so that
    /// the config which it is forwarded with repeats none.
    pub fn transform_steps(&self) -> &[Sha256] {
        let steps = self.published.as_ref().and_then(|it| it.steps.as_deref());
        steps.unwrap_or_default()
    }

    /// Call it once the payload is replaced.
    pub fn set_transform_steps(&mut self, steps: Arc<[Sha256]>) {
        if let Some(published) = &mut self.published {
            published.steps = Some(steps);
        }
    }

    /// Puts the bytes as published back in place of their envelope.
    pub fn unseal_original(&mut self, plaintext: Payload) {
        if let Some(published) = &mut self.published {
            published.content = Content::Clear(plaintext);
        }
    }

    /// True if the payload was decoded, mapped or masked.
    pub fn is_replaced(&self) -> bool {
        self.published.is_some()
    }

    /// What sinks store beside a replaced payload: the bytes as published, or their envelope.
    pub fn original(&self) -> Option<&Payload> {
        let published = self.published.as_deref()?;
        published
            .bytes()
            .filter(|_| published.original == Original::Stored)
    }

    /// [`Self::original`] as a JSON value: an encryption envelope, or the wrapper around base64.
    pub fn stored_original(&self) -> Option<StoredPayload<'_>> {
        let original = self.original()?;
        let mode = if self.is_sealed() {
            PayloadMode::JsonOrEnvelope
        } else {
            PayloadMode::BytesEnvelope
        };
        mode.apply(original).ok()
    }

    /// What a publisher's signature covers. Like [`Self::secret_sha256`], it must never leave the
    /// process. `None` if a spool has lost the bytes as published, or holds them encrypted.
    pub fn published_sha256(&self) -> Option<Sha256> {
        match self.published.as_deref().map(|it| &it.content) {
            None => Some(self.secret_sha256()),
            Some(Content::Clear(bytes)) => Some(bytes.sha256()),
            Some(Content::Sealed(_) | Content::Lost { .. }) => None,
        }
    }

    /// The record for a dead letter: its payload is the bytes as published, or their envelope.
    pub fn as_published(&self) -> Cow<'_, Self> {
        let Some(bytes) = self.published.as_deref().and_then(Published::bytes) else {
            return Cow::Borrowed(self);
        };
        let size_bytes = || Envelope::parse(bytes.bytes()).map(|it| it.plaintext_size_bytes);
        Cow::Owned(Self {
            payload: bytes.clone(),
            plaintext: self.plaintext.as_deref().map(|sealed| {
                Box::new(Plaintext {
                    size_bytes: size_bytes().unwrap_or(sealed.size_bytes),
                    ..*sealed
                })
            }),
            unsealed: None,
            published: None,
            ..self.clone()
        })
    }

    /// The digest for keys, before any encryption makes it a keyed one. Two messages whose payloads
    /// have become equal differ in it.
    pub(crate) fn key_digest(&self) -> Sha256 {
        let Some(published) = self.published.as_deref() else {
            return self.payload.sha256();
        };
        match &published.content {
            _ if published.original == Original::Secret => {
                Sha256::of(self.lasting_key().as_bytes())
            }
            Content::Clear(bytes) | Content::Sealed(bytes) => bytes.sha256(),
            Content::Lost { digest, .. } => *digest,
        }
    }

    /// True if a spool held it encrypted, and so kept [`Self::key_digest`] only in its keyed form.
    pub(crate) fn is_key_digest_keyed(&self) -> bool {
        self.published.as_deref().is_some_and(|published| {
            published.original != Original::Secret
                && matches!(published.content, Content::Lost { is_keyed: true, .. })
        })
    }

    /// Replaces the bytes as published with the envelope that `seal` makes of them.
    pub(crate) fn seal_published<E>(
        &mut self,
        seal: impl FnOnce(&Self, &Payload) -> Result<Payload, E>,
    ) -> Result<(), E> {
        let Some(Content::Clear(bytes)) = self.published.as_deref().map(|it| &it.content) else {
            return Ok(());
        };
        let envelope = seal(self, bytes)?;
        if let Some(published) = &mut self.published {
            published.content = Content::Sealed(envelope);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Setting;
    use crate::encryption::{EncryptionConfig, Keyring};

    fn replaced(sequence: u64, published: &'static str, original: Original) -> Record {
        let mut record = Record::sample(sequence, "a", published);
        record.replace_payload("[]".into(), Original::Stored);
        record.replace_payload("{}".into(), original);
        record
    }

    #[test]
    fn the_bytes_as_published_outlast_every_replacement() {
        for original in [Original::Stored, Original::Dropped, Original::Secret] {
            let record = replaced(1, "first", original);
            assert_eq!(record.payload().text(), Some("{}"));
            assert_eq!(record.as_published().payload().text(), Some("first"));
            assert_eq!(record.published_sha256(), Some(Sha256::of(b"first")));
            assert_eq!(record.original().is_some(), original == Original::Stored);
            let plain = Record::sample(1, "a", "{}");
            assert_eq!(record.weight_bytes(), plain.weight_bytes() + 5);
        }
    }

    #[test]
    fn messages_that_become_equal_keep_different_keys() {
        for original in [Original::Stored, Original::Dropped, Original::Secret] {
            let key = |sequence, published| replaced(sequence, published, original).sent_sha256();
            assert_ne!(key(1, "first"), key(2, "second"));
            let is_secret = original == Original::Secret;
            assert_eq!(key(1, "first") == key(1, "other"), is_secret);
            assert_eq!(key(1, "first") == key(2, "first"), !is_secret);
        }
    }

    #[test]
    fn encryption_seals_the_bytes_as_published_too() {
        let text =
            r#"{"enabled": true, "key_b64": "ZXhhbXBsZS1leGFtcGxlLWV4YW1wbGUtZXhhbXBsZS0="}"#;
        let keyring = Keyring::new(&EncryptionConfig::from_json(text).unwrap(), "").unwrap();
        let sealed = |published| {
            let mut record = replaced(1, published, Original::Stored);
            let sealer = keyring.fallback().unwrap();
            sealer.seal_record(&mut record).unwrap();
            record
        };
        let open = |payload: &Payload| {
            let envelope = Envelope::parse(payload.bytes()).unwrap();
            keyring.open(&envelope).unwrap()
        };
        let record = sealed("first");
        assert_eq!(open(record.payload()), b"{}");
        assert_eq!(open(record.original().unwrap()), b"first");
        let letter = record.as_published();
        assert_eq!(open(letter.payload()), b"first");
        assert!(letter.is_sealed() && letter.sent_size_bytes() == 5);
        assert_ne!(record.sent_sha256(), Sha256::of(b"first"));
        assert_ne!(record.sent_sha256(), sealed("other").sent_sha256());

        let mut spooled = record.clone();
        spooled.restore_original(None, record.sent_sha256());
        spooled.unseal("{}".into());
        let sealer = keyring.fallback().unwrap();
        sealer.seal_record(&mut spooled).unwrap();
        assert_eq!(spooled.sent_sha256(), record.sent_sha256());
    }
}
