//! The keys of one `encryption` section, loaded and expanded.

use super::cipher::{Cipher, Direction};
use super::config::{KEY_BYTES, Suite};
use super::derived::Derived;
use super::{EncryptionConfig, EncryptionRule, Envelope};
use crate::json::{JsonWriter, Style, WriteJson};
use crate::record::{ORIGINAL_DIGEST_HEADER, Payload, Reason, Record, Sha256, SubjectPattern};

#[derive(Debug)]
pub struct Keyring {
    /// A rule with no sealer exempts its subjects.
    rules: Vec<(SubjectPattern, Option<Sealer>)>,
    fallback: Option<Sealer>,
}

impl Keyring {
    /// Reads the keys that are in use. `path` is where the section is in the config, for errors.
    pub fn new(config: &EncryptionConfig, path: &str) -> Result<Self, Reason> {
        let fallback = config.enabled.then(|| Sealer::new(config, None, path));
        let fallback = fallback.transpose()?;
        let mut rules = Vec::new();
        for (index, rule) in config.rules.iter().enumerate() {
            let key_path = match rule.key() {
                Some(_) => format!("{path}.rules[{index}]"),
                None => path.to_owned(),
            };
            let sealer = rule
                .enabled
                .then(|| Sealer::new(config, Some(rule), &key_path));
            rules.push((rule.subject.clone(), sealer.transpose()?));
        }
        Ok(Self { rules, fallback })
    }

    /// `None` if the subject is stored in clear.
    pub fn for_subject(&self, subject: &str) -> Option<&Sealer> {
        match self.rules.iter().find(|(rule, _)| rule.matches(subject)) {
            Some((_, sealer)) => sealer.as_ref(),
            None => self.fallback(),
        }
    }

    /// The section's own key, whatever its rules say. `None` if the section is not enabled.
    pub fn fallback(&self) -> Option<&Sealer> {
        self.fallback.as_ref()
    }

    pub fn sealers(&self) -> impl Iterator<Item = &Sealer> {
        let of_rules = self.rules.iter().filter_map(|(_, sealer)| sealer.as_ref());
        of_rules.chain(self.fallback())
    }

    /// The keys that have this `key_id`. Rules inherit the id, so there may be several.
    pub fn named(&self, key_id: &str) -> impl Iterator<Item = &Sealer> {
        self.sealers().filter(move |sealer| sealer.key_id == key_id)
    }

    /// The plaintext, checked against its tag and all that the envelope states of it.
    pub fn open(&self, envelope: &Envelope) -> Result<Vec<u8>, Reason> {
        let key_id = &envelope.key_id;
        let mut candidates = self.named(key_id).peekable();
        if candidates.peek().is_none() {
            return Err(format!("no configured key has the key_id {key_id:?}").into());
        }
        candidates
            .find_map(|sealer| sealer.open(envelope))
            .ok_or_else(|| {
                let cause = "the key is another, or the envelope was altered";
                format!("the key {key_id:?} does not open the envelope: {cause}").into()
            })
    }
}

/// One key, with the settings under which it is used.
#[derive(Debug)]
pub struct Sealer {
    key_id: String,
    suite: Suite,
    cipher: Cipher,
    derived: Derived,
}

impl Sealer {
    fn new(
        config: &EncryptionConfig,
        rule: Option<&EncryptionRule>,
        key_path: &str,
    ) -> Result<Self, Reason> {
        let missing = || format!("{key_path} needs key_b64_env or key_b64");
        let source = rule.and_then(EncryptionRule::key).or(config.key());
        let key = source.ok_or_else(missing)?.load(KEY_BYTES, key_path)?;
        let key_id = rule.and_then(|rule| rule.key_id.as_ref());
        Ok(Self {
            key_id: key_id.unwrap_or(&config.key_id).to_string(),
            suite: config.suite(rule),
            cipher: Cipher::new(&key).ok_or_else(missing)?,
            derived: Derived::new(&key).ok_or_else(missing)?,
        })
    }

    /// Replaces the payload with its envelope, which is the same on every delivery of the message.
    /// The bytes as published get an envelope of their own, if the payload has replaced them.
    pub fn seal_record(&self, record: &mut Record) -> Result<(), Reason> {
        let seal = |record: &Record, plaintext: &Payload| {
            let digest = plaintext.sha256();
            let nonce = self.derived.nonce(self.suite, &record.origin, digest);
            self.seal_under(nonce, plaintext)
        };
        let mut digest = record.key_digest();
        if !record.is_key_digest_keyed() {
            digest = self.keyed_digest(digest);
        }
        let envelope = seal(record, record.payload())?;
        record.seal_published(seal)?;
        record.seal(envelope);
        record.set_keyed_digest(digest);
        // The body that this one corrects is as secret as it is.
        let keyed = |value: &str| Some(self.keyed_digest(Sha256::parse(value)?).to_string());
        record.headers.replace_values(ORIGINAL_DIGEST_HEADER, keyed);
        Ok(())
    }

    /// What stands in for the digest of a plaintext wherever that is stored or sent.
    pub fn keyed_digest(&self, plaintext: Sha256) -> Sha256 {
        self.derived.digest(plaintext)
    }

    /// The envelope as compact ASCII JSON, under a fresh random nonce.
    pub fn seal(&self, plaintext: &Payload) -> Result<Payload, Reason> {
        let mut nonce = vec![0; self.suite.nonce_bytes];
        aws_lc_rs::rand::fill(&mut nonce).map_err(|_| "the system gave no random bytes")?;
        self.seal_under(nonce, plaintext)
    }

    fn seal_under(&self, nonce: Vec<u8>, plaintext: &Payload) -> Result<Payload, Reason> {
        const FIELDS_BYTES: usize = 400;
        let suite = self.suite;
        let mut ciphertext = Vec::with_capacity(plaintext.len() + suite.tag_bytes);
        ciphertext.extend_from_slice(plaintext.bytes());
        self.cipher
            .apply(Direction::Seal, suite, &nonce, &mut ciphertext)
            .ok_or_else(|| {
                format!(
                    "{} bytes are too many for {} with a {}-byte nonce: \
                     lower nonce_size_bytes, or use aes-256-gcm",
                    plaintext.len(),
                    suite.algorithm,
                    suite.nonce_bytes
                )
            })?;
        let mut text =
            String::with_capacity(FIELDS_BYTES + self.key_id.len() + ciphertext.len() * 4 / 3);
        let envelope = Envelope {
            key_id: self.key_id.clone(),
            plaintext_sha256: None,
            plaintext_size_bytes: plaintext.len(),
            suite,
            nonce,
            ciphertext,
        };
        envelope.write_json(&mut JsonWriter::new(&mut text, Style::CANONICAL_ASCII));
        Ok(text.into())
    }

    fn open(&self, envelope: &Envelope) -> Option<Vec<u8>> {
        let mut text = envelope.ciphertext.clone();
        self.cipher
            .apply(Direction::Open, envelope.suite, &envelope.nonce, &mut text)?;
        let is_as_stated = text.len() == envelope.plaintext_size_bytes
            && envelope
                .plaintext_sha256
                .is_none_or(|stated| stated == Sha256::of(&text));
        is_as_stated.then_some(text)
    }
}
